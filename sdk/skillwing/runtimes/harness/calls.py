"""The tool calls of one turn.

The harness asks leave for all the calls of a reply at once, and then runs them one by one.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from skillwing.errors import Refused
from skillwing.events import ToolCall, ToolEnded
from skillwing.output import FINISH
from skillwing.runtimes import Host, Spec
from skillwing.runtimes.harness import incoming, outgoing
from skillwing.runtimes.harness.outgoing import Json


class Calls:
    def __init__(self, spec: Spec, host: Host, send: Callable[[Json], Awaitable[None]]) -> None:
        self._host, self._send = host, send
        self._ours = {tool.name: tool for tool in spec.tools}
        self._jobs: list[asyncio.Task[Any]] = []
        self._unfinished: dict[str, asyncio.Event] = {}
        self._early: dict[str, asyncio.Task[ToolEnded]] = {}
        self._permitted: dict[str, ToolCall] = {}

    def run(self, call: ToolCall) -> None:
        self._start(self._answer(call))

    async def hook(self, hook: Json) -> None:
        if before := hook.get("preToolArgs"):
            await self._announced(hook["requestId"], before)
            return
        after = hook.get("postToolArgs") or hook.get("onToolErrorArgs", {})
        if call := self._permitted.pop(id := after.get("callId", ""), None):
            error = after.get("error") or after.get("errorMessage")
            output = error or after.get("result", "")
            await self._host.emit(ToolEnded(call, output, "error" if error else "ok"))
        self._finished(id)
        await self._send(outgoing.hook_done(hook["requestId"]))

    async def cancel(self) -> None:
        for job in self._jobs:
            job.cancel()
        for outcome in await asyncio.gather(*self._jobs, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome

    async def _announced(self, request: str, hook: Json) -> None:
        call, ahead = incoming.hooked_call(hook, self._ours), dict(self._unfinished)
        self._unfinished[call.id] = asyncio.Event()
        if not (ours := self._ours.get(call.name)):
            self._start(self._permit(request, call, ahead))
            return
        if ours.concurrent:
            ahead = {id: over for id, over in ahead.items() if id not in self._early}
            self._early[call.id] = self._start(self._run_after(ahead, call))
        await self._send(outgoing.tool_allowed(request))  # It is checked when we run it.

    async def _permit(self, request: str, asked: ToolCall, ahead: dict[str, asyncio.Event]) -> None:
        await _all(ahead)  # They may load the skill that this call reads, or swap its path.
        try:
            call = await self._host.permit(asked)
        except Refused as refusal:
            self._finished(asked.id)
            await self._send(outgoing.tool_denied(request, str(refusal)))
            return
        if asked.name.rpartition("/")[2] in incoming.RESOURCE_TOOLS:
            await self._host.emit(ToolEnded(call, ""))  # The harness never reports their end.
            self._finished(asked.id)
        elif asked.name != FINISH:
            self._permitted[asked.id] = call
        changed = None if call.arguments == asked.arguments else call.arguments
        await self._send(outgoing.tool_allowed(request, changed))

    async def _run_after(self, ahead: dict[str, asyncio.Event], call: ToolCall) -> ToolEnded:
        await _all(ahead)
        return await self._host.run_tool(call)

    async def _answer(self, call: ToolCall) -> None:
        result = await (self._early.get(call.id) or self._host.run_tool(call))
        self._finished(call.id)
        await self._send(outgoing.tool_response(result))

    def _finished(self, id: str) -> None:
        if over := self._unfinished.pop(id, None):
            over.set()

    def _start[T](self, job: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Tools and approvals take long, and frames must keep flowing meanwhile."""
        self._jobs.append(task := asyncio.create_task(job))
        return task


async def _all(calls: dict[str, asyncio.Event]) -> None:
    for over in calls.values():
        await over.wait()
