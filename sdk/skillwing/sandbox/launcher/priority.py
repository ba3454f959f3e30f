"""Keeps commands behind everything else in the queue for the processor.

Outside a cgroup that shares out the processor, Linux usually shares it between sessions first, and
a process's own niceness counts only within its session. So a session needs a niceness too.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

_NICEST = 19
_FIRST_SESSION = 5
"""About a third of an ordinary share, so that a short command stays quick on a busy machine."""
_SHORT_SECONDS = 1
"""Of the processor's time."""


def lower() -> None:
    """For this process and all that it starts."""
    os.nice(_NICEST)
    if sys.platform == "linux":  # A core that runs only such processes counts as free.
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def lower_own_session() -> None:
    _lower_session(os.getpid(), _FIRST_SESSION)


def lower_sessions(processes: Sequence[psutil.Process], first: int) -> None:
    """For a command that has not ended at once. `first` leads the session that it started in."""
    import psutil

    seconds = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])  # With that of its children that have ended.
    for process in processes:
        with suppress(ProcessLookupError):
            is_short = seconds < _SHORT_SECONDS and os.getsid(process.pid) == first
            _lower_session(process.pid, _FIRST_SESSION if is_short else _NICEST)


def _lower_session(pid: int, niceness: int) -> None:
    file = Path(f"/proc/{pid}/autogroup")
    # Not every kernel has the file. One that does takes ten changes a second from all ordinary
    # users together, so a change that is refused is made at a later check.
    with suppress(OSError):
        if int(file.read_text().rpartition(" ")[2] or niceness) < niceness:
            file.write_text(str(niceness))
