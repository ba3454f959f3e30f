"""What an agent can be given beyond its own tools. Each is off until asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from skillwing.tools import Tool


class Capability(StrEnum):
    """A built-in tool. The value is the name that the model, policies and events use."""

    LIST_FILES = "list_dir"
    VIEW_FILE = "view_file"
    FIND_FILES = "find_by_name"
    SEARCH_FILES = "grep_search"
    WRITE_FILE = "write_to_file"
    EDIT_FILE = "replace_file_content"
    SHELL = "run_command"
    SEARCH_WEB = "search_web"
    READ_URL = "read_url"
    GENERATE_IMAGE = "generate_image"
    SUBAGENTS = "invoke_subagent"


@dataclass(frozen=True, slots=True)
class Subagent:
    """A named helper with a conversation of its own, under its parent's policies and hooks."""

    name: str
    description: str
    instructions: str = ""
    tools: Sequence[Callable[..., Any] | Tool] = ()
    capabilities: Sequence[Capability] = ()


@dataclass(frozen=True, slots=True)
class McpServer:
    """A server started with `command`, or reached at `url`. Its tools are named `name/tool`."""

    name: str
    command: str | None = None
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
