"""A chat's queue, and the one task that takes it in order."""

import asyncio
from bisect import insort
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

from skillwing_bot.chat import outcomes, work
from skillwing_bot.chat.request import Request
from skillwing_bot.store import inbox
from skillwing_bot.store.inbox import Row

if TYPE_CHECKING:
    from skillwing_bot.chat.session import ChatSession

MORE_SECONDS = 1.0
"""How long an album or a long paste waits for its next part."""


class Worker:
    def __init__(self, chat: ChatSession) -> None:
        self._chat, self._assistant = chat, chat.assistant
        self.queue: deque[Row] = deque()
        self.request: Request | None = None
        """What it is busy with."""
        self._woken = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._job: asyncio.Task[None] | None = None
        self._side_jobs: set[asyncio.Task[None]] = set()

    def receive(self, row: Row) -> None:
        """Take a row that is committed to the inbox."""
        handler = work.handler_for(self._assistant.features, row.incoming)
        if handler and not handler.queued:
            job = self._assistant.spawn(work.handle(Request(self._chat, [row])))
            self._side_jobs.add(job)
            job.add_done_callback(self._side_jobs.discard)
            return
        if row.incoming.edited and self._amend(row):
            return
        insort(self.queue, row, key=lambda each: each.place)
        if self.request:
            self._assistant.spawn(self._meanwhile(self.request))
        if not self._task or self._task.done():
            self._task = self._assistant.spawn(self._work())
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
        await self._assistant.commit(inbox.change, dropped, done=True, turn=None)
        return stopping, dropped

    async def close(self, grace: float) -> None:
        """Let running work finish for a while, then leave it in the inbox for the next start."""
        self.wake()
        if not (tasks := [*self._side_jobs, *filter(None, [self._task])]):
            return
        _, late = await asyncio.wait(tasks, timeout=grace)
        request = self.request
        for task in late:
            task.cancel()
        await asyncio.gather(*late, return_exceptions=True)
        if request and not request.settled:  # A shutdown is not a crash of this message's making.
            await self._assistant.try_commit(inbox.change, request.rows, attempts=0)

    def _amend(self, edit: Row) -> bool:
        """An edit of a message that still waits takes its place, so the old words never run."""
        new = edit.incoming
        same = (new.message_id, new.command, None)
        for row in self.queue:
            if (row.incoming.message_id, row.incoming.command, row.incoming.action) == same:
                row.incoming = row.incoming.model_copy(update={"text": new.text})
                self._assistant.spawn(self._assistant.commit(inbox.absorb, row, edit))
                return True
        return False

    async def _work(self) -> None:
        while self.queue and not self._assistant.closing:
            try:
                while not self._assistant.closing and (self.queue or await self._rest()):
                    await self._assistant.stagger()
                    await self._wait_for_the_rest()
                    if self.queue:
                        await self._run(Request(self._chat, self._take()))
            finally:
                await self._chat.conversation.close()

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
                self._assistant.channel.show(self._chat.address, None)
        if not job.cancelled():
            job.result()

    async def _rest(self) -> bool:
        """Keep the conversation open for a while. True if there is work again."""
        self._assistant.rests(self._chat, True)
        try:
            await self._sleep(self._assistant.settings.idle_seconds)
        finally:
            self._assistant.rests(self._chat, False)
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
            await self._assistant.commit(inbox.change, [row := self.queue[0]], turn=request.id)
            if next_steers() and self.queue[0] is row:
                request.rows.append(self.queue.popleft())
                if not await self._chat.conversation.steer(row.incoming):
                    self.queue.appendleft(request.rows.pop())
                    return
