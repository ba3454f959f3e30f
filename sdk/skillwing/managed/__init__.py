"""Delegate work to Google's Managed Agents, which run it in a sandbox of Google's.

async with ManagedAgents() as client:
    remote = Toolkit(client)
    async with Agent(tools=[remote.run_antigravity_task]) as agent:
        print(await agent.ask("Have the sandbox count the primes below a billion."))
"""

from skillwing.managed.agents import BASE_AGENT, AgentPage, CustomAgent, remote_tools
from skillwing.managed.client import ManagedAgents
from skillwing.managed.directory import AgentDirectory
from skillwing.managed.errors import (
    AlreadyExists,
    ManagedError,
    MayHaveStarted,
    NotFound,
    TaskFailed,
    TaskLost,
)
from skillwing.managed.sandboxes import RemoteFile
from skillwing.managed.sources import MAX_FILE_BYTES, Source
from skillwing.managed.tasks import Handles, Task
from skillwing.managed.toolkit import Toolkit

__all__ = [
    "BASE_AGENT",
    "MAX_FILE_BYTES",
    "AgentDirectory",
    "AgentPage",
    "AlreadyExists",
    "CustomAgent",
    "Handles",
    "ManagedAgents",
    "ManagedError",
    "MayHaveStarted",
    "NotFound",
    "RemoteFile",
    "Source",
    "Task",
    "TaskFailed",
    "TaskLost",
    "Toolkit",
    "remote_tools",
]
