"""One conversation, which is one WebSocket to the harness."""

import json
from collections.abc import Sequence
from contextlib import suppress

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from skillwing.errors import ConversationError, SkillwingError
from skillwing.events import Usage, WsMessage
from skillwing.media import Media
from skillwing.runtimes import Host, Spec
from skillwing.runtimes.harness import incoming, outgoing
from skillwing.runtimes.harness.calls import Calls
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
        self.owns_process = False

    @classmethod
    async def open(cls, process: HarnessProcess, spec: Spec, config: Json) -> HarnessConversation:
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
        # A hook's answer that crosses a halt makes the harness drop the socket a moment later.
        return self._process.alive and self._socket.close_code is None and not self._halted

    async def turn(self, prompt: Sequence[str | Media], host: Host) -> None:
        reader, calls = incoming.Reader(self._used), Calls(self._spec, host, self._send)
        self._inputs, self._halted = 1, False
        try:
            await self._send(outgoing.user_input(prompt))
            while True:
                frame = await self._receive()
                host.tick()
                update = frame.get("trajectoryStateUpdate", {})
                if failure := update.get("error"):
                    raise incoming.turn_error(_masked(failure, self._credentials))
                if self._halted and update.get("state") == "STATE_RUNNING":
                    await self._send(outgoing.HALT)  # The first may have come ahead of the turn.
                for event in reader.events(frame):
                    await host.emit(event)
                if call := frame.get("toolCall"):
                    calls.run(incoming.own_call(call))
                elif hook := frame.get("callHookRequest"):
                    await calls.hook(hook)
                # Steering that crossed the end of the turn starts another, which belongs to it.
                elif incoming.is_idle(frame) and (self._halted or reader.inputs >= self._inputs):
                    return
        except ConversationError:
            if not self._halted:
                raise
        finally:
            self._inputs, self._used = 0, reader.used
            await calls.cancel()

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
        try:
            await self._socket.close()
        finally:
            self._socket.transport.abort()  # For a close that was itself cancelled.
            if self.owns_process:
                await self._process.stop()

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
        f"start a new one. The harness last said:\n{_masked(process.complaint, credentials)}"
    )


def _masked(text: str, credentials: list[str]) -> str:
    for credential in credentials:
        text = text.replace(json.dumps(credential, ensure_ascii=False)[1:-1], "***")
    return text
