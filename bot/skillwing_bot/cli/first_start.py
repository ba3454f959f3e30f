"""Asking for the token and the key, when they are missing and a person is there."""

import codecs
import getpass
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from dotenv import set_key

from skillwing import SkillwingError, errors
from skillwing_bot import settings as configuration
from skillwing_bot.settings import ENV_FILE, Settings, SettingsError, variable

WHERE = {
    "telegram_bot_token": "send /newbot to https://t.me/BotFather",
    "gemini_api_key": "visit https://aistudio.google.com/apikey",
}


async def complete(settings: Settings, *, telegram: bool) -> Settings:
    """The settings with nothing missing. What is typed is checked, then saved to `.env`."""
    if not (missing := settings.missing(telegram=telegram)):
        return settings
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        lines = "".join(f"\n  {variable(field)}: {WHERE[field]}" for field in missing)
        raise SettingsError(f"These are missing. Set them in {ENV_FILE} or the environment:{lines}")
    for field in missing:
        name = variable(field)
        print(f"\n{name} is not set. To get one, {WHERE[field]}")
        while not (checked := await _checked(field, value := _ask())):
            print("Try again, or press Ctrl-C to leave.")
        settings = checked
        _save(name, value)
    return settings


def _save(name: str, value: str) -> None:
    file = ENV_FILE.resolve()
    try:
        file.touch(mode=0o600)
        file.chmod(0o600)
        # Windows editors add this mark, behind which the first line would not be recognised.
        if (text := file.read_bytes()).startswith(codecs.BOM_UTF8):
            file.write_bytes(text.removeprefix(codecs.BOM_UTF8))
        # Docker's --env-file keeps quotes as part of the value.
        set_key(file, name, value, quote_mode="never")
    except OSError as error:
        raise SettingsError(
            f"Cannot write {file}: {error.strerror}. Start from a folder of your own, or set "
            f"{name} in the environment."
        ) from error
    print(f"Saved in {file}")


@contextmanager
def interruptible() -> Iterator[None]:
    """For blocking while nothing else runs: asyncio's own Ctrl-C handler would leave it waiting."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _ask() -> str:
    try:
        with interruptible():
            return getpass.getpass("Paste it here (it stays hidden): ").strip()
    except EOFError:
        raise KeyboardInterrupt from None


async def _checked(field: str, value: str) -> Settings | None:
    from skillwing_bot import catalogue
    from skillwing_bot.telegram import client

    if not value:
        return None
    os.environ[variable(field)] = value
    try:
        settings = configuration.load()
        if field == "telegram_bot_token":
            print(f"That is @{await client.bot_name(settings)}.")
        else:
            await catalogue.list_models(settings)
    except catalogue.NoCatalogue:
        print("Your gateway lists no models, so the key will be tried with the first message.")
    except errors.KeyRejected:
        print("Gemini rejected that key.")
        return None
    except SettingsError:
        print("That holds a space, a curly quote or another stray character.")
        return None
    except SkillwingError as error:
        print(error)
        return None
    finally:
        del os.environ[variable(field)]
    return settings
