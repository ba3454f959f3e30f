"""The client: tasks, sandboxes and custom agents on one connection."""

import asyncio
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from skillwing.managed.agents import Agents
from skillwing.managed.connection import Connection
from skillwing.managed.directory import AgentDirectory
from skillwing.managed.sandboxes import Sandboxes
from skillwing.managed.tasks import Tasks

log = logging.getLogger(__name__)


class ManagedAgents:
    """Connects on first use. Close it, or use `async with`.

    Args:
        api_key: By default GEMINI_API_KEY.
        base_url: By default GOOGLE_GEMINI_BASE_URL, or else Google.
        pauses: Seconds between tries to read a task or its files. After the last, it gives up.
    """

    def __init__(
        self,
        api_key: str | None = None,
        base_url: str | None = None,
        *,
        pauses: Sequence[float] = (0.2, 1, 2, 4, 8, 15),
    ) -> None:
        key = os.getenv("GEMINI_API_KEY", "") if api_key is None else api_key
        self._connection = Connection(key.strip(), base_url or os.getenv("GOOGLE_GEMINI_BASE_URL"))
        self.tasks = Tasks(self._connection, pauses or (0,))
        self.sandboxes = Sandboxes(self._connection, pauses)
        self.agents = Agents(self._connection)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def register(self, folder: Path | str) -> AgentDirectory:
        """Create or update the custom agent that a folder describes."""
        directory = await asyncio.to_thread(AgentDirectory.read, folder)
        for problem in directory.left_out:
            log.warning("Left out of agent %s: %s", directory.agent.id, problem)
        await self.agents.save(directory.agent, sources=directory.sources)
        return directory

    async def close(self) -> None:
        await self._connection.close()
