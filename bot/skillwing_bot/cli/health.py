"""`skillwing health`. It runs every minute beside the bot, so it writes nothing."""

import argparse
import sqlite3
import time
from pathlib import Path

from skillwing import SkillwingError
from skillwing_bot import health
from skillwing_bot.health import HEARTBEAT
from skillwing_bot.settings import DATABASE_FILE, Settings
from skillwing_bot.skills import skill_damage

DEAF_SECONDS = 120
UNDELIVERED_SECONDS = 600


class Unhealthy(SkillwingError):
    pass


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        f"It fails if the bot is not running, has not heard from Telegram for {DEAF_SECONDS} "
        f"seconds, or has held a message undelivered for {UNDELIVERED_SECONDS // 60} minutes, and "
        "if the database or the installed skills are damaged."
    )


async def run(args: argparse.Namespace, settings: Settings) -> int:
    try:
        await _check_stored_data(settings.data_dir)  # First, as it may be why no bot is running.
        quiet = _check_bot(settings.data_dir)
    except (OSError, sqlite3.Error) as error:
        if isinstance(error, sqlite3.Error) and health.is_damage(error):
            raise health.Damaged(settings.data_dir / DATABASE_FILE, str(error)) from error
        raise Unhealthy(
            f"Cannot read {settings.data_dir}: {error}. Run this as the bot's user, or see "
            "`skillwing doctor`."
        ) from error
    print(f"Healthy: heard from Telegram {quiet:.0f} s ago, and no message is overdue.")
    return 0


async def _check_stored_data(folder: Path) -> None:
    health.require_finished_restore(folder)
    health.require_no_reported_fault(folder)
    if (folder / DATABASE_FILE).exists() or health.is_running(folder):
        health.glance_at_database(folder)
    if damage := await skill_damage(folder):
        raise Unhealthy(damage)


def _check_bot(folder: Path) -> float:
    if not health.is_running(folder):
        raise Unhealthy(f"No bot is running on {folder}. Start it with `skillwing run`.")
    if not (folder / HEARTBEAT).exists():
        raise Unhealthy("The bot has not reached Telegram yet. Its log says why.")
    if (quiet := time.time() - (folder / HEARTBEAT).stat().st_mtime) > DEAF_SECONDS:
        raise Unhealthy(f"The bot has not heard from Telegram for {quiet:.0f} s. Its log says why.")
    oldest = health.undelivered_since(folder)
    if oldest and (waited := time.time() - oldest) > UNDELIVERED_SECONDS:
        raise Unhealthy(
            f"A message has gone undelivered for {waited / 60:.0f} minutes. The bot's log says why."
        )
    return max(quiet, 0)
