"""The tool calls of one turn, run in the order in which the model made them.

The harness asks leave for the calls of a reply in that order. On a busy machine it can overlap or
swap those that have leave, so a call gets leave only when the calls ahead of it are over.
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

type _Unfinished = dict[str, asyncio.Event]  # By call id. Each is set when its call is over.


class Calls:
    def __init__(self, spec: Spec, host: Host, send: Callable[[Json], Awaitable[None]]) -> None:
        self._host, self._send = host, send
        self._ours = {tool.name: tool for tool in spec.tools}
        self._jobs: list[asyncio.Task[Any]] = []
        self._unfinished: _Unfinished = {}
        self._early: dict[str, asyncio.Task[ToolEnded]] = {}
        self._permitted: dict[str, ToolCall] = {}

    def run(self, call: ToolCall) -> None:
        self._start(self._answer(call))

    async def hook(self, hook: Json) -> None:
        if before := hook.get("preToolArgs"):
            self._announced(hook["requestId"], before)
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

    def _announced(self, request: str, hook: Json) -> None:
        call = incoming.hooked_call(hook, self._ours)
        # Some model servers give every call one id. The harness then announces all, and runs one.
        ahead = {id: over for id, over in self._unfinished.items() if id != call.id}
        self._unfinished.setdefault(call.id, asyncio.Event())
        if call.name in self._ours:
            self._start(self._permit_own(request, call, ahead))
        else:
            self._start(self._permit_built_in(request, call, ahead))

    async def _permit_own(self, request: str, call: ToolCall, ahead: _Unfinished) -> None:
        if self._ours[call.name].concurrent:
            await _all_over({id: over for id, over in ahead.items() if id not in self._early})
            # The harness would ask for its result only after that of the call before it.
            self._early[call.id] = self._start(self._host.run_tool(call))
        else:
            await _all_over(ahead)
        await self._send(outgoing.tool_allowed(request))  # It is checked when we run it.

    async def _permit_built_in(self, request: str, asked: ToolCall, ahead: _Unfinished) -> None:
        await _all_over(ahead)
        try:
            call = await self._host.permit(asked)
        except Refused as refusal:
            self._finished(asked.id)
            await self._send(outgoing.tool_denied(request, str(refusal)))
            return
        # The harness never reports the end of `finish` or of a resource tool.
        if asked.name == FINISH:
            self._finished(asked.id)
        elif asked.name.rpartition("/")[2] in incoming.RESOURCE_TOOLS:
            await self._host.emit(ToolEnded(call, ""))
            self._finished(asked.id)
        else:
            self._permitted[asked.id] = call
        changed = None if call.arguments == asked.arguments else call.arguments
        await self._send(outgoing.tool_allowed(request, changed))

    async def _answer(self, call: ToolCall) -> None:
        result = await (self._early.get(call.id) or self._host.run_tool(call))
        self._finished(call.id)
        await self._send(outgoing.tool_response(result))

    def _finished(self, id: str) -> None:
        self._early.pop(id, None)
        if over := self._unfinished.pop(id, None):
            over.set()

    def _start[T](self, job: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Tools and approvals take long, and frames must keep flowing meanwhile."""
        self._jobs.append(task := asyncio.create_task(job))
        return task


async def _all_over(calls: _Unfinished) -> None:
    for over in calls.values():
        await over.wait()
