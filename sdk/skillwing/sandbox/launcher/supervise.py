"""Starts a command, holds it to its caps, and ends everything that it started.

The order is a line of JSON on stdin, and the end of stdin stops the command. Its output goes to
stdout, and how it ended to stderr, as JSON.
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
from typing import Any, NoReturn

Order = dict[str, Any]
_SET_CHILD_SUBREAPER = 36
_CHECK_SECONDS = 0.1
_DISK_RESERVE = 2**28


def main() -> None:
    order: Order = json.loads(sys.stdin.buffer.readline())
    if sys.platform == "linux":
        # Orphans become our children, so one that leaves its process group is still found.
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    ours, theirs = socket.socketpair()
    output, into = os.pipe()
    if not (child := os.fork()):
        _become(order, into, theirs)
    os.close(into)
    theirs.close()
    try:
        said, listeners, _, _ = socket.recv_fds(ours, 4096, 1)
        failed = said.strip(b"\0").decode()
        ending = {"failed": failed} if failed else _watch(order, child, output, listeners)
    finally:
        _kill_all(child)
    sys.stdout.flush()
    sys.stderr.write(json.dumps(ending))


def _become(order: Order, output: int, supervisor: socket.socket) -> NoReturn:
    try:
        os.setsid()
        os.chdir(order["cwd"])
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        _limit(order)
        if order["confined"]:
            from .confine import confine

            socket.send_fds(supervisor, [b"\0"], [confine(order)])
        # Only now, because the command can have put a link here.
        Path(order["env"]["TMPDIR"]).mkdir(exist_ok=True)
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
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: order["file_size"]}
    if sys.platform == "linux":
        Path("/proc/self/oom_score_adj").write_text("1000")
        # A backstop between two counts. The kernel's limit is on all the user's threads.
        threads = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
        limits[resource.RLIMIT_NPROC] = threads + 8 * order["processes"]
    for kind, value in limits.items():
        if not 0 <= resource.getrlimit(kind)[1] < value:
            resource.setrlimit(kind, (value, value))


def _watch(order: Order, child: int, output: int, listeners: list[int]) -> dict[str, object]:
    exits, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake)
    sources, room, free = select.poll(), order["output"], _free(order)
    for source in (0, exits, output, *listeners):
        sources.register(source, select.POLLIN)
    started = checked = time.monotonic()
    stopped = ""
    while not stopped and (code := _exit_code(child)) is None:
        for ready, events in sources.poll(_CHECK_SECONDS * 1000):
            if ready in listeners and events & select.POLLIN:
                from .broker import answer

                answer(ready, order["write"])
            elif ready in listeners or not (data := os.read(ready, 2**16)):
                sources.unregister(ready)
                stopped = "it was cancelled" if ready == 0 else stopped
            elif ready == output and (room := room - sys.stdout.buffer.write(data)) < 0:
                stopped = f"it printed over {order['output']:,} bytes"
        if (now := time.monotonic()) - checked >= _CHECK_SECONDS:
            stopped = stopped or _excess(order, now - started, free)
            checked = time.monotonic()
    _kill_all(child)
    os.set_blocking(output, False)
    with suppress(BlockingIOError):
        sys.stdout.buffer.write(os.read(output, 2**20))
    return {"exit_code": -signal.SIGKILL if stopped else code, "stopped": stopped}


def _exit_code(child: int) -> int | None:
    """Collect whatever has ended, orphans too."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == child:
            return os.waitstatus_to_exitcode(ended[1])
    return None


def _excess(order: Order, seconds: float, free_at_start: int) -> str:
    import psutil

    if seconds > order["seconds"]:
        return f"it ran for over {order['seconds']:g} seconds"
    if len(tree := psutil.Process().children(recursive=True)) > order["processes"]:
        return f"it had over {order['processes']} processes"
    memory = 0
    for process in tree:
        with suppress(psutil.NoSuchProcess):
            memory += process.memory_info().rss
    if memory > order["memory"]:
        return f"it used over {order['memory'] >> 20} MiB of memory"
    return (
        "the disk is nearly full" if _free(order) < min(_DISK_RESERVE, free_at_start // 2) else ""
    )


def _free(order: Order) -> int:
    disk = os.statvfs(order["cwd"])
    return disk.f_bavail * disk.f_frsize


def _kill_all(child: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    with suppress(ChildProcessError):  # Which is how we learn that none is left.
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                import psutil

                for process in psutil.Process().children(recursive=True):
                    with suppress(ProcessLookupError):  # By group, which no fork can outrun.
                        if (group := os.getpgid(process.pid)) != os.getpgrp():
                            os.killpg(group, signal.SIGKILL)
