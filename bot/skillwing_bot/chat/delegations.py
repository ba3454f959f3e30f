"""Each chat's remote task, from its start to the delivery of its result, across restarts."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import BaseModel

from skillwing import Refused, SkillwingError
from skillwing.managed import (
    Handles,
    ManagedAgents,
    MayHaveStarted,
    Source,
    Task,
    TaskLost,
)
from skillwing_bot.chat.remote_results import as_note, report, warning
from skillwing_bot.messages import Outgoing
from skillwing_bot.store import Session, chats, outbox, transcript

if TYPE_CHECKING:
    from skillwing_bot.chat.assistant import Assistant
    from skillwing_bot.chat.session import ChatSession

KEY = "managed"
RETRY_SECONDS = 60
CANCELLED = "The remote task was cancelled."


class Job(BaseModel):
    agent: str
    sender: int
    outputs: str
    """A folder of this task's own, so that no file is sent twice."""
    task: Task | None = None
    """None until Google has confirmed it."""


class State(BaseModel):
    """A chat's sandboxes by agent, and its one running task."""

    handles: dict[str, Handles] = {}
    job: Job | None = None


class Delegations:
    """Only the holder of a chat's lock changes its `State`."""

    def __init__(self, assistant: Assistant) -> None:
        self._assistant, settings = assistant, assistant.settings
        self.client = ManagedAgents(settings.api_key, settings.google_gemini_base_url)
        self._locks = defaultdict[int, asyncio.Lock](asyncio.Lock)
        self._followers: dict[int, asyncio.Task[None]] = {}

    async def state(self, chat: ChatSession) -> State:
        stored = await self._assistant.commit(chats.preferences, chat.id)
        return State.model_validate_json(stored.get(KEY, "{}"))

    async def start(
        self, chat: ChatSession, job: Job, text: str, sources: Sequence[Source], fresh: bool
    ) -> None:
        async with self._locks[chat.id]:
            state = await self.state(chat)
            require_idle(state)
            state.job = job
            await self._save(chat, state)  # First, so that a crash from here on is noticed.
            left = [limit - used for _, used, limit in self._assistant.budget.limits(chat)]
            try:
                job.task = await self.client.tasks.start(
                    f"{text}\n\nPut any files meant for the user in {job.outputs}/",
                    agent=job.agent,
                    after=None if fresh else state.handles.get(job.agent),
                    sources=sources,
                    max_tokens=max(1, min(left)),
                )
            except Exception as error:
                warnings = [warning(error)] if isinstance(error, MayHaveStarted) else []
                await self._save(chat, State(handles=state.handles), *warnings)
                raise
            state.handles[job.agent] = job.task.handles
            await self._save(chat, state, *map(warning, job.task.notices))
            self._follow(chat, job, job.task)

    async def resume(self, chat: ChatSession) -> None:
        async with self._locks[chat.id]:
            await chat.prepare()
            if not (job := (await self.state(chat)).job):
                return
            if job.task:
                self._follow(chat, job, job.task)
            else:
                await self._settle(chat, None, warning(MayHaveStarted()))

    async def stop(self, chat: ChatSession, only: int | None = None) -> str:
        """Cancel the chat's task, provided that `only`, if given, is who asked for it."""
        async with self._locks[chat.id]:
            job = (await self.state(chat)).job
            if not job or not job.task or only not in (None, job.sender):
                return ""
            try:
                task = await self.client.tasks.cancel(job.task)
            except SkillwingError as error:
                return f"⚠️ I could not cancel the remote task. {error}"
            if task.status != "cancelled" and not task.running:
                if (follower := self._followers.get(chat.id)) and follower.done():
                    self._follow(chat, job, task)  # It failed, and would leave the chat blocked.
                return "The remote task had already ended. Its result is on its way."
            self.unfollow(chat)
            await self._settle(chat, task, note=CANCELLED)
            return CANCELLED

    def unfollow(self, chat: ChatSession) -> None:
        if follower := self._followers.pop(chat.id, None):
            follower.cancel()

    def _follow(self, chat: ChatSession, job: Job, task: Task) -> None:
        self.unfollow(chat)
        self._followers[chat.id] = self._assistant.spawn(self._deliver(chat, job, task))

    async def _deliver(self, chat: ChatSession, job: Job, task: Task) -> None:
        try:
            task = await self._wait(chat, task)
        except SkillwingError as error:
            messages = [warning(f"I cannot follow the remote task any more. {error}")]
        else:
            messages = await report(self.client, chat, task, job.outputs)
        async with self._locks[chat.id]:
            await self._settle(chat, task, *messages)
            del self._followers[chat.id]

    async def _wait(self, chat: ChatSession, task: Task) -> Task:
        told = False
        while True:
            try:
                return await self.client.tasks.wait(task)
            except TaskLost as lost:
                if not told:
                    text = f"I lost contact with the remote task, and keep trying. {lost.cause}"
                    await chat.post(warning(text))
                told = True
                await asyncio.sleep(RETRY_SECONDS)

    async def _settle(
        self, chat: ChatSession, task: Task | None, *messages: Outgoing, note: str = ""
    ) -> None:
        """End the job, count its tokens and post its result, all or nothing."""
        state = await self.state(chat)
        if task and state.job:
            state.handles[state.job.agent] = task.handles

        def settle(session: Session) -> None:
            _store(session, chat, State(handles=state.handles), messages)
            transcript.add(session, chat.id, "note", note or as_note(messages))
            if task:
                self._assistant.budget.charge(session, chat, task.usage)

        await self._assistant.commit(settle)

    async def _save(self, chat: ChatSession, state: State, *messages: Outgoing) -> None:
        await self._assistant.commit(_store, chat, state, messages)


def require_idle(state: State) -> None:
    if state.job:
        raise Refused("A remote task is already running in this chat. Wait for it, or /stop it.")


def _store(session: Session, chat: ChatSession, state: State, messages: Sequence[Outgoing]) -> None:
    chats.prefer(session, chat.id, KEY, state.model_dump_json())
    for message in messages:
        outbox.add(session, chat.record, message)
