"""What a chat shows while a turn runs, as a pure function of the turn's events."""

from dataclasses import dataclass, replace
from typing import assert_never

from skillwing import (
    Event,
    ModelCalled,
    SubagentEnded,
    SubagentStarted,
    TextDelta,
    ThoughtDelta,
    ToolCall,
    ToolEnded,
    ToolStarted,
    TurnEnded,
    TurnStarted,
)

THINKING = "💭 Thinking"


@dataclass(frozen=True, slots=True)
class View:
    started: float
    """On the monotonic clock."""
    answer: str = ""
    activity: str | None = THINKING
    tools: tuple[ToolCall, ...] = ()
    subagents: tuple[SubagentStarted, ...] = ()
    delay: str = ""
    """Why the turn cannot go on just now."""

    @property
    def status(self) -> str | None:
        """One line, or None while the answer itself is arriving."""
        if self.delay:
            return f"⏳ {self.delay}"
        if not self.tools:
            return self.activity
        call = self.tools[-1]
        names = {subagent.id: subagent.name for subagent in self.subagents}
        if call.subagent:
            return f"🤖 {names[call.subagent]}: {call.name}"
        return f"🤖 {', '.join(names.values())}" if names else f"🔧 {call.name}"


def advance(view: View, event: Event) -> View:
    match event:
        case TextDelta(text):
            return replace(view, answer=view.answer + text, activity=None)
        case TurnStarted() | ThoughtDelta():
            return replace(view, activity=THINKING)
        case ToolStarted(call):
            return replace(view, tools=(*view.tools, call))
        case ToolEnded(call):
            running = tuple(tool for tool in view.tools if tool.id != call.id)
            return replace(view, tools=running, activity=THINKING)
        case SubagentStarted():
            return replace(view, subagents=(*view.subagents, event))
        case SubagentEnded(id):
            return replace(
                view,
                subagents=tuple(subagent for subagent in view.subagents if subagent.id != id),
                tools=tuple(tool for tool in view.tools if tool.subagent != id),
            )
        case ModelCalled() | TurnEnded():
            return view
        case _:
            assert_never(event)
