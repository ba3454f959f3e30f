"""What all chats share, and their start and end."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Concatenate

from skillwing import Harness, SkillLibrary, SkillwingError
from skillwing.sandbox import probe
from skillwing.skills.install import SkillStore
from skillwing_bot.access import Access
from skillwing_bot.chat import intake
from skillwing_bot.chat.budget import Budget
from skillwing_bot.chat.channel import Channel, spooled
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.outage import Outage
from skillwing_bot.chat.questions import Questions
from skillwing_bot.chat.reply_rate import ReplyRate
from skillwing_bot.chat.session import ChatSession
from skillwing_bot.chat.spaces import Spaces
from skillwing_bot.messages import Address, Letter
from skillwing_bot.settings import Settings
from skillwing_bot.skills import open_skills
from skillwing_bot.speech import Speech
from skillwing_bot.store import Database, DatabaseDamaged, Session, StoreError, chats, inbox, outbox
from skillwing_bot.store.inbox import Row
from skillwing_bot.store.tables import Chat

log = logging.getLogger(__name__)

OPEN_CONVERSATIONS = 16
"""Beyond this many, the quietest are closed early. A running turn's never is."""
STAGGER_SECONDS = 0.015
SPACE_STAGGER_SECONDS = 0.15
MAX_RESTART_SECONDS = 300
FINISH_SECONDS = 5
"""How long turns may run on at shutdown. With delivery, it stays within Docker's ten."""


