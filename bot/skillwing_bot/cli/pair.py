"""`skillwing pair`."""

import argparse

from skillwing_bot.access import PAIRING_MINUTES, Access
from skillwing_bot.cli import first_start
from skillwing_bot.settings import Settings
from skillwing_bot.store import Database
from skillwing_bot.telegram import client


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Whoever opens it becomes the owner if there is none, and otherwise a user."


async def run(args: argparse.Namespace, settings: Settings) -> int:
    settings = await first_start.complete(settings, telegram=True)
    name = await client.bot_name(settings)
    async with Database(settings.data_dir) as db:
        access = Access(db, settings.telegram_chat_id)
        await access.load()
        print(f"https://t.me/{name}?start={await access.new_pairing_code()}")
    role = "an allowed user" if access.owner else "the owner"
    print(f"Whoever opens it within {PAIRING_MINUTES} minutes becomes {role}. It works once.")
    return 0
