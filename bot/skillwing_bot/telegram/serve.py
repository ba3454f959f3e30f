"""The bot from start to finish."""

import asyncio
import importlib
import itertools
import logging
import re
from contextlib import AsyncExitStack

from telegram import Bot
from telegram.error import TelegramError

from skillwing_bot import catalogue
from skillwing_bot.access import PAIRING_MINUTES
from skillwing_bot.chat import outage
from skillwing_bot.chat.assistant import Assistant
from skillwing_bot.chat.feature import Feature
from skillwing_bot.health import Damaged, Heartbeat, sole_instance
from skillwing_bot.settings import Settings
from skillwing_bot.store import Database
from skillwing_bot.telegram import client, polling
from skillwing_bot.telegram.gate import PRIVACY_MODE, Gate
from skillwing_bot.telegram.outbox import Outbox

log = logging.getLogger(__name__)
DELIVERY_GRACE_SECONDS = 2
MENU_SIZE = 100
MENU_BYTES = 4000  # Telegram refuses a large menu well before it has 100 commands.


async def serve(settings: Settings, features: Feature) -> None:
    """Run until cancelled, then finish or park the work in hand."""
    try:
        await _serve(settings, features)
    except Damaged as error:
        # Only once, because whatever runs the bot will start it again and again.
        if await outage.record_damage(settings.data_dir, error):
            await _tell_the_owner(settings, outage.DAMAGED)
        raise


async def _tell_the_owner(settings: Settings, text: str) -> None:
    """Without the database, only an owner in TELEGRAM_CHAT_ID is known."""
    if not (owner := next((peer for peer in settings.telegram_chat_id if peer > 0), None)):
        return
    bot = await asyncio.to_thread(client.new_bot, settings)
    try:
        await client.call(bot, "sendMessage", {"chat_id": owner, "text": text})
    except TelegramError as error:
        log.warning("The owner was not told: %s", client.cause(bot, error))
    finally:
        await bot.request.shutdown()


async def _serve(settings: Settings, features: Feature) -> None:
    async with AsyncExitStack() as stack:
        making = asyncio.create_task(asyncio.to_thread(client.new_bot, settings))
        db = await stack.enter_async_context(Database(settings.data_dir))
        stack.enter_context(sole_instance(settings.data_dir))
        bot = await making
        stack.push_async_callback(bot.shutdown)
        await _connect(bot)
        outbox = Outbox(bot, db, settings)
        assistant = outbox.assistant = Assistant(settings, db, features, outbox)
        assistant.bot_name = bot.username
        await outbox.open()
        stack.push_async_callback(outbox.close, DELIVERY_GRACE_SECONDS)
        await stack.enter_async_context(assistant.running())
        await outage.clear_damage(settings.data_dir)
        outbox.sweep()
        await _announce(bot, assistant)
        assistant.keep_running(_publish_menu, bot, assistant)
        assistant.spawn(catalogue.check_key(settings))
        gate, heartbeat = Gate(outbox), Heartbeat(settings.data_dir)
        await heartbeat.beat()  # Telegram has just answered, and the first poll may be a long one.
        if settings.webhook_url:
            webhook = await asyncio.to_thread(importlib.import_module, f"{__package__}.webhook")
            await webhook.listen(bot, gate, heartbeat, settings)
        else:
            await polling.poll(bot, gate, heartbeat)


async def _connect(bot: Bot) -> None:
    """A server often starts before its network does."""
    for failures in itertools.count(1):
        try:
            await client.identify(bot)
            return
        except client.TelegramUnreachable as error:
            wait = client.delay(error, failures)
            log.warning("%s Trying again in %g s", error, wait)
        await asyncio.sleep(wait)


async def _announce(bot: Bot, assistant: Assistant) -> None:
    log.info("Running as @%s with %d skills", bot.username, len(assistant.library))
    access = assistant.access
    if not bot.bot.can_read_all_group_messages and any(peer < 0 for peer in access.listed):
        log.warning("A group is allowed. %s", PRIVACY_MODE)
    if not access.owner:
        link = f"https://t.me/{bot.username}?start={await access.new_pairing_code()}"
        when = f"It works once, for {PAIRING_MINUTES} minutes; `skillwing pair` makes another."
        print(f"\nOpen this link to become the bot's owner:\n\n  {link}\n\n{when}\n", flush=True)


async def _publish_menu(bot: Bot, assistant: Assistant) -> None:
    """Keep Telegram's command menu up to date, as skills come and go."""
    published = None
    while True:
        assistant.menu_changed.clear()
        if (commands := _menu(assistant)) != published:
            try:
                await bot.set_my_commands(commands)
                published = commands
            except TelegramError as error:
                log.warning("The command menu was not updated: %s", client.cause(bot, error))
        await assistant.menu_changed.wait()


def _menu(assistant: Assistant) -> list[tuple[str, str]]:
    features = assistant.features
    menu = {c.name: c.description for c in features.commands.values() if c.description}
    size = sum(len(f"{name}{text}".encode()) for name, text in menu.items())
    for name, text in (entry for more in features.menu for entry in more(assistant)):
        if re.fullmatch(r"[a-z0-9_]{1,32}", name) and name not in {*menu, *features.commands}:
            description = text[:48].strip() or name
            size += len(f"{name}{description}".encode())
            if len(menu) == MENU_SIZE or size > MENU_BYTES:
                break
            menu[name] = description
    return list(menu.items())
