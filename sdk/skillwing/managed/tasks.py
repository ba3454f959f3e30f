"""Remote tasks. One is sent at most once; only reading it is ever tried again."""

import asyncio
import logging
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any

from skillwing.errors import Overloaded, RequestRejected, SkillwingError, Unreachable, UsageError
from skillwing.events import Usage
from skillwing.managed.agents import BASE_AGENT, declared
from skillwing.managed.connection import Connection, checked_id, never_sent
from skillwing.managed.errors import MayHaveStarted, NotFound, TaskFailed, TaskLost
from skillwing.managed.sources import Source, environment
from skillwing.tools import settled

log = logging.getLogger(__name__)

SANDBOX_EXPIRED = "The remote sandbox had expired, so this task has a new one without its files."
HISTORY_EXPIRED = "The remote history had expired, so this task does not remember earlier ones."
_OUT_OF_TOKENS = "The remote task ran out of its token budget. Raise that, or ask for less."
_PROBLEMS = {
    "cancelled": "The remote task was cancelled.",
    "incomplete": _OUT_OF_TOKENS,
    "budget_exceeded": _OUT_OF_TOKENS,
}


@dataclass(frozen=True, slots=True)
class Handles:
    """What a task takes over from an earlier one. The two expire separately."""

    sandbox: str | None = None
    history: str | None = None


@dataclass(frozen=True, slots=True)
class Task:
    """`notices` are what the user should be told, such as that a sandbox had expired."""

    id: str
    status: str
    sandbox: str | None = None
    text: str = ""
    usage: Usage = Usage()  # noqa: RUF009
    error: str = ""
    notices: tuple[str, ...] = ()
    previous: str | None = None

    @property
    def running(self) -> bool:
        return self.status in ("queued", "in_progress")

    @property
    def handles(self) -> Handles:
        """For the next task. Only a completed one is sure to be accepted as history."""
        return Handles(self.sandbox, self.id if self.status == "completed" else self.previous)

    @property
    def problem(self) -> str:
        """Why it ended badly, or nothing."""
        if self.running or self.status == "completed":
            return ""
        cause = f"The remote task did not finish ({self.error.rstrip('. ') or self.status})."
        return _PROBLEMS.get(self.status, f"{cause} Check what it did before you repeat it.")


