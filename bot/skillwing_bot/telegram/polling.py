"""Our own polling loop, because the library's confirms updates before they are handled."""

import asyncio
import logging

from telegram import Bot
from telegram.error import Conflict, InvalidToken, RetryAfter, TelegramError

from skillwing_bot.health import Heartbeat
from skillwing_bot.store import StoreError
from skillwing_bot.telegram import client
from skillwing_bot.telegram.gate import WANTED, Gate

log = logging.getLogger(__name__)
POLL_SECONDS = 20
PATIENCE_SECONDS = 10
"""How much later than that an answer may come before the poll is abandoned."""


async def poll(bot: Bot, gate: Gate, heartbeat: Heartbeat) -> None:
    """Runs until cancelled, or until the token is rejected."""
    offset, failures = None, 0
    while True:
        try:
            async with asyncio.timeout(POLL_SECONDS + PATIENCE_SECONDS):
                asked = {"offset": offset, "timeout": POLL_SECONDS, "allowed_updates": WANTED}
                batch = await client.call(bot, "getUpdates", asked, read_timeout=None)
            await gate.take(batch)
        except InvalidToken:
            raise client.TokenRejected from None
        except (TelegramError, TimeoutError, StoreError) as error:
            failures += 1
            await asyncio.sleep(await _recover(bot, error, failures))
        else:
            # No offset after an empty answer: all is confirmed, and ids can start again lower.
            offset, failures = batch[-1]["update_id"] + 1 if batch else None, 0
            await heartbeat.beat()


async def _recover(bot: Bot, error: Exception, failures: int) -> float:
    """Say what went wrong, mend it if we can, and return the seconds to wait."""
    wait = client.delay(error, failures)
    match error:
        case RetryAfter():
            log.warning("Telegram asks us to wait %g s before polling again", wait)
        case Conflict() if "webhook" in error.message.lower():
            log.warning("A webhook is set for this bot. Removing it, to poll instead")
            try:
                await bot.delete_webhook()
            except TelegramError as failure:
                log.warning("Removing the webhook failed: %s", client.cause(bot, failure))
        case Conflict():
            log.error("Another program is polling with this token. Stop it, or use another token")
        case StoreError():
            log.error("Messages are left with Telegram for now. %s", error)
        case _:
            reason = client.cause(bot, error) or "no answer"
            log.warning("Polling failed (%s). Trying again in %g s", reason, wait)
    return wait
