"""Telegram as a chat's `Channel`."""

import asyncio
import time
from typing import TYPE_CHECKING

from telegram import Bot

from skillwing_bot.chat.view import View
from skillwing_bot.messages import TERMINAL, Address, Attachment, Letter
from skillwing_bot.settings import Settings
from skillwing_bot.store import Database, chats, reminders
from skillwing_bot.telegram import downloads, pacing
from skillwing_bot.telegram.lane import PREVIEW, Lane

if TYPE_CHECKING:
    from skillwing_bot.chat.assistant import Assistant


class Outbox:
    assistant: Assistant

    def __init__(self, bot: Bot, db: Database, settings: Settings) -> None:
        self.bot, self.db, self.settings = bot, db, settings
        self.everyone = pacing.overall()
        self._lanes: dict[int, Lane] = {}
        self._blocked: set[int] = set()
        self._blocking = asyncio.Lock()

    async def open(self) -> None:
        """Take over the previews that the last run left, to finish or delete them."""
        self._blocked = await self.db.run(reminders.paused_peers)
        for address, message_id in await self.db.run(chats.preferring, PREVIEW):
            self._lane(address).previews[address.topic].message_id = int(message_id)

    def sweep(self) -> None:
        """Once the last run's letters are queued, what no letter replaces can go."""
        for lane in self._lanes.values():
            lane.wake()

    async def close(self, grace: float) -> None:
        """Deliver what can be in the time. The rest stays in the outbox for the next start."""
        if tasks := {lane.task for lane in self._lanes.values() if lane.task}:
            await asyncio.wait(tasks, timeout=grace)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def serves(self, address: Address) -> bool:
        return address != TERMINAL

    def deliver(self, letter: Letter) -> None:
        lane = self._lane(letter.address)
        lane.add(letter)
        if letter.outgoing.final and (preview := lane.previews.get(letter.address.topic)):
            preview.view = None
        lane.wake()

    async def caught_up(self, address: Address) -> None:
        await self._lane(address).caught_up(address.topic)

    async def stop_answers(self, address: Address, asker: int | None) -> bool:
        # A group that has moved can have a second lane, with the letters for its old id.
        lanes = {lane for lane in self._lanes.values() if lane.peer == address.peer}
        stopped = [await lane.stop_answers(address.topic, asker) for lane in lanes]
        return any(stopped)

    def show(self, address: Address, view: View | None) -> None:
        lane = self._lane(address)
        lane.previews[address.topic].view = view
        lane.wake()

    async def download(self, attachment: Attachment) -> bytes:
        return await downloads.download(self.bot, attachment)

    async def set_blocked(self, peer: int, blocked: bool) -> None:
        """Pause the reminders of a chat that has blocked or removed the bot, or resume them."""
        if blocked and not self.assistant.access.allows(peer):
            return  # Nothing is stored about a stranger.
        if not blocked and (lane := self._lanes.get(peer)):
            lane.heard_at = time.monotonic()
        async with self._blocking:
            if blocked != (peer in self._blocked):
                await self.db.run(reminders.set_paused, peer, blocked)
                self._blocked ^= {peer}
                self.assistant.reminders_changed.set()

    async def move(self, old: int, new: int) -> None:
        """A group has a new id. Letters for either go by the same lane."""
        lane = self._lane(Address(old))
        await lane.forget_previews()
        await self.assistant.move(old, new)
        lane.peer = new
        if self._lanes.setdefault(new, lane) is not lane:
            for preview in lane.previews.values():
                preview.view = None

    def _lane(self, address: Address) -> Lane:
        if address.peer not in self._lanes:
            self._lanes[address.peer] = Lane(self, address.peer)
        return self._lanes[address.peer]
