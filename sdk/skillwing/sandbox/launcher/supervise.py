"""Starts a command, holds it to its caps, and ends everything that it started.

The order is a line of JSON on stdin, and the end of stdin stops the command. Its output goes to
stdout, and how it ended to stderr, as JSON. An order to "measure" some folders runs no command.
"""

import ctypes
import json
import os
import resource
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from . import family, priority, usage
from .meter import Limit, Meter

if TYPE_CHECKING:
    import psutil

Order = dict[str, Any]
_SET_CHILD_SUBREAPER = 36
_CHECK_SECONDS = 0.1


def main() -> None:
    order: Order = json.loads(sys.stdin.buffer.readline())
    if "measure" in order:
        found = usage.quickly(order["measure"]) or usage.patiently(order["measure"])
        report: dict[str, object] = {"used": found.total}
    else:
        report = _run(order)
    sys.stdout.flush()
    sys.stderr.write(json.dumps(report))
    sys.stderr.flush()
    os._exit(0)  # Python's own shutdown would add some milliseconds to every command.


def _run(order: Order) -> dict[str, object]:
    if sys.platform == "linux":
        # Orphans become our children, so one that leaves its process group is still found.
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    meter = Meter(order)
    # For us too, because we change a file's length on the command's behalf.
    _set_limit(resource.RLIMIT_FSIZE, meter.largest_file(order["file_size"]))
    sys.dont_write_bytecode = True  # That limit could cut a file of ours short.
    ours, theirs = socket.socketpair()
    output, into = os.pipe()
    if not (child := os.fork()):
        _become(order, meter, into, theirs)
    os.close(into)
    theirs.close()
    try:
        said, listeners, _, _ = socket.recv_fds(ours, 4096, 1)
        if failed := said.strip(b"\0").decode():
            return {"failed": failed}
        return _watch(order, meter, child, output, listeners)
    finally:
        family.kill(child)


def _become(order: Order, meter: Meter, output: int, supervisor: socket.socket) -> NoReturn:
    try:
        os.setsid()
        os.chdir(order["cwd"])
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        _limit(order)
        if order["confined"]:
            from .confine import confine

            priority.lower()  # After that import, which on a busy machine would then take long.
            socket.send_fds(supervisor, [b"\0"], [confine(order, meter.writable, meter.full)])
        else:
            priority.lower()
        # Only now, because the command can have put a link here. With that in the way, or in a
        # full folder, it must still run, since only a command can clear either up.
        with suppress(FileExistsError, PermissionError):
            Path(order["env"]["TMPDIR"]).mkdir()
    except Exception as error:  # noqa: BLE001  It is raised in the process that gave the order.
        supervisor.send(str(error).encode()[:4096] or b"no reason given")
        os._exit(1)
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them; programs do not.
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvpe(order["argv"][0], order["argv"], order["env"])
    except OSError as error:
        os.write(2, os.fsencode(f"{order['argv'][0]}: {error.strerror}\n"))
        os._exit(127)


def _limit(order: Order) -> None:
    _set_limit(resource.RLIMIT_CORE, 0)
    if sys.platform == "linux":
        Path("/proc/self/oom_score_adj").write_text("1000")
        # A backstop between two counts. The kernel's limit is on all the user's threads.
        threads = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
        _set_limit(resource.RLIMIT_NPROC, threads + 8 * order["processes"])
        _set_limit(resource.RLIMIT_NICE, 0)  # With these two it could raise its priority again.
        _set_limit(resource.RLIMIT_RTPRIO, 0)


def _set_limit(kind: int, value: int) -> None:
    if not 0 <= resource.getrlimit(kind)[1] < value:
        resource.setrlimit(kind, (value, value))


def _watch(
    order: Order, meter: Meter, child: int, output: int, listeners: list[int]
) -> dict[str, object]:
    exits, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    sources, room = select.poll(), order["output"]
    for source in (0, exits, output, *listeners):
        sources.register(source, select.POLLIN)
    started = checked = time.monotonic()
    stopped = ""
    passed: Limit = ""

    def may_allocate(size: int) -> bool:
        nonlocal passed
        passed = meter.check(size)
        return not passed

    while not (stopped or passed) and (code := _exit_code(child)) is None:
        for ready, events in sources.poll(meter.seconds_to_next_check() * 1000):
            if ready in listeners and events & select.POLLIN:
                from .broker import answer

                answer(ready, meter.writable, may_allocate)
            elif ready in listeners or not (data := os.read(ready, 2**16)):
                sources.unregister(ready)
                stopped = "it was cancelled" if ready == 0 else stopped
            elif ready == output and (room := room - sys.stdout.buffer.write(data)) < 0:
                stopped = f"it printed over {order['output']:,} bytes"
        passed = passed or meter.check()
        if not passed and (now := time.monotonic()) - checked >= _CHECK_SECONDS:
            processes = family.members()
            stopped = stopped or _excess(order, now - started, processes)
            priority.lower_sessions(processes, child)
            checked = time.monotonic()
    family.kill(child)
    os.set_blocking(output, False)
    with suppress(BlockingIOError):
        sys.stdout.buffer.write(os.read(output, 2**20))
    if passed:
        stopped = "it ran out of disk space"
    return {
        "exit_code": -signal.SIGKILL if stopped else code,
        "stopped": stopped,
        "full_at_start": meter.at_start,
        "full": passed or meter.at_end(succeeded=not stopped and code == 0),
    }


def _exit_code(child: int) -> int | None:
    """Collect whatever has ended, orphans too."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == child:
            return os.waitstatus_to_exitcode(ended[1])
    return None


def _excess(order: Order, seconds: float, processes: list[psutil.Process]) -> str:
    import psutil

    if seconds > order["seconds"]:
        return f"it ran for over {order['seconds']:g} seconds"
    if len(processes) > order["processes"]:
        return f"it had over {order['processes']} processes"
    memory = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            memory += process.memory_info().rss
    if memory > order["memory"]:
        return f"it used over {order['memory'] >> 20} MiB of memory"
    return ""
