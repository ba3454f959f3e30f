"""One chat or topic: its queue, and the one worker that takes it in order."""

import asyncio
import uuid
from bisect import insort
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillwing import Skill, SkillSet
from skillwing.sandbox import Sandbox
from skillwing_bot.chat import outcomes, work
from skillwing_bot.chat.addresses import Addresses
from skillwing_bot.chat.agy import AgyConversation
from skillwing_bot.chat.channel import spooled
from skillwing_bot.chat.conversation import Conversation
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Address, Incoming, Outgoing
from skillwing_bot.store import Session, chats, inbox, outbox, transcript
from skillwing_bot.store.inbox import Row
from skillwing_bot.store.tables import Chat

if TYPE_CHECKING:
    from skillwing_bot.chat.assistant import Assistant

MORE_SECONDS = 1.0
"""How long an album or a long paste waits for its next part."""


class ChatSession:
    def __init__(self, assistant: "Assistant", record: Chat) -> None:
        self.assistant, self.record, self.id = assistant, record, record.id
        self.folder = assistant.settings.data_dir / "chats" / str(record.id)
        self.queue: deque[Row] = deque()
        self.request: Request | None = None
        """What the worker is busy with."""
        self.skills = SkillSet(assistant.library)
        self.skills.visible = lambda skill: assistant.skill_store.visible(skill, str(record.id))
        self.preferences: dict[str, str] = {}
        self.addresses = Addresses(self)
        on_agy = assistant.settings.runtime == "agy" and self.is_owners
        self.conversation = AgyConversation(self) if on_agy else Conversation(self)
        self._prepared = False
        self._woken = asyncio.Event()
        self._worker: asyncio.Task[None] | None = None
        self._job: asyncio.Task[None] | None = None
        self._side_jobs: set[asyncio.Task[None]] = set()

    @property
    def address(self) -> Address:
        return self.record.address

    @property
    def is_owners(self) -> bool:
        """The owner's private chat, or the terminal."""
        return self.address.peer in (0, self.assistant.access.owner)

    @property
    def workspace(self) -> Path:
        chosen = self.assistant.settings.telegram_workspace
        return chosen if chosen and self.is_owners else self.folder / "workspace"

    def knows(self, skill: Skill) -> bool:
        """Whether the chat may list a skill. `skills` has only those that it can use."""
        return self.is_owners or self.assistant.skill_store.in_scope(skill, str(self.id))

    async def skill(self, name: str) -> Skill:
        return await asyncio.to_thread(self.assistant.library.resolve, name, self.knows)

    def sandbox(self, also_readable: Sequence[Path] = ()) -> Sandbox:
        """The one path policy of this chat's commands, file tools and sent files."""
        settings = self.assistant.settings
        return Sandbox(
            self.workspace,
            self.folder / "scratch",
            readable=[*settings.readable_folders, *also_readable],
            writable=settings.writable_folders,
            hidden=settings.private_paths,
        )

    async def prepare(self, *, again: bool = False) -> None:
        """Load what a request relies on. It runs before each one, and is then nearly free."""
        if again or not self._prepared:
            await asyncio.to_thread(self._make_folders)
            self.preferences = await self.assistant.commit(chats.preferences, self.id)
            self._prepared = True

    async def prefer(self, key: str, value: str | None) -> None:
        """Store a value in `preferences`, or delete it."""
        await self.assistant.commit(chats.prefer, self.id, key, value)
        self.preferences.pop(key, None) if value is None else self.preferences.update({key: value})

    def change(self, session: Session, /, **fields: Any) -> None:
        """Within a transaction: update the chat's row, and the copy in `record`."""
        chats.change(session, self.id, **fields)
        self.record.sqlmodel_update(fields)

    async def post(self, outgoing: Outgoing) -> None:
        await self.assistant.commit(outbox.add, self.record, outgoing)

    def spool_path(self) -> Path:
        """Where to write a file that is to be sent. Its name goes in `Outgoing.file`."""
        return spooled(self.assistant.settings.data_dir, uuid.uuid4().hex)

    async def spool(self, write: Callable[[Path], object]) -> str:
        """Have `write` make such a file, in a thread, and return its name."""
        await asyncio.to_thread(write, path := self.spool_path())
        return path.name

    async def note(self, text: str) -> None:
        """Add to the transcript something that the model should know at its next turn."""
        await self.assistant.commit(transcript.add, self.id, "note", text)

    async def enqueue(
        self,
        *messages: Incoming,
        place: int | None = None,
        also: Callable[[Session], object] | None = None,
    ) -> None:
        """Queue messages of the bot's own making, and do `also` in the same transaction."""

        def store(session: Session) -> list[Row]:
            if also:
                also(session)
            return [inbox.add(session, self.id, None, message, place) for message in messages]

        async def run() -> None:
            for row in await self.assistant.commit(store):
                self.receive(row)

        await asyncio.shield(self.assistant.spawn(run()))

    def receive(self, row: Row) -> None:
        """Take a row that is committed to the inbox."""
        handler = work.handler_for(self.assistant.features, row.incoming)
        if handler and not handler.queued:
            job = self.assistant.spawn(work.handle(Request(self, [row])))
            self._side_jobs.add(job)
            job.add_done_callback(self._side_jobs.discard)
            return
        if row.incoming.edited and self._amend(row):
            return
        insort(self.queue, row, key=lambda each: each.place)
        if self.request:
            self.assistant.spawn(self._meanwhile(self.request))
        if not self._worker or self._worker.done():
            self._worker = self.assistant.spawn(self._work())
        self.wake()

    def wake(self) -> None:
        """With nothing queued, this closes the conversation."""
        self._woken.set()

    async def stop(self, by: Request, *, everyones: bool) -> tuple[bool, list[Row]]:
        """End the running request and drop the earlier ones that wait. Returns what it did."""

        def covered(row: Row) -> bool:
            return row.place < by.id and (everyones or row.incoming.sender.id == by.sender.id)

        dropped = [row for row in self.queue if covered(row)]
        self.queue = deque(row for row in self.queue if not covered(row))
        request, job = self.request, self._job
        stopping = bool(request and job and not request.settled and covered(request.rows[0]))
        if request and job and stopping:
            request.settled = True  # From here on, the worker leaves it to us.
            job.cancel()
            await asyncio.wait([job])
            await outcomes.stopped(request)
        await self.assistant.commit(inbox.change, dropped, done=True, turn=None)
        return stopping, dropped

    async def close(self, grace: float) -> None:
        """Let running work finish for a while, then leave it in the inbox for the next start."""
        self.wake()
        if not (tasks := [*self._side_jobs, *filter(None, [self._worker])]):
            return
        _, late = await asyncio.wait(tasks, timeout=grace)
        request = self.request
        for task in late:
            task.cancel()
        await asyncio.gather(*late, return_exceptions=True)
        if request and not request.settled:  # A shutdown is not a crash of this message's making.
            await self.assistant.try_commit(inbox.change, request.rows, attempts=0)

    def _amend(self, edit: Row) -> bool:
        """An edit of a message that still waits takes its place, so the old words never run."""
        new = edit.incoming
        same = (new.message_id, new.command, None)
        for row in self.queue:
            if (row.incoming.message_id, row.incoming.command, row.incoming.action) == same:
                row.incoming = row.incoming.model_copy(update={"text": new.text})
                self.assistant.spawn(self.assistant.commit(inbox.absorb, row, edit))
                return True
        return False

    async def _work(self) -> None:
        while self.queue and not self.assistant.closing:
            try:
                while not self.assistant.closing and (self.queue or await self._rest()):
                    await self.assistant.stagger()
                    await self._wait_for_the_rest()
                    if self.queue:
                        await self._run(Request(self, self._take()))
            finally:
                await self.conversation.close()

    async def _run(self, request: Request) -> None:
        self.request = request
        self._job = job = asyncio.create_task(work.handle(request))
        try:
            await asyncio.wait([job])
        finally:
            job.cancel()
            await asyncio.wait([job])
            self.request = self._job = None
            if request.showing:
                self.assistant.channel.show(self.address, None)
        if not job.cancelled():
            job.result()

    async def _rest(self) -> bool:
        """Keep the conversation open for a while. True if there is work again."""
        self.assistant.rests(self, True)
        try:
            await self._sleep(self.assistant.settings.idle_seconds)
        finally:
            self.assistant.rests(self, False)
        return bool(self.queue)

    async def _wait_for_the_rest(self) -> None:
        seen = 0
        while len(self.queue) > seen and self.queue[-1].incoming.more:
            seen = len(self.queue)
            await self._sleep(MORE_SECONDS)

    async def _sleep(self, seconds: float) -> None:
        self._woken.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._woken.wait()

    def _take(self) -> list[Row]:
        rows = [self.queue.popleft()]
        while self.queue and work.belong_together(rows, self.queue[0]):
            rows.append(self.queue.popleft())
        return rows

    async def _meanwhile(self, request: Request) -> None:
        """While a tool runs, its sender's next messages steer the turn."""
        if request.question and self.queue:
            await request.say(
                f"I will get to that once you have tapped a button under:\n{request.question}"
            )
            return

        def next_steers() -> bool:
            return (
                self.request is request and bool(self.queue) and work.steers(request, self.queue[0])
            )

        while next_steers():
            # On disk first: after a crash, what this message caused must not be caused again.
            await self.assistant.commit(inbox.change, [row := self.queue[0]], turn=request.id)
            if next_steers() and self.queue[0] is row:
                request.rows.append(self.queue.popleft())
                if not await self.conversation.steer(row.incoming):
                    self.queue.appendleft(request.rows.pop())
                    return

    def _make_folders(self) -> None:
        for folder in (self.folder.parent, self.folder, self.workspace):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
