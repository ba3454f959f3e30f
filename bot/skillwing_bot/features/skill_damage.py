"""Telling the owner when the store of installed skills is damaged."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from skillwing_bot.chat.assistant import Assistant
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import Request
from skillwing_bot.chat.session import ChatSession
from skillwing_bot.messages import Address, Outgoing

log = logging.getLogger(__name__)
feature = Feature()
IDLE_SECONDS = 3600
_REST_PER_SKILL = 0.2  # Seconds between two checks, since each reads every saved version.


@dataclass
class _Watch:
    due: asyncio.Event = field(default_factory=asyncio.Event)
    damage: str | None = None


_watches = WeakKeyDictionary[Assistant, _Watch]()


@feature.startup
async def prepare(assistant: Assistant) -> None:
    _watches[assistant] = _Watch()


@feature.service
async def watch_the_store(assistant: Assistant) -> None:
    watch, store = _watches[assistant], assistant.skill_store
    while True:
        watch.due.clear()
        before, watch.damage = watch.damage, await store.damage()
        if watch.damage and watch.damage != before:
            await _tell_the_owner(assistant, watch.damage)
        await asyncio.sleep(len(store.records()) * _REST_PER_SKILL)
        with suppress(TimeoutError):
            await asyncio.wait_for(watch.due.wait(), IDLE_SECONDS)


@feature.on_answer
async def check_after_each_answer(request: Request, _: str) -> None:
    _watches[request.assistant].due.set()


@feature.status
async def damage_in_status(chat: ChatSession) -> str:
    """The details name the server's paths and perhaps another chat's skill, so are the owner's."""
    watch = _watches[chat.assistant]
    watch.due.set()
    if chat.is_owners:
        damage = await chat.assistant.skill_store.damage()
        return f"⚠️ {damage}" if damage else ""
    if watch.damage:
        return "⚠️ The skill store is damaged. Ask the owner to run `skillwing skills repair`."
    return ""


async def _tell_the_owner(assistant: Assistant, damage: str) -> None:
    log.error("%s", damage)  # A terminal shows the log.
    owner = assistant.access.owner
    if owner and assistant.channel.serves(Address(owner)):
        chat = await assistant.chat(Address(owner))
        await chat.post(Outgoing(text=f"⚠️ {damage}"))
