"""One run of agy, with a HOME and an environment of our making."""

import asyncio
import json
import os
import re
import shutil
import signal
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from skillwing.capabilities import McpServer
from skillwing.errors import UsageError
from skillwing.models import Gemini
from skillwing.runtimes.agy.errors import AgyNotInstalled
from skillwing.skills import Skill
from skillwing.skills.catalogue import BUNDLED

# Commands that agy runs inherit its environment, so it gets no more than it needs.
_INHERITED = re.compile(r"PATH|LANG|TZ|SSL_CERT_(FILE|DIR)|(?i:(https?|no)_proxy)")
_KEYRING = ("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR")
_MAX_LINE = 32 * 2**20
_GRACE = 2


class Process(asyncio.SubprocessProtocol):
    """Not asyncio's own class, which waits for as long as any child keeps a pipe open."""

    transport: asyncio.SubprocessTransport

    def __init__(self, key: str) -> None:
        self.stdout = asyncio.StreamReader(_MAX_LINE)
        self.closed = asyncio.Event()
        self._key, self._stderr = key, b""

    @property
    def stderr(self) -> str:
        return self.masked(self._stderr).strip()

    def masked(self, output: bytes) -> str:
        text = output.decode(errors="replace")
        return text.replace(self._key, "***") if len(self._key) >= 8 else text

    def interrupt(self) -> None:
        """Let agy store the conversation, but not for long."""
        if self.transport.get_returncode() is None:
            self.kill(signal.SIGINT)
            asyncio.get_running_loop().call_later(_GRACE, self.transport.close)

    def kill(self, how: signal.Signals = signal.SIGKILL) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.transport.get_pid(), how)

    async def exit_code(self, patience: float) -> int | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self.closed.wait()
        return self.transport.get_returncode()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self.transport = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self.stdout.feed_data(data)
        else:
            self._stderr = (self._stderr + data)[-8000:]

    def process_exited(self) -> None:
        self.kill()  # The commands and MCP servers that it left behind.
        asyncio.get_running_loop().call_later(_GRACE, self.transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self.stdout.feed_eof()
        self.closed.set()


@asynccontextmanager
async def running(
    command: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: bytes = b""
) -> AsyncIterator[Process]:
    try:
        transport, process = await asyncio.get_running_loop().subprocess_exec(
            lambda: Process(env.get("GEMINI_API_KEY", "")),
            *command,
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
    except OSError as error:
        if str(error.filename) == str(cwd):
            raise UsageError(f"agy cannot work in {cwd}: {error.strerror}. Check it.") from error
        raise AgyNotInstalled(command[0], error.strerror or str(error)) from error
    tether = AsyncExitStack()
    try:
        # Ahead of the prompt, without which agy does nothing.
        await tether.enter_async_context(_dying_with_us(transport.get_pid()))
        pipe = transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(stdin)
        pipe.close()
        yield process
    except asyncio.CancelledError:
        process.interrupt()
        await process.exit_code(_GRACE)
        raise
    finally:
        if transport.get_returncode() is None:
            process.kill()
        try:
            await process.closed.wait()
        finally:
            transport.close()
            await tether.aclose()


@asynccontextmanager
async def _dying_with_us(group: int) -> AsyncIterator[None]:
    """A shell ends the group when our pipe to it closes, as it does even if we are killed."""
    watch = ("/bin/sh", "-c", 'read _; kill -s KILL -- "-$0"', str(group))
    shell = await asyncio.create_subprocess_exec(
        *watch, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env={}, start_new_session=True
    )
    try:
        yield
    finally:
        await shell.communicate(b"\n")


def furnish(
    home: Path, key: Gemini | None, servers: Sequence[McpServer] = (), skills: Sequence[Skill] = ()
) -> dict[str, str]:
    """Write agy's configuration, and return its environment. With no key, it uses the keyring."""
    own = home / ".gemini" / "antigravity-cli"
    # agy ignores GEMINI_API_KEY unless the provider is named.
    write_json(own / "settings.json", {"modelProvider": "gemini"} if key else {})
    listed = {server.name: _mcp(server) for server in servers}
    write_json(home / ".gemini" / "config" / "mcp_config.json", {"mcpServers": listed})
    _link(skills, own / "skills")
    env = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
    env |= {"HOME": str(home), "AGY_CLI_DISABLE_AUTO_UPDATE": "true"}
    if not key:
        return env | {name: os.environ[name] for name in _KEYRING if name in os.environ}
    service = {"GEMINI_API_KEY": key.api_key, "GOOGLE_GEMINI_BASE_URL": key.base_url}
    return env | {name: value for name, value in service.items() if value}


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(8).hex()}")
    draft.touch(0o600)
    draft.write_text(json.dumps(value))
    draft.replace(path)


def _mcp(server: McpServer) -> dict[str, object]:
    if bool(server.command) == bool(server.url):
        raise UsageError(f"Give the MCP server {server.name} either a command or a url.")
    if server.url:
        return {"serverUrl": server.url, "headers": dict(server.headers)}
    return {"command": server.command, "args": [*server.args], "env": dict(server.env)}


def _link(skills: Sequence[Skill], root: Path) -> None:
    if root.exists():
        shutil.rmtree(root)
    for number, skill in enumerate(skills):
        # The bundled skills are about our own tools, which agy does not have.
        if not skill.model_invocable or skill.path.is_relative_to(BUNDLED):
            continue
        folder = root / re.sub(r"[^\w-]", "-", skill.id)[:60]
        folder = folder.with_name(f"{folder.name}-{number}") if folder.exists() else folder
        folder.mkdir(parents=True)
        (folder / "SKILL.md").symlink_to(skill.path)
        if skill.path.name.lower() == "skill.md":  # Any other file's folder is not the skill's.
            for entry in skill.folder.glob("[!.]*"):
                if entry.name.lower() != "skill.md":
                    (folder / entry.name).symlink_to(entry)
