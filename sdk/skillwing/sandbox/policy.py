"""One path policy for commands and for files, and running a command under it."""

import asyncio
import json
import os
import stat
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

from skillwing.errors import Refused, SkillwingError
from skillwing.sandbox import folders, system
from skillwing.sandbox.masking import masked

_LAUNCHER = Path(__file__).with_name("launcher")
_SHOWN = 16_000
_MAX_COMMAND_BYTES = 120_000  # Linux takes 128 KiB in one argument.


class SandboxError(SkillwingError):
    """The command did not start."""


@dataclass(frozen=True, slots=True)
class Caps:
    """For a command and all that it starts. Sizes are in bytes."""

    seconds: float = 300
    memory: int = 2**30
    processes: int = 128
    output: int = 2**22
    file_size: int = 2**30


@dataclass(frozen=True, slots=True)
class Result:
    """`output` is stdout and stderr together. `stopped` names the cap that ended the command."""

    output: str
    exit_code: int
    stopped: str = ""

    def __str__(self) -> str:
        text, half = self.output.rstrip(), _SHOWN // 2
        if len(text) > _SHOWN:
            text = f"{text[:half]}\n[{len(text) - _SHOWN:,} characters left out]\n{text[-half:]}"
        if self.stopped:
            return f"{text}\n[Stopped: {self.stopped}]".lstrip()
        return (
            f"{text}\n[Exit code {self.exit_code}]".lstrip() if self.exit_code or not text else text
        )


class Sandbox:
    """Commands write `workspace`, `writable` and `scratch`, which is their HOME and TMPDIR.

    They read those, `readable` and system files, except for `hidden` paths inside any of them.
    """

    def __init__(
        self,
        workspace: Path,
        scratch: Path,
        *,
        readable: Iterable[Path] = (),
        writable: Iterable[Path] = (),
        hidden: Iterable[Path] = (),
        caps: Caps | None = None,
    ) -> None:
        self.workspace, self.scratch = workspace.resolve(), scratch.resolve()
        self.writable = [self.workspace, self.scratch, *(path.resolve() for path in writable)]
        self.readable = [path.resolve() for path in readable]
        self.hidden = [path.resolve() for path in hidden]
        self.caps = caps or Caps()

    def can_write(self, path: Path) -> bool:
        return self._within(path.resolve(), self.writable)

    def can_read(self, path: Path) -> bool:
        return self._within(path.resolve(), [*self.writable, *self.readable])

    def open(self, path: Path | str) -> BinaryIO:
        """A regular file that the policy allows, whatever links a command swaps. Blocks."""
        if not self.can_read(found := (self.workspace / path).resolve()):
            raise Refused(f"{path} is outside the workspace and the loaded skills.")
        return os.fdopen(_open(found, os.O_RDONLY), "rb")

    def create(self, path: Path | str) -> BinaryIO:
        """As `open`, to write. Missing folders are made."""
        if not self.can_write(found := (self.workspace / path).resolve()):
            raise Refused(f"{path} is outside the workspace.")
        return os.fdopen(_open(found, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), "wb")

    async def run(
        self,
        command: str | Sequence[str],
        *,
        network: bool = False,
        secrets: Mapping[str, str] = {},
        env: Mapping[str, str] = {},
        confined: bool = True,
    ) -> Result:
        """Run a bash command, or a program with arguments. Cancelling ends all that it started.

        `secrets` are variables whose values are masked in the output. Without `confined`, only
        the caps apply: that is for a command that a person approved where `probe` fails.
        """
        argv = ["bash", "-c", command] if isinstance(command, str) else list(command)
        if any("\0" in word or len(os.fsencode(word)) > _MAX_COMMAND_BYTES for word in argv):
            raise SandboxError("A command takes no NUL and at most 120 KB. Write a file in parts.")
        order = await asyncio.to_thread(self._order)
        order["env"] |= {**secrets, **env}
        order |= {"argv": argv, "network": network, "confined": confined, **asdict(self.caps)}
        output, report = await _launch(json.dumps(order).encode())
        try:
            ending = json.loads(report)
        except ValueError:
            ending = {"failed": report.decode(errors="replace").strip().rpartition("\n")[2]}
        if "failed" in ending:
            raise SandboxError(
                f"The sandbox cannot start: {ending['failed'] or 'it was killed'}. "
                "It needs Linux 5.13 or later with Landlock, and libseccomp."
            )
        return Result(masked(output.decode(errors="replace"), secrets.values()), **ending)

    def _within(self, path: Path, roots: Sequence[Path]) -> bool:
        hiding = [hidden for hidden in self.hidden if path.is_relative_to(hidden)]
        return any(
            path.is_relative_to(root) and not any(h.is_relative_to(root) for h in hiding)
            for root in roots
        )

    def _order(self) -> dict[str, Any]:
        self.workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)

        def parts(roots: Iterable[Path]) -> list[Path]:
            return [p for root in roots for p in system.without(root, self.hidden) if p.exists()]

        readable = parts([*system.folders(), *self.readable])
        return {
            "cwd": str(self.workspace),
            "read": list(map(str, readable)),
            "write": list(map(str, parts(self.writable))),
            "devices": system.DEVICES,
            "env": system.environment(self.scratch, readable),
        }


async def probe() -> str | None:
    """Try to get out of a sandbox. None if it holds, and otherwise the reason."""
    with tempfile.TemporaryDirectory(prefix="skillwing-probe-") as name:
        folder = Path(name)
        await asyncio.to_thread((folder / "outside").touch)
        escapes = {
            "read another file": "cat ../outside",
            "write another file": "echo >> ../outside",
            "change another file's mode": "chmod 600 ../outside",
            "signal the bot": f"kill -0 {os.getpid()}",
            "open a socket": "echo > /dev/udp/127.0.0.1/9",
        }
        tries = "".join(f'({how}) 2>/dev/null && echo "{what}"\n' for what, how in escapes.items())
        try:
            sandbox = Sandbox(folder / "inside", folder / "scratch")
            result = await sandbox.run(f"{tries}touch mine && chmod +x mine")
        except SandboxError as error:
            return str(error)
    if result.output or result.exit_code:
        seen = ", ".join(result.output.splitlines()) or f"exit code {result.exit_code}"
        return f"The sandbox does not hold here ({seen}). Use a host with Linux 5.13 or later."
    return None


async def _launch(order: bytes) -> tuple[bytes, bytes]:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-E", "-s", _LAUNCHER),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env={"PATH": f"{os.defpath}:/sbin"},
        start_new_session=True,
    )
    assert process.stdin and process.stdout and process.stderr
    process.stdin.write(order + b"\n")
    ending = asyncio.gather(process.stdout.read(), process.stderr.read(), process.wait())
    try:
        output, report, _ = await asyncio.shield(ending)
    finally:
        process.stdin.close()  # Its cue to end the command, which it also gets if we are killed.
        await ending
    return output, report


def _open(path: Path, flags: int) -> int:
    try:
        file = folders.open_path(path, flags)
    except OSError as error:
        raise Refused(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    if not stat.S_ISREG(os.fstat(file).st_mode):
        os.close(file)
        raise Refused(f"{path} is not a regular file. Pack a folder into an archive first.")
    return file
