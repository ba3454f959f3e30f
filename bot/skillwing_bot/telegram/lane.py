"""Everything that goes to one chat, at Telegram's pace.

Letters come before previews. Topics take turns, one call at a time, and each keeps its order.
"""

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
from skillwing_bot.store import Session, StoreError, chats, outbox, reminders
from skillwing_bot.telegram import client, sending
from skillwing_bot.telegram.delivery import Delivery
from skillwing_bot.telegram.pacing import Pace
from skillwing_bot.telegram.preview import Preview
from skillwing_bot.telegram.sending import Call

if TYPE_CHECKING:
    from skillwing_bot.telegram.outbox import Outbox

log = logging.getLogger(__name__)
PREVIEW = "preview"
"""The preference that names a preview message, so that a restart can clear it away."""


class Lane:
    def __init__(self, outbox: Outbox, peer: int) -> None:
        self._outbox, self._bot, self.peer = outbox, outbox.bot, peer
        self.previews: defaultdict[int, Preview] = defaultdict(Preview)
        self.task: asyncio.Task[None] | None = None
        self.heard_at = -math.inf
        """When the chat last wrote to the bot, or unblocked it."""
        self._queues: dict[int, deque[Delivery]] = {}
        """By topic. None of them is empty."""
        self._pace = Pace(outbox.everyone, group=peer < 0)
        self._drafts = peer > 0
        self._woken = asyncio.Event()
        self._finished = asyncio.Event()

    def add(self, letter: Letter) -> None:
        self._queues.setdefault(letter.address.topic, deque()).append(Delivery(letter))

    def wake(self) -> None:
        self._woken.set()
        if not self.task or self.task.done():
            self.task = asyncio.create_task(self._run())

    async def caught_up(self, topic: int) -> None:
        while len(self._queues.get(topic, ())) > 1:
            self._finished.clear()
            await self._finished.wait()

    async def stop_answers(self, topic: int, asker: int | None) -> bool:
        """Drop what is unsent of a topic's answers to one person, or to anyone. True if any."""
        stopped = [
            delivery
            for delivery in self._queues.get(topic, ())
            if delivery.letter.outgoing.markdown and asker in (None, delivery.letter.outgoing.asker)
        ]
        await self._finish(*stopped)
        return bool(stopped)

    async def forget_previews(self) -> None:
        """When a group moves, its old messages' ids name other messages."""
        for topic, preview in list(self.previews.items()):
            if preview.message_id:
                await self._forget_preview(topic, preview)

    async def _run(self) -> None:
        while self._queues or self.previews:
            self._woken.clear()
            try:
                await (self._next_letter() if self._queues else self._next_preview())
            except Exception:
                log.exception("Delivery to chat %d failed. Going on shortly", self.peer)
                await asyncio.sleep(1)

    async def _must_wait(self, until: float) -> bool:
        """If so, wait until then or until there is news. The caller then chooses afresh."""
        if (wait := until - time.monotonic()) <= 0:
            return False
        with suppress(TimeoutError):
            async with asyncio.timeout(wait):
                await self._woken.wait()
        return True

    async def _next_letter(self) -> None:
        """Take one step with the first letter of the topic whose turn it is."""
        topic = self._pace.next_topic(self._queues, time.monotonic())
        delivery = self._queues[topic][0]
        if delivery.calls is None:
            await delivery.plan(self._outbox.settings.data_dir)
        elif not delivery.calls:
            await self._finish(delivery)
        elif not await self._must_wait(self._pace.message(topic)):
            await self._deliver(delivery, delivery.calls[0])

    async def _deliver(self, delivery: Delivery, call: Call) -> None:
        letter, topic = delivery.letter, delivery.letter.address.topic
        if letter.address.peer != self.peer:  # The group has moved, and its messages have new ids.
            call = replace(call, edits=None, reply_to=None)
            if not (call.text or call.file):
                delivery.advance()
                return
        preview, takes_over = self.previews.get(topic), None
        if preview and not (call.edits or call.deletes):
            preview.shown = None  # A new message wipes a draft, and buries an edited preview.
            if preview.message_id and not preview.buried:
                if letter.outgoing.final and not call.file:
                    takes_over = preview
                elif self._pace.preview_removal() <= time.monotonic():
                    await self._remove(topic, preview)
                    return
                else:
                    preview.buried = True
        if not await self._attempt(delivery, call, takes_over):
            return
        delivery.advance()
        if takes_over:
            takes_over.message_id = None
        if letter.id and (takes_over or delivery.calls):
            await self._record(_progress, letter, bool(takes_over))
        if not delivery.calls:
            await self._finish(delivery)

    async def _attempt(self, delivery: Delivery, call: Call, takes_over: Preview | None) -> bool:
        """Make a call once, perhaps as an edit of a preview. True if it need not be made again."""
        started = time.monotonic()
        self._pace.sent(started, topic=delivery.letter.address.topic)
        made = replace(call, edits=takes_over.message_id) if takes_over else call
        try:
            await sending.perform(self._bot, self.peer, made)
        except Forbidden as error:
            await self._forbidden(error, started)
            await self._finish(delivery, blocked=True)
        except (TelegramError, OSError) as error:
            delivery.failures += 1
            failures = delivery.failures
            if isinstance(error, TelegramError) and not sending.refused(call, error, failures):
                await self._setback(error, failures)
                return False
            if "not modified" not in str(error):
                log.warning("Telegram refused a message to chat %d: %s", self.peer, error)
            if sending.pointless(made, error):
                return True
            if takes_over and sending.cannot_edit(error):
                takes_over.buried = True
            else:
                delivery.fall_back(sending.instead(call, error))
        except Exception:
            log.exception("A message to chat %d cannot be sent, and is set aside", self.peer)
            delivery.fall_back(None)
        else:
            return True
        return False

    async def _finish(self, *deliveries: Delivery, blocked: bool = False) -> None:
        """Take letters out of the lane, all before the first wait, and then out of the outbox."""
        letters = []
        for delivery in deliveries:
            topic = delivery.letter.address.topic
            if delivery in (queue := self._queues.get(topic, deque())):  # Unless it was stopped.
                queue.remove(delivery)
                letters.append(delivery.letter)
                if not queue:
                    del self._queues[topic]
        self._finished.set()
        for letter in letters:
            if letter.id:  # One that tells of a damaged database is not stored.
                await self._record(_give_back if blocked else outbox.remove, letter)
            if blocked:
                self._outbox.assistant.reminders_changed.set()
            if name := letter.outgoing.file:
                file = spooled(self._outbox.settings.data_dir, name)
                await asyncio.to_thread(file.unlink, missing_ok=True)

    async def _forbidden(self, error: Forbidden, since: float) -> None:
        log.warning("Chat %d cannot be written to: %s", self.peer, error)
        if self.heard_at > since:
            return  # The refusal was overtaken by the news that the chat is back.
        try:
            await self._outbox.set_blocked(self.peer, True)
        except StoreError as failure:
            log.error("The reminders of chat %d were not paused. %s", self.peer, failure)

    async def _setback(self, error: TelegramError, failures: int) -> None:
        if isinstance(error, ChatMigrated):
            try:
                await self._outbox.move(self.peer, error.new_chat_id)
            except StoreError as failure:
                log.error("The new id of group %d was not recorded. %s", self.peer, failure)
            finally:
                self.peer = error.new_chat_id
            return
        wait = client.delay(error, failures)
        reason = client.cause(self._bot, error)
        log.warning("Sending to chat %d waits %g s: %s", self.peer, wait, reason)
        self._pace.block(time.monotonic() + wait)

    async def _next_preview(self) -> None:
        """Wait for the next preview that is due and show it, unless something else comes first."""
        for topic in [topic for topic, preview in self.previews.items() if preview.is_over]:
            del self.previews[topic]
        if not self.previews:
            return
        now = time.monotonic()
        topic, preview = min(
            self.previews.items(),
            key=lambda each: (max(now, self._preview_time(each[1])), each[1].shown_at),
        )
        if await self._must_wait(self._preview_time(preview)):
            return
        if preview.is_stale:
            await self._remove(topic, preview)
            return
        self._pace.sent(now, draft=self._drafts)
        try:
            await self._show(topic, preview)
        except Forbidden as error:
            await self._forbidden(error, now)
        except (BadRequest, InvalidToken) as error:
            reason = client.cause(self._bot, error)
            log.info("A preview for chat %d was refused: %s", self.peer, reason)
            if isinstance(error, InvalidToken) or "peer_invalid" in reason.lower():
                # The library reports an older server's 404 for drafts as a bad token.
                self._drafts, preview.shown = False, None
        except TelegramError as error:
            preview.shown = None
            await self._setback(error, 1)

    def _preview_time(self, preview: Preview) -> float:
        """When it is both due and allowed to change."""
        if preview.is_stale:
            return self._pace.preview_removal()
        if self._drafts:
            return max(preview.due(draft=True), self._pace.draft(first_words=preview.first_words))
        return max(preview.due(draft=False), self._pace.edited_preview())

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

    async def _remove(self, topic: int, preview: Preview) -> None:
        self._pace.sent(time.monotonic())
        try:
            await sending.perform(self._bot, self.peer, Call(topic, deletes=preview.message_id))
        except (BadRequest, Forbidden) as error:
            log.info("A preview in chat %d cannot be deleted: %s", self.peer, error)
        except TelegramError as error:
            preview.buried = True  # No letter waits for the next try.
            preview.failures += 1
            await self._setback(error, preview.failures)
            return
        except Exception:
            log.exception("A preview in chat %d cannot be deleted", self.peer)
        await self._forget_preview(topic, preview)

    async def _forget_preview(self, topic: int, preview: Preview) -> None:
        preview.message_id = preview.shown = None
        preview.buried, preview.failures = False, 0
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


def _give_back(session: Session, letter: Letter) -> None:
    """The chat has blocked the bot. Of all that it misses, only a reminder is worth having late."""
    outbox.remove(session, letter)
    if letter.outgoing.reminder:
        reminders.unfire(session, chats.at(session, letter.address).id, letter.outgoing.reminder)
