"""One path policy for commands and for files, and running a command under it."""

import asyncio
import copy
import os
import stat
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from skillwing.errors import Refused, SkillwingError
from skillwing.sandbox import disk, folders, system
from skillwing.sandbox.apart import Mirror
from skillwing.sandbox.launch import launch
from skillwing.sandbox.masking import masked
from skillwing.sandbox.quota import DISK_IS_FULL, Quota

_SHOWN = 16_000
_MOST_NOTES = 20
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
    keep_free: int = disk.KEEP_FREE
    """On each disk that it writes."""


@dataclass(frozen=True, slots=True)
class Result:
    """`output` is stdout and stderr together. `stopped` names the cap that ended the command."""

    output: str
    exit_code: int
    stopped: str = ""
    notes: tuple[str, ...] = ()
    """What else its reader must know, such as that the disk is full."""

    def __str__(self) -> str:
        return "\n".join([self._output_and_ending(), *(f"[{note}]" for note in self.notes)])

    def _output_and_ending(self) -> str:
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
    Where `quota` is used up or the disk is nearly full, they can only read and delete.

    A `shared` workspace is also written by other people. There, a command that has the network or
    a secret gets a new home, and starts in a mirror of only the files and folders that it names.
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
        quota: Quota | None = None,
        shared: bool = False,
    ) -> None:
        self.workspace, self.scratch = workspace.resolve(), scratch.resolve()
        self._granted = [path.resolve() for path in writable]
        self.writable = [self.workspace, self.scratch, *self._granted]
        self.readable = [path.resolve() for path in readable]
        self.hidden = [path.resolve() for path in hidden]
        self.caps = caps or Caps()
        self.quota, self.shared = quota, shared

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
        order = {"argv": argv, "network": network, "confined": confined}
        if self.shared and (network or secrets):
            result = await self._run_apart(order, {**secrets, **env})
        else:
            result = await self._run(order, {**secrets, **env}, self.workspace)
        if not secrets:
            return result
        output = await asyncio.to_thread(masked, result.output, list(secrets.values()))
        return replace(result, output=output)

    @asynccontextmanager
    async def with_new_home(self) -> AsyncIterator[Sandbox]:
        """A copy of this sandbox whose HOME and TMPDIR are empty, and are deleted afterwards."""
        async with temporary_folder(self.scratch) as home:
            other = copy.copy(self)
            other.scratch = home
            other.writable = [*self.writable, home]
            yield other

    async def _run_apart(self, order: dict[str, Any], env: Mapping[str, str]) -> Result:
        # Even the person's own home is out of reach, since their other commands, which do start
        # in the workspace, can have been made to write there.
        async with self.with_new_home() as other, temporary_folder(self.scratch) as start:
            other.writable = [self.workspace, other.scratch, start, *self._granted]
            mirror = Mirror(self.workspace, start)
            try:
                await asyncio.to_thread(mirror.fill, order["argv"][1:])
            except OSError as error:
                raise SandboxError(
                    f"{error.filename} cannot be reached: {error.strerror}. "
                    "Write its path from $WORKSPACE."
                ) from error
            try:
                result = await other._run(order, env, start)
            finally:  # A command that is stopped keeps what it has made, as any other does.
                try:
                    notes = await asyncio.to_thread(mirror.write_back)
                except OSError as error:
                    notes = [f"Not all its files were kept: {error.strerror}. Write in $WORKSPACE."]
        output = result.output.replace(str(start), str(self.workspace))
        return replace(result, output=output, notes=(*result.notes, *notes[:_MOST_NOTES]))

    async def _run(self, order: dict[str, Any], env: Mapping[str, str], start: Path) -> Result:
        order = order | await asyncio.to_thread(self._order) | {"cwd": str(start)}
        order["env"] |= env
        output, report = await launch(order)
        if "failed" in report:
            raise SandboxError(
                f"The sandbox cannot start: {report['failed']}. "
                "It needs Linux 5.13 or later with Landlock, and libseccomp."
            )
        text = output.decode(errors="replace")
        return Result(text, report["exit_code"], report["stopped"], self._disk_notes(report))

    def _disk_notes(self, report: dict[str, Any]) -> tuple[str, ...]:
        notes = []
        if report["full_at_start"]:
            notes.append("For lack of disk space, it could only read and delete.")
        if report["full"] == "quota" and self.quota:
            notes.append(self.quota.when_full)
        elif report["full"]:
            notes.append(DISK_IS_FULL)
        elif report["full_at_start"]:
            notes.append("There is room again for the next command.")
        return tuple(notes)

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
        env = system.environment(self.scratch, readable) | {"WORKSPACE": str(self.workspace)}
        if self.shared:
            env |= system.IN_A_SHARED_WORKSPACE
        return {
            "read": list(map(str, readable)),
            "write": list(map(str, parts(self.writable))),
            "devices": system.DEVICES,
            "env": env,
            "quota": self.quota.size if self.quota else 0,
            "counted": list(map(str, self.quota.folders)) if self.quota else [],
            **asdict(self.caps),
        }


@asynccontextmanager
async def temporary_folder(parent: Path) -> AsyncIterator[Path]:
    """A new folder in `parent`, which is deleted afterwards whatever a command has put in it."""

    def make() -> Path:
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="once-", dir=parent.resolve()))

    def remove() -> None:
        if folder.is_dir(follow_symlinks=False):  # A command that writes `parent` can replace it.
            folders.remove(folder)

    folder = await asyncio.to_thread(make)
    try:
        yield folder
    finally:
        await asyncio.to_thread(remove)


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
            # A small temporary folder is no reason to run commands unconfined.
            sandbox = Sandbox(folder / "inside", folder / "scratch", caps=Caps(keep_free=0))
            result = await sandbox.run(f"{tries}touch mine && chmod +x mine")
        except SandboxError as error:
            return str(error)
    if result.output or result.exit_code:
        seen = ", ".join(result.output.splitlines()) or f"exit code {result.exit_code}"
        return f"The sandbox does not hold here ({seen}). Use a host with Linux 5.13 or later."
    return None


def _open(path: Path, flags: int) -> int:
    try:
        file = folders.open_path(path, flags)
    except OSError as error:
        raise Refused(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    if not stat.S_ISREG(os.fstat(file).st_mode):
        os.close(file)
        raise Refused(f"{path} is not a regular file. Pack a folder into an archive first.")
    return file
