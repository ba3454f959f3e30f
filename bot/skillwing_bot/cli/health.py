"""`skillwing health`. It runs every minute, so it writes nothing and imports no SQL library."""

import argparse
import fcntl
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from skillwing import SkillwingError
from skillwing_bot.health import HEARTBEAT, LOCK
from skillwing_bot.settings import Settings

DEAF_SECONDS = 120
UNDELIVERED_SECONDS = 600
_OLDEST = "select min(outbox.at) from outbox join chat on chat.id = chat_id where peer != 0"


class Unhealthy(SkillwingError):
    pass


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        f"It fails if the bot is not running, has not heard from Telegram for {DEAF_SECONDS} "
        f"seconds, or has held a message undelivered for {UNDELIVERED_SECONDS // 60} minutes."
    )


async def run(args: argparse.Namespace, settings: Settings) -> int:
    try:
        quiet = _check(settings.data_dir)
    except (OSError, sqlite3.Error) as error:
        raise Unhealthy(
            f"Cannot read {settings.data_dir}: {error}. Run this as the bot's user, or see "
            "`skillwing doctor`."
        ) from error
    print(f"Healthy: heard from Telegram {quiet:.0f} s ago, and no message is overdue.")
    return 0


def _check(folder: Path) -> float:
    if not _is_held(folder / LOCK):
        raise Unhealthy(f"No bot is running on {folder}. Start it with `skillwing run`.")
    if not (folder / HEARTBEAT).exists():
        raise Unhealthy("The bot has not reached Telegram yet. Its log says why.")
    if (quiet := time.time() - (folder / HEARTBEAT).stat().st_mtime) > DEAF_SECONDS:
        raise Unhealthy(f"The bot has not heard from Telegram for {quiet:.0f} s. Its log says why.")
    address = f"{(folder / 'skillwing.db').as_uri()}?mode=ro"
    with closing(sqlite3.connect(address, uri=True)) as database:
        (oldest,) = database.execute(_OLDEST).fetchone()
    if oldest and (waited := time.time() - oldest) > UNDELIVERED_SECONDS:
        raise Unhealthy(
            f"A message has gone undelivered for {waited / 60:.0f} minutes. The bot's log says why."
        )
    return max(quiet, 0)


def _is_held(lock: Path) -> bool:
    try:
        with lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
