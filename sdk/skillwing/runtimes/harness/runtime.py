"""One harness process, shared by every agent that uses it."""

import asyncio
import re
import shutil
import uuid
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from weakref import WeakKeyDictionary, WeakValueDictionary

import platformdirs

from skillwing.errors import ConversationError, HarnessDied
from skillwing.runtimes import Spec
from skillwing.runtimes.harness import outgoing
from skillwing.runtimes.harness.conversation import HarnessConversation
from skillwing.runtimes.harness.process import HarnessProcess, find_binary

_shared: WeakKeyDictionary[asyncio.AbstractEventLoop, Harness] = WeakKeyDictionary()


class Harness:
    """Starts on demand, starts again if it dies, and stops when its last agent closes.

    Conversations are stored under `folder`, by default in the user's state directory.
    """

    calls_our_tools = True

    def __init__(self, folder: Path | str | None = None, *, binary: Path | None = None) -> None:
        self.folder = Path(folder or platformdirs.user_state_path("skillwing")).absolute()
        self._binary = binary
        self._storage = self.folder / "conversations"
        self._process: HarnessProcess | None = None
        self._changing = asyncio.Lock()
        # When agents come faster than the harness can serve them, they wait outside it. Inside,
        # each would take memory and slow the rest, so that ever more would pile up.
        self._opening = asyncio.Semaphore(3)
        self._holders = 0
        self._opened = WeakValueDictionary[str, HarnessConversation]()

    @classmethod
    def shared(cls) -> Harness:
        """The harness of the agents in this event loop that were given no runtime."""
        loop = asyncio.get_running_loop()
        if loop not in _shared:
            _shared[loop] = cls()
        return _shared[loop]

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self._process.alive else None

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        self._holders += 1
        try:
            await self._running()
            yield
        finally:
            self._holders -= 1
            if not self._holders and (process := self._process):
                self._process = None
                await process.stop()

    async def open(self, spec: Spec, conversation: str | None) -> HarnessConversation:
        if conversation and not await asyncio.to_thread(self._file(conversation).is_file):
            raise ConversationError(
                f"There is no conversation {conversation} in {self._storage}. Start a new one."
            )
        conversation = conversation or uuid.uuid4().hex
        # A harness would notice this too, but not if the other one is in another process.
        if (other := self._opened.get(conversation)) and other.usable:
            raise ConversationError(f"Another agent has {conversation} open. Close that one first.")
        config = outgoing.config(spec, conversation, self._storage / conversation)
        alone = any(server.command for server in spec.mcp_servers)
        # A slow MCP server must not keep others waiting.
        async with nullcontext() if spec.mcp_servers else self._opening:
            opened = await (self._open_alone if alone else self._open_shared)(spec, config)
        self._opened[conversation] = opened
        return opened

    async def forget(self, conversation: str) -> None:
        await asyncio.to_thread(self._delete, conversation)

    async def prune(self, keep: Collection[str], *, older_than: float) -> None:
        """Delete the conversations outside `keep` that last changed before a POSIX time."""

        def sweep() -> None:
            for file in list(self._storage.glob("*.db")):
                if file.stem not in keep and file.stat().st_mtime < older_than:
                    self._delete(file.stem)

        await asyncio.to_thread(sweep)

    async def _open_shared(self, spec: Spec, config: outgoing.Json) -> HarnessConversation:
        try:
            return await HarnessConversation.open(await self._running(), spec, config)
        except HarnessDied:
            # It can die unnoticed a moment before. Nothing was said yet, so trying again is safe.
            return await HarnessConversation.open(await self._running(), spec, config)

    async def _open_alone(self, spec: Spec, config: outgoing.Json) -> HarnessConversation:
        """In a process of its own, because a harness ends its MCP servers only by exiting."""
        process = await self._start()
        try:
            conversation = await HarnessConversation.open(process, spec, config)
        except BaseException:
            await process.stop()
            raise
        conversation.owns_process = True
        return conversation

    async def _start(self) -> HarnessProcess:
        binary = self._binary or await asyncio.to_thread(find_binary)
        return await HarnessProcess.start(binary, self._storage, self.folder / "home")

    async def _running(self) -> HarnessProcess:
        async with self._changing:
            if not self._process or not self._process.alive:
                if dead := self._process:
                    self._process = None
                    await dead.stop()
                self._process = await self._start()
            return self._process

    def _file(self, conversation: str) -> Path:
        if not re.fullmatch(r"[0-9a-f]{32}", conversation):
            raise ConversationError(
                f"{conversation!r} is not the id of a harness conversation. "
                "Pass an earlier agent's `conversation`, or leave it out."
            )
        return self._storage / f"{conversation}.db"

    def _delete(self, conversation: str) -> None:
        file = self._file(conversation)
        if (folder := self._storage / conversation).exists():
            shutil.rmtree(folder)
        for suffix in (".db-wal", ".db-shm", ".db"):
            file.with_suffix(suffix).unlink(missing_ok=True)
