"""What happens during a turn, as a typed union."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from skillwing.media import Media

Reason = Literal["done", "stopped", "limit"]
"""Why a turn ended. "limit" is the cap on model calls; the next prompt can carry on."""


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts. `input` includes `cached`, and `output` includes thinking."""

    input: int = 0
    output: int = 0
    cached: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input + other.input, self.output + other.output, self.cached + other.cached
        )

    def __sub__(self, other: Usage) -> Usage:
        return self + Usage(-other.input, -other.output, -other.cached)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """An MCP tool is named `server/tool`. `subagent` is the id of the subagent calling, if any."""

    id: str
    name: str
    arguments: Mapping[str, Any]
    subagent: str | None = None


@dataclass(frozen=True)
class Reply[T]:
    """A finished turn. `output` is the validated result when a type was asked for."""

    text: str
    output: T
    usage: Usage
    reason: Reason

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class TurnStarted:
    prompt: tuple[str | Media, ...]


@dataclass(frozen=True, slots=True)
class TextDelta:
    text: str


@dataclass(frozen=True, slots=True)
class ThoughtDelta:
    text: str


@dataclass(frozen=True, slots=True)
class ToolStarted:
    call: ToolCall


@dataclass(frozen=True, slots=True)
class ToolEnded:
    """A call that was refused ends without having started."""

    call: ToolCall
    output: str
    outcome: Literal["ok", "error", "refused"] = "ok"
    media: Media | None = None
    """What the model is shown beside the output."""


@dataclass(frozen=True, slots=True)
class SubagentStarted:
    id: str
    name: str
    task: str


@dataclass(frozen=True, slots=True)
class SubagentEnded:
    id: str
    name: str


@dataclass(frozen=True, slots=True)
class ModelCalled:
    """One call of the model is over, the agent's own or a subagent's, and used these tokens."""

    usage: Usage


@dataclass(frozen=True, slots=True)
class TurnEnded:
    reply: Reply[Any]

    @property
    def reason(self) -> Reason:
        return self.reply.reason


Event = (
    TurnStarted
    | TextDelta
    | ThoughtDelta
    | ToolStarted
    | ToolEnded
    | SubagentStarted
    | SubagentEnded
    | ModelCalled
    | TurnEnded
)


@dataclass(frozen=True, slots=True)
class TurnFailed:
    """For hooks only: the turn ended in an error or was cancelled."""

    error: BaseException


@dataclass(frozen=True, slots=True)
class WsMessage:
    """For hooks only: a raw frame to or from the harness, with credentials masked."""

    direction: Literal["sent", "received"]
    data: str
