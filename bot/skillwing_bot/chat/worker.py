"""A chat's queue, and the one task that takes it in order."""

import asyncio
import time
from bisect import insort
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

from skillwing.text import one_line
from skillwing_bot.chat import outcomes, work
from skillwing_bot.chat.request import OpenQuestion, Request
from skillwing_bot.messages import Outgoing
from skillwing_bot.store import inbox, secrets
from skillwing_bot.store.inbox import Row

if TYPE_CHECKING:
    from skillwing_bot.chat.session import ChatSession

MORE_SECONDS = 1.0
"""How long an album or a long paste waits for its next part."""
WHOLE_SECONDS = 3.0
"""How long it may take in all, while other people wait."""


class Worker:
    """One request runs at a time. One that waits for a person's answer steps aside for others."""

    def __init__(self, chat: ChatSession) -> None:
        self._chat, self._assistant = chat, chat.assistant
        self.queue: deque[Row] = deque()
        self.request: Request | None = None
        """The request whose turn it is."""
        self.jobs: dict[Request, asyncio.Task[None]] = {}
        """That request, and those that have stepped aside."""
        self._answered: dict[Request, asyncio.Event] = {}
        """Those that have their answer, and wait to go on."""
        self._last_sender: int | None = None
        self._woken = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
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
        if question := self._question_holding(row):
            self._assistant.spawn(self._point_at(question))
        elif self.request:
            self._assistant.spawn(self._steer(self.request))
        self._start()

    def wake(self) -> None:
        """Have it look at the queue again. With nothing to do, this closes the conversation."""
        self._woken.set()

    async def resume(self, request: Request) -> None:
        """Wait until a request that has its answer may go on."""
        if request not in self.jobs:  # It runs beside the queue.
            return
        if request is not self.request:
            its_turn = self._answered.setdefault(request, asyncio.Event())
            self._start()
            await its_turn.wait()
        request.display()

    async def stop(self, by: Request, *, everyones: bool) -> tuple[bool, list[Row]]:
        """End the open requests and drop the earlier messages that wait. Returns what it did."""

        def covered(row: Row) -> bool:
            return row.place < by.id and (everyones or row.incoming.sender.id == by.sender.id)

        dropped = [row for row in self.queue if covered(row)]
        self.queue = deque(row for row in self.queue if not covered(row))
        stopped = await self._end([request for request in self.jobs if covered(request.rows[0])])
        await self._assistant.commit(inbox.change, dropped, done=True, turn=None)
        return stopped, dropped

    async def stop_those_aside(self) -> bool:
        """Before a chat starts over: end the requests that would go on with its old history."""
        return await self._end([request for request in self.jobs if request is not self.request])

    async def close(self, grace: float) -> None:
        """Let running work finish for a while, then leave it in the inbox for the next start."""
        self.wake()
        for request, job in self.jobs.items():
            if request.waiting or request is not self.request:  # Nobody can answer any more.
                job.cancel()
        requests = list(self.jobs)
        if not (tasks := [*self._side_jobs, *self.jobs.values(), *filter(None, [self._task])]):
            return
        _, late = await asyncio.wait(tasks, timeout=grace)
        for task in late:
            task.cancel()
        await asyncio.gather(*late, return_exceptions=True)
        # A shutdown is not a crash of these messages' making.
        if rows := [row for request in requests if not request.settled for row in request.rows]:
            await self._assistant.try_commit(inbox.change, rows, attempts=0)

    async def _end(self, requests: list[Request]) -> bool:
        ending = {request: self.jobs[request] for request in requests if not request.settled}
        for request, job in ending.items():
            request.settled = True  # From here on, its job leaves it to us.
            job.cancel()
        for request, job in ending.items():
            await asyncio.wait([job])
            await outcomes.stopped(request)
            await self._assistant.commit(secrets.close_prompts, self._chat.id, request.sender.id)
            self._assistant.questions.prompts_changed()
        return bool(ending)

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

    def _start(self) -> None:
        if not self._task or self._task.done():
            self._task = self._assistant.keep_running(self._work)
        self.wake()

    async def _work(self) -> None:
        while self._has_work() and not self._assistant.closing:
            try:
                while not self._assistant.closing and (self._has_work() or await self._rest()):
                    if request := await self._next():
                        await self._give_the_turn(request)
            finally:
                await self._chat.conversation.close()

    def _has_work(self) -> bool:
        return bool(self._answered or self._ready())

    def _ready(self) -> list[Row]:
        """The rows that wait for nothing but their turn."""
        return [row for row in self.queue if not self._question_holding(row)]

    def _question_holding(self, row: Row) -> OpenQuestion | None:
        questions = (question for request in self.jobs for question in request.waiting)
        return next((each for each in questions if each.holds == row.incoming.sender.id), None)

    async def _next(self) -> Request | None:
        if request := next(iter(self._answered), None):
            if request.to_model and not request.own_conversation:
                await self._assistant.commit(self._chat.conversation.check_out)
            return request if request in self.jobs else None
        if not self._chat.address.private:
            # Messages wait here, where people take turns, rather than their answers in the outbox.
            await self._assistant.channel.caught_up(self._chat.address)
        await self._assistant.stagger(self._chat.space)
        await self._wait_for_the_rest()
        if self._assistant.closing or not (rows := self._take()):
            return None
        request = Request(self._chat, rows)
        self.jobs[request] = job = self._assistant.spawn(work.handle(request))
        job.add_done_callback(lambda _: self._finish(request))
        return request

    async def _give_the_turn(self, request: Request) -> None:
        """Until it ends, or until it waits for an answer while there is other work."""
        self.request = request
        if its_turn := self._answered.pop(request, None):
            its_turn.set()
        try:
            while request in self.jobs and not (request.waiting and self._has_work()):
                await self._sleep(None)
        finally:
            self.request = None
            if request.showing:
                self._assistant.channel.show(self._chat.address, None)
        if request in self.jobs:
            request.showing = False
            if request.to_model and not request.own_conversation:
                request.own_conversation = self._chat.conversation
                self._chat.conversation = request.own_conversation.set_apart()

    def _finish(self, request: Request) -> None:
        del self.jobs[request]
        self._answered.pop(request, None)
        if request.own_conversation:
            self._assistant.spawn(request.own_conversation.close())
        if request is self.request:
            self.wake()
        elif self._has_work():  # Messages waited for its question.
            self._start()

    async def _rest(self) -> bool:
        """Keep the conversation open for a while. True if there is work again."""
        self._assistant.rests(self._chat, True)
        try:
            await self._sleep(self._assistant.settings.idle_seconds)
        finally:
            self._assistant.rests(self._chat, False)
        return self._has_work()

    async def _wait_for_the_rest(self) -> None:
        seen, deadline = 0, time.monotonic() + WHOLE_SECONDS
        while len(rows := self._next_senders_rows()) > seen and rows[-1].incoming.more:
            if len(rows) < len(self._ready()) and time.monotonic() > deadline:
                return
            seen = len(rows)
            with suppress(TimeoutError):
                async with asyncio.timeout(MORE_SECONDS):
                    while len(self._next_senders_rows()) == seen:
                        await self._sleep(None)

    async def _sleep(self, seconds: float | None) -> None:
        self._woken.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._woken.wait()

    def _next_senders_rows(self) -> list[Row]:
        """People take turns, so that nobody waits behind all that another has sent."""
        ready = self._ready()
        senders = [row.incoming.sender.id for row in ready]
        others = [sender for sender in senders if sender != self._last_sender]
        chosen = next(iter(others or senders), None)
        return [row for row in ready if row.incoming.sender.id == chosen]

    def _take(self) -> list[Row]:
        rows: list[Row] = []
        for row in self._next_senders_rows():
            if rows and not work.belong_together(rows, row):
                break
            rows.append(row)
            self.queue.remove(row)
            self._last_sender = row.incoming.sender.id
        return rows

    async def _point_at(self, question: OpenQuestion) -> None:
        """Tell its person, once, why their message waits."""
        if not question.told:
            question.told = True
            text = "I will get to that once you have tapped a button under:"
            await self._chat.post(Outgoing(text=f"{text}\n{one_line(question.text[:400], 100)}"))

    async def _steer(self, request: Request) -> None:
        """While a tool runs, its sender's next messages steer the turn."""

        def next_steers() -> bool:
            return (
                self.request is request and bool(self.queue) and work.steers(request, self.queue[0])
            )

        while next_steers():
            # On disk first: after a crash, what this message caused must not be caused again.
            await self._assistant.commit(inbox.change, [row := self.queue[0]], turn=request.id)
            if next_steers() and self.queue[0] is row:
                request.rows.append(self.queue.popleft())
                if not await request.conversation.steer(request, row.incoming):
                    self.queue.appendleft(request.rows.pop())
                    return
