"""One line for each event, as text or JSON, with no credential and no message text."""

import json
import logging
import traceback
from datetime import UTC, datetime
from typing import TextIO

from skillwing.sandbox import Masker
from skillwing_bot.settings import Settings

_OURS = ("skillwing", "skillwing_bot")


class _Formatter(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._json = settings.log_format == "json"
        self._masker = Masker([settings.token, settings.api_key, *settings.tokens_by_host.values()])

    def format(self, record: logging.LogRecord) -> str:
        message = " ".join(record.getMessage().split())
        if record.exc_info and (error := record.exc_info[1]):
            # Where it happened, but not the exception's text, which may quote a message.
            frames = traceback.extract_tb(error.__traceback__)[-4:]
            where = " < ".join(f"{f.filename.rpartition('/')[2]}:{f.lineno}" for f in frames[::-1])
            message += f" ({type(error).__name__} at {where})"
        message = self._masker.mask(message)
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="seconds")
        if self._json:
            fields = {"time": at, "level": record.levelname.lower(), "message": message}
            return json.dumps(fields | {"logger": record.name}, ensure_ascii=False)
        return f"{at} {record.levelname:<7} {message}"


def configure(settings: Settings, level: int = logging.INFO, to: TextIO | None = None) -> None:
    """Other libraries are heard only from warnings up: httpx logs the token with every call."""
    handler = logging.StreamHandler(to)
    handler.setFormatter(_Formatter(settings))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in _OURS:
        logging.getLogger(name).setLevel(level)
