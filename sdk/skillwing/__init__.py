"""Agents on Google's Antigravity harness that find and load skills as they go."""

from skillwing import errors
from skillwing.agent import Agent
from skillwing.blocking import BlockingAgent
from skillwing.capabilities import Capability, McpServer, Subagent
from skillwing.errors import Refused, SkillwingError
from skillwing.events import (
    Event,
    ModelCalled,
    Reply,
    SubagentEnded,
    SubagentStarted,
    TextDelta,
    ThoughtDelta,
    ToolCall,
    ToolEnded,
    ToolStarted,
    TurnEnded,
    TurnFailed,
    TurnStarted,
    Usage,
    WsMessage,
)
from skillwing.limits import Limits
from skillwing.media import MAX_MEDIA_BYTES, MEDIA_TYPES, Media
from skillwing.models import DEFAULT_IMAGE_MODEL, DEFAULT_MODEL, Gemini, LocalModel, Model, Vertex
from skillwing.policies import Policy, allow, ask, deny
from skillwing.runtimes import Runtime
from skillwing.runtimes.agy import Agy
from skillwing.runtimes.harness import Harness
from skillwing.skills import Skill, SkillLibrary, SkillSet
from skillwing.status import StatusLine
from skillwing.tools import Tool, ToolContext

__all__ = [
    "DEFAULT_IMAGE_MODEL",
    "DEFAULT_MODEL",
    "MAX_MEDIA_BYTES",
    "MEDIA_TYPES",
    "Agent",
    "Agy",
    "BlockingAgent",
    "Capability",
    "Event",
    "Gemini",
    "Harness",
    "Limits",
    "LocalModel",
    "McpServer",
    "Media",
    "Model",
    "ModelCalled",
    "Policy",
    "Refused",
    "Reply",
    "Runtime",
    "Skill",
    "SkillLibrary",
    "SkillSet",
    "SkillwingError",
    "StatusLine",
    "Subagent",
    "SubagentEnded",
    "SubagentStarted",
    "TextDelta",
    "ThoughtDelta",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolEnded",
    "ToolStarted",
    "TurnEnded",
    "TurnFailed",
    "TurnStarted",
    "Usage",
    "Vertex",
    "WsMessage",
    "allow",
    "ask",
    "deny",
    "errors",
]
