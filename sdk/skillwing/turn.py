"""One turn: its limits, its reply, and the gate that every tool call passes."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from skillwing import files, policies
from skillwing.errors import Refused, SkillwingError, UsageError
from skillwing.events import (
    Event,
    ModelCalled,
    Reason,
    Reply,
    SubagentEnded,
    SubagentStarted,
    TextDelta,
    ToolCall,
    ToolEnded,
    ToolStarted,
    Usage,
)
from skillwing.limits import Clocks
from skillwing.media import MAX_MEDIA_BYTES, Media
from skillwing.models import LocalModel
from skillwing.output import FINISH, Output
from skillwing.runtimes import Conversation
from skillwing.tools import DISPATCHER, Tool, ToolContext, unblocked
from skillwing.viewer import Viewer

if TYPE_CHECKING:
    from skillwing.agent import Agent

log = logging.getLogger(__name__)
# Some services report no usage, so their model calls cannot be counted. Tool calls always can.
_TOOL_CALLS_PER_MODEL_CALL = 10


class Turn:
    """A subagent's turn has a `parent`, whose clocks, caps and file lock it shares."""

    def __init__(
        self,
        agent: Agent,
        publish: Callable[[Event], Awaitable[None]],
        output: Output | None = None,
        parent: Turn | None = None,
        subagent: str | None = None,
    ) -> None:
        self.agent, self.output, self.subagent = agent, output, subagent
        self.root: Turn = parent.root if parent else self
        self.clocks: Clocks = parent.clocks if parent else Clocks(agent.limits)
        self.conversation: Conversation | None = None
        self.reason: Reason = "done"
        self.showed_media = False
        """One of its tools has put media into the conversation."""
        self._publish = publish
        self._tools: Mapping[str, Tool] = {}
        self._text: list[str] = []
        self._usage = Usage()
        self._model_calls = self._tool_calls = self._subagents = 0
        self._running: dict[str, ToolCall] = {}
        self._files = asyncio.Lock()
        self._files_holder: str | None = None

    async def run(
        self, conversation: Conversation, prompt: Sequence[str | Media], tools: Mapping[str, Tool]
    ) -> Reply[Any]:
        self._tools = tools
        if self.reason == "done":  # It may have been stopped while the conversation opened.
            self.conversation = conversation
            try:
                await conversation.turn(prompt, self)
            finally:
                if self is not self.root:  # Its parent goes on, and needs the lock and the clocks.
                    for call in list(self._running.values()):
                        await self.emit(ToolEnded(call, "Its subagent ended first.", "error"))
        text = "".join(self._text)
        value = self.output.result(text) if self.output and self.reason == "done" else None
        return Reply(text, value, self._usage, self.reason)

    async def stop(self, reason: Reason = "stopped") -> None:
        if self.reason == "done":
            self.reason = reason
            if self.conversation:
                await self.conversation.halt()

    def tick(self) -> None:
        self.clocks.tick()

    async def emit(self, event: Event) -> None:
        match event:
            case TextDelta(text):
                self._text.append(text)
            case ModelCalled(usage):
                self._usage += usage
                self._model_calls += 1
                if self._model_calls > self.agent.limits.model_calls:
                    await self.stop("limit")
            case ToolStarted(call):
                self._running[call.id] = call
            case SubagentStarted() | SubagentEnded():
                self._subagents += 1 if isinstance(event, SubagentStarted) else -1
            case ToolEnded(call):
                self._running.pop(call.id, None)
                self.root._release_files(call)
        if self is self.root:
            # A subagent's model can fall silent too, so its call does not count as a running tool.
            self.clocks.tools_running(max(len(self._running) - self._subagents, 0))
        await self._publish(event)

    async def run_tool(self, call: ToolCall) -> ToolEnded:
        asked = call = replace(_undispatched(call), subagent=self.subagent)
        try:
            call = await self._check(call)
            if not (tool := self._tools.get(call.name)):
                raise Refused(f"There is no tool {call.name}. There are: {', '.join(self._tools)}.")
            await self.emit(ToolStarted(call))
            async with self.root._files if tool.runs_commands else nullcontext():
                context = ToolContext(self.agent.state, call, self.clocks.waiting)
                output = await tool.run(context)
            result = (
                self._shown(call, output) if isinstance(output, Media) else ToolEnded(call, output)
            )
        except Refused as refusal:
            result = ToolEnded(call, str(refusal), "refused")
        except SkillwingError as error:
            result = ToolEnded(call, str(error), "error")
        except (Exception, asyncio.CancelledError, SystemExit) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            log.info("The tool %s failed", call.name, exc_info=True)
            result = ToolEnded(call, f"{type(error).__name__}: {error}", "error")
        try:
            result = replace(result, output=await self.agent._masked(result.output))
            result = await self.root.agent.after_tool.decide(result)
        except Refused as refusal:
            result = ToolEnded(call, str(refusal), "refused")
        if result.media:
            self.showed_media = True
            self.agent.media_bytes += len(result.media.data)
        result = replace(result, call=replace(call, id=asked.id))
        await self.emit(result)
        return result

    async def permit(self, call: ToolCall) -> ToolCall:
        if call.name == FINISH and self.output:
            self.output.accept(call.arguments)
            return call
        asked = call = replace(call, subagent=self.subagent)
        try:
            call = await self._check(call)
            if call.name != asked.name:
                raise Refused(f"A hook cannot turn the built-in {asked.name} into another tool.")
            if call.name in files.PATH_ARGUMENTS:
                await self.root._files.acquire()
                self.root._files_holder = call.id
                call = await self._confined(call)
        except Refused as refusal:
            await self.emit(ToolEnded(call, str(refusal), "refused"))
            raise
        except BaseException:
            self.root._release_files(call)
            raise
        await self.emit(ToolStarted(call))
        return call

    def _shown(self, call: ToolCall, media: Media) -> ToolEnded:
        what = f"{media.mime_type}, {len(media.data):,} bytes"
        if isinstance(self.agent.model, LocalModel):  # The harness would drop it without a word.
            raise UsageError(f"A tool cannot show this model media ({what}). Convert it to text.")
        # Every request repeats the conversation's media, so one too many would fail them all.
        if len(media.data) > (room := MAX_MEDIA_BYTES - self.agent.media_bytes):
            raise UsageError(
                f"That ({what}) does not fit: this conversation has room for {max(room, 0):,} more "
                "bytes of media. Make a smaller copy, or look at it in a new conversation."
            )
        return ToolEnded(call, f"Attached: {what}.", media=media)

    def _release_files(self, call: ToolCall) -> None:
        if self._files_holder == call.id:
            self._files_holder = None
            self._files.release()

    async def _confined(self, call: ToolCall) -> ToolCall:
        return await files.confine(call, self.agent.sandbox, self.agent.skills.readable())

    async def _as_it_would_run(self, call: ToolCall) -> ToolCall:
        """Otherwise "500" would pass a rule about 500, and a link a rule about its file."""
        if tool := self._tools.get(call.name):
            return replace(call, arguments=tool.understood(call.arguments))
        return await self._confined(call) if call.name in files.PATH_ARGUMENTS else call

    async def _check(self, call: ToolCall) -> ToolCall:
        root, agent = self.root, self.root.agent
        root._tool_calls += 1
        cap = agent.limits.model_calls
        if root._model_calls >= cap or root._tool_calls > cap * _TOOL_CALLS_PER_MODEL_CALL:
            # Before the tool, not after: the model never sees the result of a halted call.
            await root.stop("limit")
        if root.reason == "done":
            call = replace(await agent.before_tool.decide(call), id=call.id)
            if isinstance(self._tools.get(call.name), Viewer):
                call = await self._confined(call)  # Once, so that it opens what policies judge.
            if agent.policies:
                judged = await self._as_it_would_run(call)
                await policies.enforce(agent.policies, judged, self._approve)
        if root.reason != "done":  # Also if it was stopped while a person decided.
            await asyncio.Event().wait()  # The end of the turn cancels this call.
        return call

    async def _approve(self, call: ToolCall) -> bool:
        if not (approve := self.root.agent.approve):
            raise Refused(f"{call.name} needs approval, and the agent has no `approve` function.")
        with self.clocks.waiting():
            return bool(await unblocked(approve, call))


def _undispatched(call: ToolCall) -> ToolCall:
    """A deferred tool's call as if made directly, so that policies and hooks see its own name."""
    if call.name != DISPATCHER:
        return call
    arguments = call.arguments.get("arguments") or {}
    if not isinstance(arguments, dict):
        arguments = {"arguments must be an object, not": json.dumps(arguments)}
    return ToolCall(call.id, str(call.arguments.get("name")), arguments)
