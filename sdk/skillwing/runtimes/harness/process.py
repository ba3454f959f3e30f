"""Starting, watching and ending the harness binary."""

import asyncio
import importlib.util
import os
import re
import signal
import struct
from collections import deque
from contextlib import suppress
from pathlib import Path

from skillwing.errors import HarnessDied, HarnessNotFound

# No credential is passed down: whatever the harness starts inherits its environment.
_INHERITED = re.compile(
    r"PATH|LANG|TZ|SSL_CERT_(FILE|DIR)|GOOGLE_APPLICATION_CREDENTIALS|(?i:(https?|no)_proxy)"
)
# Errors end up before people, and a line that quotes a tool call may be another conversation's.
_CHATTER = re.compile(r"(^|google\.Init: )[IW]\d{4} |arguments_json")
_START_SECONDS = 30


def find_binary() -> Path:
    """The harness in google-antigravity, whose import alone would cost a second and 60 MB."""
    if chosen := os.getenv("ANTIGRAVITY_HARNESS_PATH"):
        return Path(chosen)
    spec = importlib.util.find_spec("google.antigravity")
    if not spec or not spec.origin:
        raise HarnessNotFound(Path("google/antigravity"), "google-antigravity is not installed")
    return Path(spec.origin).parent / "bin" / "localharness"


class HarnessProcess:
    """A running harness. It exits when its stdin closes, so it cannot outlive this process."""

    url: str
    key: str

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        self._stderr: deque[str] = deque(maxlen=8)
        self._draining = asyncio.create_task(self._drain())

    @classmethod
    async def start(cls, binary: Path, storage: Path, home: Path) -> HarnessProcess:
        env = await asyncio.to_thread(_prepare, storage, home)
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                Path.cwd() / binary,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=env,
                cwd=home,
                start_new_session=True,
            )
        except OSError as error:
            raise HarnessNotFound(binary, error.strerror or str(error)) from error
        self = cls(process)
        try:
            async with asyncio.timeout(_START_SECONDS):
                await self._handshake(storage)
        except BaseException as error:
            await self.stop()
            if isinstance(error, asyncio.IncompleteReadError):
                raise HarnessDied(process.returncode or 0, self.stderr) from error
            if isinstance(error, TimeoutError | ValueError):
                raise HarnessNotFound(binary, "it does not answer as a harness does") from error
            raise
        return self

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    @property
    def stderr(self) -> str:
        return "\n".join(self._stderr)

    @property
    def complaint(self) -> str:
        """Why the harness last dropped a conversation."""
        reasons = [line for line in self._stderr if "Agent run failed" in line]
        return "\n".join((reasons or [*self._stderr])[-1:])

    async def death(self) -> HarnessDied | None:
        """After a socket was lost: the error to raise if the whole process went with it."""
        await asyncio.wait([self._draining], timeout=0.3)
        code = self._process.returncode
        return None if code is None else HarnessDied(code, self.stderr)

    async def stop(self) -> None:
        assert self._process.stdin is not None
        try:
            self._process.stdin.close()
            await asyncio.wait([self._draining], timeout=2)
        finally:
            # The whole group, because an MCP server can outlive the harness that started it.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._draining.cancel()
            await asyncio.wait([self._draining])
            await self._process.wait()

    async def _handshake(self, storage: Path) -> None:
        """Exchange two tiny protobuf messages, which do not justify importing protobuf."""
        assert self._process.stdin is not None and self._process.stdout is not None
        path = bytes(storage)
        request = b"\x0a" + _varint(len(path)) + path
        self._process.stdin.write(struct.pack("<I", len(request)) + request)
        (size,) = struct.unpack("<I", await self._process.stdout.readexactly(4))
        answer = await self._process.stdout.readexactly(size)
        if not (fields := re.match(rb"(?s)\x08([\x80-\xff]*.)\x12(.)(.*)", answer)):
            raise ValueError("not an OutputConfig")
        port = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(fields[1]))
        self.url, self.key = f"ws://127.0.0.1:{port}/", fields[3][: fields[2][0]].decode()

    async def _drain(self) -> None:
        assert self._process.stderr is not None
        while chunk := await self._process.stderr.read(2**16):
            lines = chunk.decode(errors="replace").splitlines()
            self._stderr.extend(line[:400] for line in lines if line and not _CHATTER.search(line))
        await self._process.wait()


def _varint(number: int) -> bytes:
    return (
        bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
    )


def _prepare(storage: Path, home: Path) -> dict[str, str]:
    storage.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for folder in (storage, home, home / "tmp"):
        folder.mkdir(mode=0o700, exist_ok=True)
    env = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
    # With a HOME of its own, the harness would not find gcloud's sign-in for Vertex AI.
    sign_in = Path("~/.config/gcloud/application_default_credentials.json").expanduser()
    if os.access(sign_in, os.R_OK):
        env.setdefault("GOOGLE_APPLICATION_CREDENTIALS", str(sign_in))
    return env | {"HOME": str(home), "TMPDIR": str(home / "tmp")}