class Tasks:
    def __init__(self, connection: Connection, pauses: Sequence[float]) -> None:
        self._api, self._pauses = connection.api, pauses

    async def run(self, task: str, **options: Any) -> Task:
        """`start` a task with these options, and `finish` it."""
        return await self.finish(await self.start(task, **options))

    async def start(
        self,
        task: str,
        *,
        agent: str = BASE_AGENT,
        after: Handles | None = None,
        sources: Sequence[Source] = (),
        network: bool | Sequence[str] = True,
        instructions: str | None = None,
        tools: Sequence[str] | None = None,
        model: str | None = None,
        max_tokens: int | None = None,
    ) -> Task:
        """Start it in the background. `sources` and `network` shape only a new sandbox."""
        if not task.strip():
            raise UsageError("The task is empty. Say what the remote agent should do.")
        body: dict[str, Any] = {"agent": checked_id(agent), "input": task, "background": True}
        body["environment"] = environment(sources, network)
        if instructions is not None:
            body["system_instruction"] = instructions
        if tools is not None:
            body["tools"] = declared(tools)
        if config := _given(model=model, max_total_tokens=max_tokens):
            body["agent_config"] = {"type": "antigravity", **config}
        starting = asyncio.create_task(self._recovering(body, after or Handles()))
        try:
            return await asyncio.shield(starting)
        except asyncio.CancelledError:
            await self._abandon(starting)  # Only Google's answer holds the id to cancel it by.
            raise

    async def finish(self, task: Task) -> Task:
        """Wait for it to succeed, or raise. Cancelling this call cancels the remote task."""
        try:
            task = await self.wait(task)
        except asyncio.CancelledError:
            await self._abandon(settled(task))
            raise
        if task.problem:
            raise TaskFailed(task)
        return task

    async def wait(self, task: Task) -> Task:
        """Follow it until it ends, well or badly. Cancelling this call leaves it running."""
        pauses = chain(self._pauses, repeat(self._pauses[-1]))
        failures, streamed_error = 0, ""
        while task.running:
            streamed_error = await self._listen(task) or streamed_error
            try:  # A stream can end early and in silence, so only the stored task is believed.
                task, failures = await self.refresh(task), 0
            except NotFound:
                raise
            except SkillwingError as error:  # A refusal to show the task does not end it.
                if (failures := failures + 1) > len(self._pauses):
                    raise TaskLost(task.id, error) from error
            if task.running:
                await asyncio.sleep(next(pauses))
        return replace(task, error=task.error or streamed_error) if task.problem else task

    async def refresh(self, task: Task) -> Task:
        async with self._api() as api:
            return _updated(task, await api.interactions.get(id=checked_id(task.id)))

    async def cancel(self, task: Task) -> Task:
        """A task that has already ended is returned as it ended."""
        try:
            async with self._api() as api:
                return _updated(task, await api.interactions.cancel(id=checked_id(task.id)))
        except RequestRejected:
            if (task := await self.refresh(task)).running:
                raise
            return task

    async def delete(self, id: str) -> None:
        """Erase Google's record of a task."""
        async with self._api() as api:
            await api.interactions.delete(id=checked_id(id))

    async def _listen(self, task: Task) -> str:
        """Wait for its stream to end or break, and return the error that it reported, if any.

        Events need not have ids to resume from, so each connection starts at the first.
        """
        try:
            async with (
                self._api() as api,
                await api.interactions.get(id=checked_id(task.id), stream=True) as events,
            ):
                async for event in events:
                    if event.event_type == "error":
                        return getattr(event.error, "message", None) or "an unnamed error"
                    if event.event_type == "interaction.completed":
                        break
        except SkillwingError as error:
            log.info("The stream of remote task %s broke: %s", task.id, error)
        return ""

    async def _recovering(self, body: dict[str, Any], after: Handles) -> Task:
        try:
            return await self._send(body, after)
        except NotFound, RequestRejected:  # Refused outright, so nothing ran.
            # Google's refusal does not reliably say which of the two is gone.
            alive = Handles(
                await self._alive("environments", after.sandbox),
                await self._alive("interactions", after.history),
            )
            if alive == after:
                raise
        notices = [SANDBOX_EXPIRED] * (alive.sandbox != after.sandbox)
        notices += [HISTORY_EXPIRED] * (alive.history != after.history)
        return replace(await self._send(body, alive), notices=tuple(notices))

    async def _send(self, body: dict[str, Any], after: Handles) -> Task:
        body = body | _given(environment=after.sandbox, previous_interaction_id=after.history)
        try:
            async with self._api() as api:
                found = await api.interactions.create(**body)
        except (Unreachable, Overloaded) as error:
            if never_sent(error):
                raise
            raise MayHaveStarted from error
        if not found.id:
            raise MayHaveStarted
        return _updated(Task(found.id, "queued", after.sandbox, previous=after.history), found)

    async def _alive(self, kind: str, id: str | None) -> str | None:
        if not id:
            return None
        try:
            async with self._api() as api:
                found = await getattr(api, kind).get(id=checked_id(id))
        except NotFound:
            return None
        return None if found.status == "expired" else id

    async def _abandon(self, started: Awaitable[Task]) -> None:
        async def cancel() -> None:
            await self.cancel(await started)

        (error,) = await asyncio.shield(asyncio.gather(cancel(), return_exceptions=True))
        if error:
            log.warning("A remote task may still be running, as cancelling it failed: %s", error)


def _updated(task: Task, found: Any) -> Task:
    def tokens(kind: str) -> int:
        return getattr(found.usage, f"total_{kind}tokens", None) or 0

    output = tokens("output_") + tokens("thought_")
    return replace(
        task,
        status=found.status,
        sandbox=found.environment_id or task.sandbox,
        text=found.output_text or "",
        # The total also counts what tools fed to the model.
        usage=Usage(max(tokens("input_"), tokens("") - output), output, tokens("cached_")),
        error="; ".join(error.message or error.code or "" for error in found.errors or ()),
    )


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
