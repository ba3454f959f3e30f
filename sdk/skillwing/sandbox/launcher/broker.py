"""The calls that are fine inside the sandbox but not outside, which a filter cannot tell apart.

The kernel holds each until we answer. A change to a file we make ourselves, on a descriptor that
we checked, because the command could alter its path after any check.
"""

import errno
import fcntl
import os
import re
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import pyseccomp as seccomp

FILE_CALLS = ("chmod", "fchmod", "fchmodat", "utimensat", "truncate")
PROCESS_CALLS = (
    *("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "prlimit64"),
    *("sched_setaffinity", "sched_setscheduler", "sched_setparam", "sched_setattr"),
)
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_AT_CWD, _AT_NOFOLLOW = -100, 0x100
_PUNCH_HOLE = 2
_NOW, _OMIT = 2**30 - 1, 2**30 - 2


def answer(listener: int, writable: Sequence[str], may_allocate: Callable[[int], bool]) -> None:
    with suppress(FileNotFoundError):  # The caller was killed or interrupted meanwhile.
        fcntl.ioctl(listener, _RECEIVE, notice := bytearray(80))
        id, pid, _, number, arch, _, *args = struct.unpack("QIIiIQ6q", notice)
        call, code, flags = seccomp.resolve_syscall(arch, number).decode(), 0, 0
        try:
            if call in FILE_CALLS:
                _change(pid, call, args, writable)
            elif call == "fallocate":  # It takes any amount of the disk in an instant.
                if not (args[1] & _PUNCH_HOLE or may_allocate(args[3])):
                    raise OSError(errno.EDQUOT, "over the quota")
                flags = _CONTINUE
            else:
                _require_inside(_int(args[0]))
                flags = _CONTINUE
        except OSError as error:
            code = -(error.errno or errno.EPERM)
        except ValueError, OverflowError, struct.error:
            code = -errno.EINVAL
        fcntl.ioctl(listener, _SEND, struct.pack("QqiI", id, 0, code, flags))


def _require_inside(target: int) -> None:
    """A negative target is a group, which has its first process's id. -1 is everything."""
    pid = abs(target)
    while pid > 1:
        try:
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
        except FileNotFoundError:
            raise OSError(errno.ESRCH, "no such process") from None
        if pid == os.getpid():
            return
    raise OSError(errno.EPERM, "outside the sandbox")


def _change(pid: int, call: str, args: list[int], writable: Sequence[str]) -> None:
    if call in ("chmod", "truncate"):
        args = [_AT_CWD, *args]
    elif call == "fchmod":
        args = [args[0], 0, args[1], 0]
    folder, name, value, flags = _int(args[0]), args[1], args[2], args[3]
    path = f"/proc/{pid}/" + ("cwd" if folder == _AT_CWD else f"fd/{folder}")
    if name:
        given = os.fsdecode(_memory(pid, name, 4096).partition(b"\0")[0])
        path = str(Path(path, re.sub(r"^/proc/self/", f"/proc/{pid}/", given)))
    as_link = call == "utimensat" and name and flags & _AT_NOFOLLOW
    file = os.open(path, os.O_PATH | (os.O_NOFOLLOW if as_link else 0))
    try:
        pinned = Path(f"/proc/self/fd/{file}")
        if not any(map(pinned.readlink().is_relative_to, writable)):
            raise OSError(errno.EPERM, "outside the sandbox")
        if call == "truncate":
            os.truncate(pinned, value)
        elif call == "utimensat":
            os.utime(pinned, ns=_times(pid, value, os.fstat(file)))
        else:
            pinned.chmod(value & 0o1777 | 0o700 * pinned.is_dir())  # We must be able to clean up.
    finally:
        os.close(file)


def _times(pid: int, address: int, old: os.stat_result) -> tuple[int, int]:
    given = struct.unpack("4q", _memory(pid, address, 32)) if address else (0, _NOW, 0, _NOW)

    def moment(seconds: int, nanos: int, unchanged: int) -> int:
        return {_NOW: time.time_ns(), _OMIT: unchanged}.get(nanos, seconds * 10**9 + nanos)

    return moment(given[0], given[1], old.st_atime_ns), moment(given[2], given[3], old.st_mtime_ns)


def _memory(pid: int, address: int, size: int) -> bytes:
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)


def _int(register: int) -> int:
    return (register + 2**31) % 2**32 - 2**31
