"""`skillwing chat`."""

import argparse
import sys

from skillwing_bot.cli import first_start
from skillwing_bot.features import everything
from skillwing_bot.settings import Settings
from skillwing_bot.terminal.channel import TerminalError
from skillwing_bot.terminal.screen import HINT, Screen


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"It needs no Telegram token, and can run beside the bot. {HINT}"


async def run(args: argparse.Namespace, settings: Settings) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise TerminalError("`skillwing chat` needs a terminal. In a pipe, use `skillwing ask`.")
    settings = await first_start.complete(settings, telegram=False)
    await Screen(settings, everything()).run()
    return 0
