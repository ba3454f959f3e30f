"""What runs a conversation. A runtime implements `Runtime` and `Conversation`."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from skillwing.capabilities import Capability, McpServer
from skillwing.events import Event, ToolCall, ToolEnded, WsMessage
from skillwing.media import Media
from skillwing.models import Model
from skillwing.skills import Skill
from skillwing.tools import ToolSchema


@dataclass(frozen=True, slots=True)
class Spec:
    """How a conversation is set up. When it changes, the agent reopens the conversation."""

    model: Model
    instructions: str
    workspace: Path | None
    tools: tuple[ToolSchema, ...]
    builtins: frozenset[Capability]
    mcp_servers: tuple[McpServer, ...]
    output_schema: str | None
    retries: int
    rules: tuple[str, ...]
    """The names of the policies and deciding hooks that must see each call before it runs."""
    skills: tuple[Skill, ...]
    """Filled only for a runtime that does not call our tools, and so loads skills by itself."""
    observe: Callable[[WsMessage], Awaitable[None]] = field(compare=False)


class Host(Protocol):
    """The running turn, as a runtime sees it."""

    def tick(self) -> None:
        """Show a sign of life that is no event."""

    async def emit(self, event: Event) -> None: ...

    async def run_tool(self, call: ToolCall) -> ToolEnded:
        """Check and run one of the agent's own tools."""

    async def permit(self, call: ToolCall) -> ToolCall:
        """Check a call that the runtime runs itself. Returns it as it must run, or raises Refused.

        The runtime emits `ToolEnded` when it is over.
        """


class Conversation(Protocol):
    @property
    def id(self) -> str | None:
        """None until the runtime has chosen one."""

    @property
    def usable(self) -> bool:
        """False once it is known to be lost, so that it is reopened before the next turn."""

    async def turn(self, prompt: Sequence[str | Media], host: Host) -> None:
        """Run one turn to its end, or raise. After an error or cancellation, only `close` works."""

    async def steer(self, text: str) -> bool:
        """Add to the running turn. False if that is not possible, or the turn is over."""

    async def halt(self) -> None:
        """Make the running turn return soon."""

    async def close(self) -> None: ...


class Runtime(Protocol):
    calls_our_tools: bool

    def hold(self) -> AbstractAsyncContextManager[object]:
        """Keep what is costly to start alive between conversations."""

    async def open(self, spec: Spec, conversation: str | None) -> Conversation:
        """Resume a conversation, or start one. Refuses by name what it cannot honour."""

    async def forget(self, conversation: str) -> None:
        """Delete what is stored of a conversation that is not open."""
