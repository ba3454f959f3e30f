"""`skillwing run`."""

import argparse
import asyncio
import gc
from contextlib import suppress

from skillwing_bot import logs
from skillwing_bot.cli import first_start
from skillwing_bot.settings import Settings
from skillwing_bot.terminal.signals import on_ending


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Settings come from the environment and from .env in this folder."


async def run(args: argparse.Namespace, settings: Settings) -> int:
    settings = await first_start.complete(settings, telegram=True)
    logs.configure(settings)
    # What is imported now lives for good, so collecting garbage meanwhile is wasted time.
    gc.disable()
    from skillwing_bot.features import everything
    from skillwing_bot.telegram.serve import serve

    gc.freeze()
    gc.enable()
    serving = asyncio.create_task(serve(settings, everything()))

    def stop() -> None:
        if not serving.cancelling():
            serving.cancel()

    on_ending(stop)
    with suppress(asyncio.CancelledError):
        await serving
    return 0