class Assistant:
    library: SkillLibrary
    skill_store: SkillStore

    def __init__(
        self, settings: Settings, db: Database, features: Feature, channel: Channel
    ) -> None:
        self.settings, self.db, self.features, self.channel = settings, db, features, channel
        self.access = Access(db, settings.telegram_chat_id)
        self.questions = Questions()
        self.budget = Budget(self)
        self.reply_rate = ReplyRate()
        self.outage = Outage(settings.data_dir, channel, self.access)
        self.spaces = Spaces(settings)
        self.harness = Harness(
            settings.data_dir / "harness", binary=settings.antigravity_harness_path
        )
        self.speech = Speech(settings)
        self.tools = features.tools(settings)
        self.sessions: dict[Address, ChatSession] = {}
        self.suspects = asyncio.Lock()
        """Held by a request that has been through two crashes, so that it crashes alone."""
        self.menu_changed = asyncio.Event()
        """Set it when the commands that features offer may have changed."""
        self.reminders_changed = asyncio.Event()
        self.bot_name = ""
        self.closing = False
        self._probe: asyncio.Task[str | None] | None = None
        self._next_start = 0.0
        self._starting = defaultdict[int, asyncio.Lock](asyncio.Lock)
        self._resting: dict[ChatSession, None] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Take up what the last run left, and at the end finish or park what is running."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._cancel_tasks)
            stack.push_async_callback(self.speech.close)
            self.spawn(self._warm_up())
            await asyncio.to_thread(spooled(self.settings.data_dir, "").mkdir, exist_ok=True)
            await self.access.load()
            await self.budget.load()
            self.library, self.skill_store = await open_skills(self.settings)
            stack.callback(self.library.close)
            for problem in self.library.problems:
                log.warning("Skill not loaded: %s", problem)
            for prepare in self.features.startup:
                await prepare(self)
            stack.push_async_callback(self._close_chats)
            await self._recover()
            for service in self.features.service:
                self.keep_running(service, self)
            yield

    async def chat(self, address: Address) -> ChatSession:
        return self.sessions.get(address) or self.session_of(await self.commit(chats.at, address))

    def session_of(self, record: Chat) -> ChatSession:
        if record.address not in self.sessions:
            self.sessions[record.address] = ChatSession(self, record)
        return self.sessions[record.address]

    def queue(self, address: Address) -> Sequence[Row]:
        return self.sessions[address].worker.queue if address in self.sessions else ()

    async def sandbox_fault(self) -> str | None:
        """Why commands cannot be confined on this machine, or None. Only success is remembered."""
        last = self._probe
        if last and last.done() and (last.cancelled() or last.result()):
            self._probe = None
        self._probe = self._probe or self.spawn(_probe_sandbox())
        return await asyncio.shield(self._probe)

    async def skills_changed(self) -> None:
        await self.library.refresh()
        self.menu_changed.set()

    async def try_commit[**P, T](
        self, change: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a transaction, and deliver the letters it wrote even if the caller is cancelled."""

        def transaction(session: Session) -> tuple[T, list[Letter]]:
            return change(session, *args, **kwargs), session.info.get("letters", [])

        async def run() -> T:
            try:
                result, letters = await self.db.run(transaction)
            except DatabaseDamaged as error:
                await self.outage.report(error)
                raise
            for letter in letters:
                self.channel.deliver(letter)
            return result

        return await asyncio.shield(run())

    async def commit[**P, T](
        self, change: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """As `try_commit`, but it outwaits a full disk, because the work in hand would be lost."""
        while True:
            try:
                return await self.try_commit(change, *args, **kwargs)
            except DatabaseDamaged:
                raise
            except StoreError as error:
                log.error("%s", error)
                await asyncio.sleep(2)

    def spawn[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run in the background until shutdown. A failure is logged."""
        task = asyncio.create_task(work, name=getattr(work, "__qualname__", None))
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def keep_running[**P](
        self, work: Callable[P, Awaitable[None]], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Task[None]:
        """As `spawn`, but work that raises is started again, after a longer wait each time."""

        async def run() -> None:
            wait = 1.0
            while True:
                began = time.monotonic()
                try:
                    return await work(*args, **kwargs)
                except Exception as error:  # noqa: BLE001  It is logged, and nobody else awaits it.
                    _log_failure(f"{work.__qualname__}, which will start again,", error)
                if time.monotonic() - began > MAX_RESTART_SECONDS:
                    wait = 1.0
                await asyncio.sleep(wait)
                wait = min(2 * wait, MAX_RESTART_SECONDS)

        return self.spawn(run())

    async def stagger(self, space: int) -> None:
        """Start a rush of turns one by one. Started together they would all end late together,
        and then queue for Telegram's 30 a second. A space has one place in that line."""
        is_behind_its_own = self._starting[space].locked()
        async with self._starting[space]:
            if is_behind_its_own:  # Or one space's many topics would take both cores at once.
                await asyncio.sleep(SPACE_STAGGER_SECONDS)
            now = time.monotonic()
            start = max(now, self._next_start)
            self._next_start = start + STAGGER_SECONDS
            if start > now:
                await asyncio.sleep(start - now)

    @property
    def crowded(self) -> bool:
        return len(self._resting) >= OPEN_CONVERSATIONS

    def rests(self, chat: ChatSession, resting: bool) -> None:
        """Note that a chat has an open conversation and nothing to do, or no longer."""
        self._resting.pop(chat, None)
        if resting:
            self._resting[chat] = None
        if len(self._resting) > OPEN_CONVERSATIONS:
            quietest = next(iter(self._resting))
            del self._resting[quietest]
            quietest.worker.wake()

    async def move(self, old: int, new: int) -> None:
        """A group has a new id."""
        if self.access.allows(old):
            await self.access.move(old, new)
            await self.budget.load()
        for address in [address for address in self.sessions if address.peer == old]:
            if (moved := Address(new, address.topic)) not in self.sessions:
                self.sessions[moved] = self.sessions.pop(address)
                self.sessions[moved].record.peer = new

    async def _warm_up(self) -> None:
        async with self.harness.hold():
            await asyncio.sleep(self.settings.idle_seconds)

    async def _recover(self) -> None:
        for letter in await self.db.run(outbox.pending):
            if self.channel.serves(letter.address):
                self.channel.deliver(letter)
        await self.try_commit(intake.set_aside_unreadable)
        rows = [row for row in await self.db.run(inbox.open_rows) if self.channel.serves(row[0])]
        sessions = {address: await self.chat(address) for address in {row[0] for row in rows}}
        for address, row in rows:
            sessions[address].worker.receive(row)

    async def _close_chats(self) -> None:
        self.closing = True
        await asyncio.gather(
            *(chat.worker.close(FINISH_SECONDS) for chat in self.sessions.values())
        )

    async def _cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            _log_failure(task.get_name(), error)


def _log_failure(what: str, error: BaseException) -> None:
    if isinstance(error, SkillwingError):
        log.error("%s failed: %s", what, error)
    else:  # Without its text, which may quote a message.
        log.error("%s failed", what, exc_info=error)


async def _probe_sandbox() -> str | None:
    try:
        return await probe()
    except Exception as error:
        log.exception("The sandbox could not be tested")
        return f"Testing it failed: {error}. I test it again at the next command or /status."
