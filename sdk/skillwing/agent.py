"""The agent: one conversation with a model, its tools and its skills."""

import asyncio
import copy
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, aclosing, nullcontext
from pathlib import Path
from typing import Any, Self, overload

from skillwing.capabilities import Capability, McpServer, Subagent
from skillwing.equipment import Equipment
from skillwing.errors import MediaRejected, Refused, RequestRejected, UsageError
from skillwing.events import Event, ModelCalled, Reply, TurnEnded, TurnFailed, TurnStarted, Usage
from skillwing.hooks import Hooks
from skillwing.limits import Limits
from skillwing.media import Media
from skillwing.models import Gemini, Model
from skillwing.output import Output
from skillwing.policies import Approver, Policy
from skillwing.runtimes import Conversation, Runtime, Spec
from skillwing.runtimes.default import default_runtime
from skillwing.sandbox import Sandbox
from skillwing.sandbox.masking import Masker
from skillwing.skills import Skill, SkillLibrary, SkillSet
from skillwing.tools import Tool, unblocked
from skillwing.turn import Turn

log = logging.getLogger(__name__)

Part = str | Media | Path
Secrets = Callable[[], Iterable[str] | Awaitable[Iterable[str]]]


class Agent(Hooks):
    """Connects on first use and runs one turn at a time. Close it, or use `async with`.

    Args:
        model: A Gemini model's id, or a `Gemini`, `Vertex` or `LocalModel`.
        skills: Folders and git addresses, or a library or set that you opened yourself.
        capabilities: Built-in tools, named subagents and MCP servers. All are off otherwise.
        approve: Decides the calls that an `ask` policy matches.
        workspace: The folder that file tools and the shell are confined to.
        conversation: The id of an earlier agent's conversation, to go on with it.
        state: What tools find in `ToolContext.state`.
        secrets: Returns the values to mask in the results of tools. It is called for each result.
    """

    def __init__(
        self,
        *,
        instructions: str = "You are a helpful assistant.",
        model: str | Model | None = None,
        tools: Iterable[Callable[..., Any] | Tool] = (),
        skills: Sequence[str | Path] | SkillLibrary | SkillSet = (),
        capabilities: Iterable[Capability | Subagent | McpServer] = (),
        policies: Iterable[Policy] = (),
        approve: Approver | None = None,
        workspace: Path | str | Sandbox | None = None,
        limits: Limits | None = None,
        conversation: str | None = None,
        runtime: Runtime | None = None,
        state: Any = None,
        secrets: Secrets | None = None,
    ) -> None:
        super().__init__()
        self.instructions = instructions
        self.model: Model = Gemini(model) if isinstance(model, str) else model or Gemini()
        self.policies, self.approve = list(policies), approve
        self.limits = limits or Limits()
        self.state: Any = {} if state is None else state
        self.secrets = secrets
        self.conversation = conversation
        self.media_bytes = 0
        """Of the media that this object's prompts and tools have put into the conversation."""
        self.usage = Usage()
        """Tokens used by this object's turns so far."""
        self._equipment = Equipment(tools, capabilities, workspace)
        self._sources: list[str | Path] = []
        if isinstance(skills, SkillSet):
            self.skills = skills
        elif isinstance(skills, SkillLibrary):
            self.skills = SkillSet(skills)
        else:
            self.skills = SkillSet()
            self._sources = [skills] if isinstance(skills, str | Path) else list(skills)
        self._runtime = runtime
        self._resources = AsyncExitStack()
        self._held = False
        self._needs_reset = False
        """It waits for the next turn, so that a caller can first see which skills were loaded."""
        self._open: tuple[Conversation, Spec] | None = None
        self._turn: Turn | None = None
        self._task: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        if self._sources:
            await self._library()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def sandbox(self) -> Sandbox | None:
        return self._equipment.sandbox

    @overload
    async def ask(self, *prompt: Part, context: str = "") -> Reply[None]: ...
    @overload
    async def ask[T](self, *prompt: Part, output: type[T], context: str = "") -> Reply[T]: ...
    async def ask(self, *prompt: Part, output: Any = None, context: str = "") -> Reply[Any]:
        """Run a turn and return its reply. With `output`, the reply holds a value of that type."""
        async with aclosing(self.stream(*prompt, output=output, context=context)) as events:
            async for event in events:
                last = event
        assert isinstance(last, TurnEnded)
        return last.reply

    async def stream(
        self, *prompt: Part, output: Any = None, context: str = ""
    ) -> AsyncGenerator[Event]:
        """Run a turn, yielding its events. It ends with exactly one `TurnEnded`, or raises.

        The model reads `context` ahead of the prompt; skill hints match only the prompt.
        """
        if not any(part.strip() if isinstance(part, str) else part for part in prompt):
            raise UsageError("The prompt is empty. Pass some text or a file.")
        if self._task:
            await asyncio.sleep(0.01)  # A stream left by `break` is closed by the loop, not by us.
        if self._task and self._task.cancelling():
            await self._abandon(self._task)
        if self._task:
            raise UsageError("This agent is in the middle of a turn. Await it, steer or stop it.")
        events: asyncio.Queue[Event | None] = asyncio.Queue()

        async def publish(event: Event) -> None:
            if isinstance(event, ModelCalled):
                self.usage += event.usage
            await self.emit(event)
            events.put_nowait(event)

        # A task of its own, so that the clocks and tools do not depend on the consumer's pace.
        self._turn = Turn(self, publish, None if output is None else Output(output))
        task = self._task = asyncio.create_task(self._run(self._turn, prompt, context, publish))
        task.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            if task.cancelled():
                raise UsageError("The agent was closed or reset in the middle of this turn.")
            task.result()
        finally:
            await self._abandon(task)

    async def steer(self, text: str) -> bool:
        """Add a message to the running turn. False if there is none to take it."""
        conversation = self._turn and self._turn.conversation
        return bool(conversation and await conversation.steer(text))

    async def stop(self) -> bool:
        """End the running turn, whose reply then has the reason "stopped". False if none runs."""
        if turn := self._turn:
            await turn.stop()
        return turn is not None

    def waiting(self) -> AbstractContextManager[None]:
        """`with agent.waiting():` stops the turn's clocks while a person is being asked."""
        return self._turn.clocks.waiting() if self._turn else nullcontext()

    async def add_skill(self, source: str | Path) -> list[Skill]:
        """Add the skills of a folder or git address, keeping the conversation."""
        return await (await self._library()).add(source)

    async def add_inline_skill(self, name: str, description: str, instructions: str) -> Skill:
        return await (await self._library()).add_inline(name, description, instructions)

    async def reset(self) -> None:
        """End any turn and delete the conversation, so that the next turn starts a new one."""
        if self._task and self._task is not asyncio.current_task():  # A hook may call this.
            await self._abandon(self._task)
        await self._disconnect()
        self.skills.loaded.clear()
        self._needs_reset = False
        await self._delete_conversation()

    async def close(self) -> None:
        """End any turn and let go of the runtime. Using the agent again resumes it."""
        try:
            if self._task:
                await self._abandon(self._task)
            await self._disconnect()
        finally:
            self._held = False
            await self._resources.aclose()

    async def _run(
        self,
        turn: Turn,
        prompt: Sequence[Part],
        context: str,
        publish: Callable[[Event], Awaitable[None]],
    ) -> None:
        try:
            if self._needs_reset:
                await self.reset()
            parts = [
                await asyncio.to_thread(Media.read, part) if isinstance(part, Path) else part
                for part in prompt
            ]
            decided = await self.before_prompt.decide(tuple(parts))
            await publish(TurnStarted(decided))
            if self._sources:
                await self._library()
            async with turn.clocks.running():
                reply = await self._play(turn, decided, context)
            reply = await self.after_prompt.decide(reply)
        except BaseException as error:
            await self.emit(TurnFailed(error))
            raise
        finally:
            if self._turn is turn:
                self._turn = self._task = None
        await publish(TurnEnded(reply))

    async def _play(
        self, turn: Turn, prompt: Sequence[str | Media], context: str = ""
    ) -> Reply[Any]:
        runtime = self._runtime = self._runtime or default_runtime()
        spec, tools = await self._equipment.prepare(self, runtime, turn.output)
        words = " ".join(part for part in prompt if isinstance(part, str))
        hints = await self.skills.hints(words) if "load_skill" in tools else ""
        conversation = await self._connect(runtime, spec)
        self.media_bytes += sum(len(part.data) for part in prompt if isinstance(part, Media))
        try:
            parts = (context and f"{context}\n\n", *prompt, hints and f"\n\n{hints}")
            return await turn.run(conversation, [part for part in parts if part], tools)
        except BaseException as error:
            await self._disconnect()  # Otherwise the model would carry on unheard.
            if isinstance(error, RequestRejected) and turn.showed_media:
                self._needs_reset = True
                await self._delete_conversation()  # The harness cannot take the media out of it.
                raise MediaRejected(error.detail) from error
            raise
        finally:
            if self._open:  # Not if a hook has reset the agent.
                self.conversation = conversation.id or self.conversation

    async def _connect(self, runtime: Runtime, spec: Spec) -> Conversation:
        if not self._held:
            await self._resources.enter_async_context(runtime.hold())
            self._held = True
        if not self._open or self._open[1] != spec or not self._open[0].usable:
            await self._disconnect()
            self._open = await runtime.open(spec, self.conversation), spec
            self.conversation = self._open[0].id
        return self._open[0]

    async def _disconnect(self) -> None:
        if opened := self._open:
            self._open = None
            self.conversation = self.conversation or opened[0].id  # agy names it mid-turn.
            await opened[0].close()

    async def _delete_conversation(self) -> None:
        self.media_bytes = 0
        if conversation := self.conversation:
            self.conversation = None
            await (self._runtime or default_runtime()).forget(conversation)

    async def _abandon(self, task: asyncio.Task[None]) -> None:
        if not task.done():
            if not task.cancelling():
                task.cancel()
            await asyncio.wait([task])
        if self._task is task:  # It was cancelled before it began.
            self._turn = self._task = None

    async def _library(self) -> SkillLibrary:
        if self.skills.library is None:
            self.skills.library = await SkillLibrary.open([])
        while self._sources:  # One by one, so that a source that is not there raises.
            await self.skills.library.add(self._sources[0])
            self._sources.pop(0)
        return self.skills.library

    async def _masked(self, text: str) -> str:
        """A tool that shortens a text calls this first, because half a secret is not recognised."""
        if not self.secrets:
            return text
        return await asyncio.to_thread((await self._masker()).mask, text)

    async def _masker(self) -> Masker:
        if not self.secrets:
            return Masker([])
        try:
            return await asyncio.to_thread(Masker, await unblocked(self.secrets))
        except Exception as error:
            log.exception("The secrets to mask could not be read")
            raise Refused(
                "The result is withheld, because the secrets to mask in it could not be read. "
                "The error is in the log."
            ) from error

    def _child(self, kind: Subagent | None) -> Agent:
        child = Agent(
            instructions=(kind and kind.instructions) or self.instructions,
            model=self.model,
            limits=self.limits,
            runtime=self._runtime,
            state=self.state,
            secrets=self.secrets,
        )
        child._equipment = self._equipment.for_subagent(kind)
        child._observers = self._observers  # Raw frames. Other events go by the parent's turn.
        if kind is None:
            child.skills = copy.copy(self.skills)
            child.skills.loaded = {}
        return child
