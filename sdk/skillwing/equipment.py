"""An agent's tools, capabilities and workspace, and the `Spec` that they add up to."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from skillwing import builtins
from skillwing.capabilities import Capability, McpServer, Subagent
from skillwing.errors import UsageError
from skillwing.files import PATH_ARGUMENTS
from skillwing.output import Output
from skillwing.runtimes import Runtime, Spec
from skillwing.sandbox import Sandbox
from skillwing.tools import Tool, dispatcher
from skillwing.viewer import Viewer

if TYPE_CHECKING:
    from skillwing.agent import Agent

_NEED_A_WORKSPACE = {*PATH_ARGUMENTS, Capability.SHELL} - {Capability.GENERATE_IMAGE}


class Equipment:
    def __init__(
        self,
        tools: Iterable[Callable[..., Any] | Tool],
        capabilities: Iterable[Capability | Subagent | McpServer],
        workspace: Path | str | Sandbox | None,
    ) -> None:
        given = list(capabilities)
        self._tools = [tool if isinstance(tool, Tool) else Tool(tool) for tool in tools]
        self._subagents = [c for c in given if isinstance(c, Subagent)]
        self._servers = tuple(c for c in given if isinstance(c, McpServer))
        self._capabilities = {_capability(c) for c in given if isinstance(c, str)}
        self.sandbox = _sandbox(workspace) if isinstance(workspace, str | Path) else workspace
        if not self.sandbox and (needy := sorted(self._capabilities & _NEED_A_WORKSPACE)):
            raise UsageError(f"{', '.join(needy)} needs a folder to work in. Pass workspace=...")

    def for_subagent(self, kind: Subagent | None) -> Equipment:
        tools = kind.tools if kind else self._tools
        mine: list[Capability | McpServer] = [*self._capabilities, *self._servers]
        capabilities = kind.capabilities if kind else mine
        kept = [c for c in capabilities if c != Capability.SUBAGENTS]
        return Equipment(tools, kept, self.sandbox)

    async def prepare(
        self, agent: Agent, runtime: Runtime, output: Output | None
    ) -> tuple[Spec, dict[str, Tool]]:
        """How the next turn's conversation must be set up, and the tools that are ours to run."""
        tools, native = list(self._tools), set(self._capabilities)
        sections = [agent.instructions]
        if runtime.calls_our_tools:
            native -= builtins.OURS
            tools += self._builtins(agent)
            if agent.skills.library is not None:
                tools += [Tool(agent.skills.find_skills), Tool(agent.skills.load_skill)]
                sections.append(await agent.skills.instructions())
            if output:
                sections.append(output.instructions)
        elif self._subagents:
            tools.append(builtins.subagents(agent, self._subagents, general=False))
        if self.sandbox:
            sections.append(f"Your workspace is {self.sandbox.workspace}")
        names = Counter([*(tool.name for tool in tools), *native])
        if twice := [name for name, count in names.items() if count > 1]:
            raise UsageError(f"Two tools are named {twice[0]}. Rename one with Tool(name=...).")
        schemas = [tool.schema for tool in tools]
        if deferred := [schema for schema in schemas if schema.deferred]:
            schemas.append(dispatcher(deferred))
        deciders = [hook.name for hook in (agent.before_tool, agent.after_tool) if hook.functions]
        if agent.secrets:
            deciders.append("secrets")
        spec = Spec(
            model=agent.model,
            instructions="\n\n".join(filter(None, sections)),
            workspace=self.sandbox.workspace if self.sandbox else None,
            tools=tuple(schemas),
            builtins=frozenset(native),
            mcp_servers=self._servers,
            output_schema=output.schema if output else None,
            retries=agent.limits.retries,
            rules=() if runtime.calls_our_tools else (*map(str, agent.policies), *deciders),
            skills=() if runtime.calls_our_tools else await asyncio.to_thread(tuple, agent.skills),
            observe=agent.emit,
        )
        return spec, {tool.name: tool for tool in tools}

    def _builtins(self, agent: Agent) -> list[Tool]:
        tools, general = [], Capability.SUBAGENTS in self._capabilities
        if self.sandbox and Capability.SHELL in self._capabilities:
            tools.append(builtins.shell(agent, self.sandbox))
        if Capability.VIEW_FILE in self._capabilities or agent.skills.library is not None:
            tools.append(Viewer(agent._masker))
        if Capability.READ_URL in self._capabilities:
            tools.append(builtins.reader(agent))
        if general or self._subagents:
            tools.append(builtins.subagents(agent, self._subagents, general))
        return tools


def _capability(name: str) -> Capability:
    try:
        return Capability(name)
    except ValueError as error:
        raise UsageError(f"{name!r} is no capability. Use: {', '.join(Capability)}.") from error


def _sandbox(workspace: Path | str) -> Sandbox:
    folder = Path(workspace).expanduser().resolve()
    name = hashlib.sha256(bytes(folder)).hexdigest()[:16]
    return Sandbox(folder, platformdirs.user_cache_path("skillwing") / "scratch" / name)
