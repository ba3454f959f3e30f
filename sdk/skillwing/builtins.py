"""The capabilities that are our own tools, because the harness's versions are unsafe.

Its shell leaks the environment, its URL reader fetches loopback addresses, and the calls of its
named subagents reach neither hooks nor policies. `viewer` has our `view_file`.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from skillwing.capabilities import Capability, Subagent
from skillwing.errors import Refused, UsageError
from skillwing.events import (
    Event,
    ModelCalled,
    SubagentEnded,
    SubagentStarted,
    ToolEnded,
    ToolStarted,
)
from skillwing.sandbox import Sandbox
from skillwing.tools import Tool
from skillwing.turn import Turn

if TYPE_CHECKING:
    from skillwing.agent import Agent

OURS = frozenset(
    {Capability.SHELL, Capability.READ_URL, Capability.SUBAGENTS, Capability.VIEW_FILE}
)
GENERAL = "general"


# Methods, not closures, whose schemas would be worked out again for every turn.
@dataclass(frozen=True)
class _Shell:
    agent: Agent
    sandbox: Sandbox

    async def run_command(self, command: str) -> str:
        """Run a bash command in the workspace, in a sandbox with no network."""
        result = await self.sandbox.run(command)
        return str(replace(result, output=await self.agent._masked(result.output)))


@dataclass(frozen=True)
class _Reader:
    agent: Agent

    async def read_url(self, url: str) -> str:
        """Read a public web page as text."""
        from skillwing.web import read_page

        page = await read_page(url)
        text = await self.agent._masked(page.text)
        return f"{page.title}\n\n{text[:20_000]}"


@dataclass(frozen=True)
class _Subagents:
    parent: Agent
    kinds: dict[str, Subagent | None]

    async def invoke_subagent(self, task: str, name: str = GENERAL) -> str:
        if name not in self.kinds:
            raise UsageError(f"There is no subagent {name}. There are: {', '.join(self.kinds)}.")
        return await _delegate(self.parent, self.kinds[name], name, task)


def shell(agent: Agent, sandbox: Sandbox) -> Tool:
    return Tool(_Shell(agent, sandbox).run_command, runs_commands=True)


def reader(agent: Agent) -> Tool:
    return Tool(_Reader(agent).read_url)


def subagents(parent: Agent, named: Sequence[Subagent], general: bool) -> Tool:
    """The tool that runs a subagent. The general one has its parent's tools, but no subagents."""
    kinds: dict[str, Subagent | None] = {subagent.name: subagent for subagent in named}
    lines = [f"{subagent.name}: {subagent.description}" for subagent in named]
    if general:
        kinds[GENERAL] = None
        lines.append(f"{GENERAL}: has your tools")
    description = (
        "Give a self-contained task to a subagent, which sees nothing of this conversation, "
        "and get its answer. Calls made together run side by side. Subagents:\n" + "\n".join(lines)
    )
    return Tool(_Subagents(parent, kinds).invoke_subagent, description=description, concurrent=True)


async def _delegate(parent: Agent, kind: Subagent | None, name: str, task: str) -> str:
    id, turn = uuid.uuid4().hex[:8], parent._turn
    assert turn is not None

    async def forward(event: Event) -> None:
        if isinstance(event, ToolStarted | ToolEnded | ModelCalled):
            await turn.emit(event)

    child = parent._child(kind)
    await turn.emit(SubagentStarted(id, name, task))
    try:
        reply = await child._play(Turn(child, forward, parent=turn, subagent=id), (task,))
    finally:
        try:
            await child.reset()
        finally:
            await child.close()
            await turn.emit(SubagentEnded(id, name))
    if reply.reason != "done":
        raise Refused(f"The subagent was cut short. So far it said: {reply.text}")
    return reply.text
