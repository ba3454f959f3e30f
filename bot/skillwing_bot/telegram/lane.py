"""Everything that goes to one chat, in order and at Telegram's pace, letters before previews."""

import asyncio
import logging
import math
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from telegram.error import (
    BadRequest,
    ChatMigrated,
    Forbidden,
    InvalidToken,
    TelegramError,
)

from skillwing_bot.chat.channel import spooled
from skillwing_bot.messages import Address, Letter
from skillwing_bot.store import Session, StoreError, chats, outbox
from skillwing_bot.telegram import client, sending
from skillwing_bot.telegram.pacing import Pace
from skillwing_bot.telegram.preview import QUICK_TO_RENDER, Preview
from skillwing_bot.telegram.sending import Call

if TYPE_CHECKING:
    from skillwing_bot.telegram.outbox import Outbox

log = logging.getLogger(__name__)
PREVIEW = "preview"
"""The preference that names a preview message, so that a restart can clear it away."""


class Lane:
    def __init__(self, outbox: Outbox, peer: int) -> None:
        self._outbox, self._bot, self.peer = outbox, outbox.bot, peer
        self.letters: deque[Letter] = deque()
        self.previews: defaultdict[int, Preview] = defaultdict(Preview)
        self.task: asyncio.Task[None] | None = None
        self._pace = Pace(outbox.everyone, group=peer < 0)
        self._drafts = peer > 0
        self._woken = asyncio.Event()

    def wake(self) -> None:
        self._woken.set()
        if not self.task or self.task.done():
            self.task = asyncio.create_task(self._run())

    async def forget_previews(self) -> None:
        """When a group moves, its old messages' ids name other messages."""
        for topic, preview in list(self.previews.items()):
            if preview.message_id:
                preview.message_id = preview.shown = None
                await self._record(_remember, Address(self.peer, topic), None)

    async def _run(self) -> None:
        while self.letters or self.previews:
            try:
                await (self._deliver(self.letters[0]) if self.letters else self._preview())
            except Exception:
                log.exception("Delivery to chat %d failed. Trying again shortly", self.peer)
                await asyncio.sleep(5)

    async def _deliver(self, letter: Letter) -> None:
        data_dir, out = self._outbox.settings.data_dir, letter.outgoing
        if len(out.text) > QUICK_TO_RENDER:
            calls = await asyncio.to_thread(sending.plan, letter, data_dir)
        else:
            calls = sending.plan(letter, data_dir)
        for call in calls[letter.parts_sent :]:
            preview = self.previews.get(call.topic)
            if preview and not (call.edits or call.deletes):
                preview.shown = None  # A new message wipes a draft, and buries an edited preview.
                if preview.message_id and out.final and not call.file:
                    call = replace(call, edits=preview.message_id)
                elif preview.message_id:
                    await self._remove(call.topic)
            await self._send(call, letter.address.peer)
            letter.parts_sent += 1
            took_over = bool(preview and preview.message_id and call.edits == preview.message_id)
            if preview and took_over:
                preview.message_id = None
            if took_over or letter.parts_sent < len(calls):
                await self._record(_progress, letter, took_over)
        self.letters.popleft()
        await self._record(outbox.remove, letter)
        if out.file:
            await asyncio.to_thread(spooled(data_dir, out.file).unlink, missing_ok=True)

    async def _send(self, first: Call, peer: int) -> None:
        """Try until the call, or a simpler one, is accepted or can never be.

        The message ids in it are those of `peer`, which is not ours once a group has moved.
        """
        call: Call | None = first
        failures = 0
        while call:
            if (wait := self._pace.message() - time.monotonic()) > 0:
                await asyncio.sleep(wait)
                continue  # Another chat may have taken the slot.
            if peer != self.peer:
                call = replace(call, edits=None, reply_to=None)
                if not (call.text or call.file):
                    return
            self._pace.sent(time.monotonic())
            try:
                await sending.perform(self._bot, self.peer, call)
                return
            except Forbidden as error:
                log.warning("Chat %d cannot be written to: %s", self.peer, error)
                return
            except (TelegramError, OSError) as error:
                failures += 1
                if isinstance(error, TelegramError) and not sending.refused(call, error, failures):
                    await self._setback(error, failures)
                    continue
                call = sending.instead(call, error)
                if "not modified" not in str(error):
                    log.warning("Telegram refused a message to chat %d: %s", self.peer, error)

    async def _setback(self, error: TelegramError, failures: int) -> None:
        if isinstance(error, ChatMigrated):
            await self._outbox.move(self.peer, error.new_chat_id)
            return
        wait = client.delay(error, failures)
        reason = client.cause(self._bot, error)
        log.warning("Sending to chat %d waits %g s: %s", self.peer, wait, reason)
        self._pace.block(time.monotonic() + wait)

    async def _preview(self) -> None:
        """Wait for the next preview that is due and show it, unless something else comes first."""
        self._woken.clear()
        topic, preview = min(self.previews.items(), key=lambda p: p[1].due(draft=self._drafts))
        if (due := preview.due(draft=self._drafts)) == math.inf:
            del self.previews[topic]
            return
        if not preview.view:
            await self._remove(topic)
            return
        pace = self._pace
        allowed = (
            pace.draft(first_words=preview.first_words) if self._drafts else pace.edited_preview()
        )
        if (wait := max(due, allowed) - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._woken.wait()
            return
        self._pace.sent(time.monotonic(), draft=self._drafts)
        try:
            await self._show(topic, preview)
        except (BadRequest, Forbidden, InvalidToken) as error:
            reason = client.cause(self._bot, error)
            log.info("A preview for chat %d was refused: %s", self.peer, reason)
            if isinstance(error, InvalidToken) or "peer_invalid" in reason.lower():
                # The library reports an older server's 404 for drafts as a bad token.
                self._drafts, preview.shown = False, None
        except TelegramError as error:
            preview.shown = None
            await self._setback(error, 1)

    async def _show(self, topic: int, preview: Preview) -> None:
        text = await preview.render(time.monotonic())
        if self._drafts:
            await self._bot.send_message_draft(
                self.peer,
                preview.draft_id,
                message_thread_id=topic or None,
                api_kwargs={"can_stop": True},
                read_timeout=5,  # The answer waits behind it.
                **sending.content(text),
            )
        elif sent := await sending.perform(
            self._bot, self.peer, Call(topic, text, edits=preview.message_id)
        ):
            preview.message_id = sent
            await self._record(_remember, Address(self.peer, topic), sent)

    async def _remove(self, topic: int) -> None:
        preview = self.previews[topic]
        await self._send(Call(topic, deletes=preview.message_id), self.peer)
        preview.message_id = None
        await self._record(_remember, Address(self.peer, topic), None)

    async def _record(self, change: Callable[..., None], *args: object) -> None:
        try:
            await self._outbox.db.run(change, *args)
        except StoreError as error:
            log.error("A delivery was not recorded, and may repeat after a restart. %s", error)


def _remember(session: Session, address: Address, message_id: int | None) -> None:
    value = str(message_id) if message_id else None
    chats.prefer(session, chats.at(session, address).id, PREVIEW, value)


def _progress(session: Session, letter: Letter, took_over_preview: bool) -> None:
    outbox.progress(session, letter)
    if took_over_preview:
        _remember(session, letter.address, None)
