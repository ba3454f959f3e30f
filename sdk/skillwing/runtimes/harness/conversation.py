"""One conversation, which is one WebSocket to the harness."""

import asyncio
import json
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from skillwing.errors import ConversationError, Refused, SkillwingError
from skillwing.events import ToolCall, ToolEnded, Usage, WsMessage
from skillwing.media import Media
from skillwing.runtimes import Host, Spec
from skillwing.runtimes.harness import incoming, outgoing
from skillwing.runtimes.harness.outgoing import Json
from skillwing.runtimes.harness.process import HarnessProcess


class HarnessConversation:
    def __init__(
        self, id: str, spec: Spec, process: HarnessProcess, socket: ClientConnection
    ) -> None:
        self.id = id
        self._spec, self._process, self._socket = spec, process, socket
        self._credentials = outgoing.credentials(spec)
        self._used = Usage()
        self._inputs = 0  # Sent in the running turn; none while there is no turn.
        self._halted = False
        self._jobs: set[asyncio.Task[None]] = set()
        self._permitted: dict[str, ToolCall] = {}

    @classmethod
    async def open(cls, process: HarnessProcess, spec: Spec, config: Json) -> "HarnessConversation":
        try:
            socket = await connect(
                process.url,
                additional_headers={"x-goog-api-key": process.key},
                max_size=None,  # A resumed conversation arrives whole, in one frame.
                proxy=None,
                compression=None,
                ping_interval=None,
                open_timeout=60,
                close_timeout=2,
            )
        except (OSError, WebSocketException) as error:
            raise await _lost(process, "accept a connection", []) from error
        self = cls(config["config"]["cascadeId"], spec, process, socket)
        try:
            await self._send(config)
            opened = (await self._receive()).get("initializeConversationResponse", {})
        except BaseException:
            await self.close()
            raise
        self._used = incoming.usage(opened.get("cumulativeUsage", {}))
        return self

    @property
    def usable(self) -> bool:
        return self._process.alive and self._socket.close_code is None

    async def turn(self, prompt: Sequence[str | Media], host: Host) -> None:
        reader = incoming.Reader(self._used)
        self._inputs, self._halted = 1, False
        try:
            await self._send(outgoing.user_input(prompt))
            while True:
                frame = await self._receive()
                host.tick()
                if failure := frame.get("trajectoryStateUpdate", {}).get("error"):
                    raise incoming.model_error(_masked(failure, self._credentials))
                for event in reader.events(frame):
                    await host.emit(event)
                if call := frame.get("toolCall"):
                    self._start(self._run_tool(incoming.own_call(call), host))
                elif hook := frame.get("callHookRequest"):
                    await self._hook(hook, host)
                # Steering that crossed the end of the turn starts another, which belongs to it.
                elif incoming.is_idle(frame) and (self._halted or reader.inputs >= self._inputs):
                    return
        finally:
            self._inputs, self._used = 0, reader.used
            self._permitted.clear()
            await self._cancel_jobs()

    async def steer(self, text: str) -> bool:
        if not self._inputs or self._halted:
            return False
        self._inputs += 1
        await self._send(outgoing.user_input([text]))
        return True

    async def halt(self) -> None:
        if self._inputs and not self._halted:
            self._halted = True
            await self._send(outgoing.HALT)

    async def close(self) -> None:
        await self._socket.close()

    async def _hook(self, hook: Json, host: Host) -> None:
        request = hook["requestId"]
        if before := hook.get("preToolArgs"):
            self._start(self._permit(request, before, host))
            return
        after = hook.get("postToolArgs") or hook.get("onToolErrorArgs", {})
        if call := self._permitted.pop(after.get("callId", ""), None):
            error = after.get("error") or after.get("errorMessage")
            output = error or after.get("result", "")
            await host.emit(ToolEnded(call, output, "error" if error else "ok"))
        await self._send(outgoing.hook_done(request))

    async def _permit(self, request: str, hook: Json, host: Host) -> None:
        if not hook.get("serverName") and any(t.name == hook["toolName"] for t in self._spec.tools):
            await self._send(outgoing.tool_allowed(request))  # It is checked when we run it.
            return
        asked = incoming.hooked_call(hook)
        try:
            call = self._permitted[asked.id] = await host.permit(asked)
        except Refused as refusal:
            await self._send(outgoing.tool_denied(request, str(refusal)))
        else:
            changed = None if call.arguments == asked.arguments else call.arguments
            await self._send(outgoing.tool_allowed(request, changed))

    async def _run_tool(self, call: ToolCall, host: Host) -> None:
        await self._send(outgoing.tool_response(await host.run_tool(call)))

    def _start(self, job: Coroutine[Any, Any, None]) -> None:
        """Tools and approvals take long, and frames must keep flowing meanwhile."""
        self._jobs.add(asyncio.create_task(job))

    async def _cancel_jobs(self) -> None:
        jobs, self._jobs = self._jobs, set()
        for job in jobs:
            job.cancel()
        for outcome in await asyncio.gather(*jobs, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome

    async def _send(self, message: Json) -> None:
        # A lone surrogate, as in half an emoji, cannot be encoded and would drop the socket.
        data = json.dumps(message, ensure_ascii=False).encode(errors="replace").decode()
        await self._spec.observe(WsMessage("sent", _masked(data, self._credentials)))
        with suppress(ConnectionClosed):  # The next `_receive` reports it, with the cause.
            await self._socket.send(data)

    async def _receive(self) -> Json:
        try:
            data = await self._socket.recv(decode=True)
        except ConnectionClosed as error:
            raise await _lost(self._process, "keep the conversation", self._credentials) from error
        await self._spec.observe(WsMessage("received", _masked(data, self._credentials)))
        frame: Json = json.loads(data)
        return frame


async def _lost(process: HarnessProcess, what: str, credentials: list[str]) -> SkillwingError:
    """The harness gives its reason for dropping a socket only on stderr."""
    return await process.death() or ConversationError(
        f"The harness would not {what}. If it is open elsewhere, close it there; otherwise "
        f"start a new one. The harness last said:\n{_masked(process.stderr, credentials)}"
    )


def _masked(text: str, credentials: list[str]) -> str:
    for credential in credentials:
        text = text.replace(json.dumps(credential, ensure_ascii=False)[1:-1], "***")
    return text
