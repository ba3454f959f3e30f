"""`skillwing run`."""

import argparse
import asyncio
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from skillwing_bot import logs
from skillwing_bot.cli import first_start
from skillwing_bot.settings import Settings
from skillwing_bot.terminal.signals import on_ending


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Settings come from the environment and from .env in this folder."


async def run(args: argparse.Namespace, settings: Settings) -> int:
    settings = await first_start.complete(settings, telegram=True)
    logs.configure(settings)
    with _hidden("httpx._main", "cryptography"):  # httpx's command line, and Telegram Passport.
        from skillwing_bot.features import everything
        from skillwing_bot.telegram.serve import serve

        features = everything()
    gc.freeze()
    gc.set_threshold(2000)
    serving = asyncio.create_task(serve(settings, features))

    def stop() -> None:
        if not serving.cancelling():
            serving.cancel()

    on_ending(stop)
    with suppress(asyncio.CancelledError):
        await serving
    return 0


@contextmanager
def _hidden(*names: str) -> Iterator[None]:
    """Our libraries import these if they can, at a cost in start-up time and memory."""
    absent = [name for name in names if name not in sys.modules]
    sys.modules.update(dict.fromkeys(absent))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]
