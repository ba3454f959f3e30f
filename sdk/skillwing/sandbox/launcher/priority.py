"""Keeps commands behind everything else in the queue for the processor.

Outside a cgroup that shares out the processor, Linux usually shares it between sessions first, and
a process's own niceness counts only within its session. So a session needs a niceness too.
"""

import os
from contextlib import suppress
from pathlib import Path

from . import family

_NICEST = 19
_FIRST_SESSION = 5
"""About a third of an ordinary share, so that a command still gets on when the machine is busy."""


def lower() -> None:
    """For this process and all that it starts."""
    os.nice(_NICEST)


def lower_own_session() -> None:
    _lower_session(os.getpid(), _FIRST_SESSION)


def lower_sessions(first: int) -> None:
    """For a command that has not ended at once. `first` leads the session that it started in."""
    for process in family.members():
        with suppress(ProcessLookupError):
            is_first = os.getsid(process.pid) == first
            _lower_session(process.pid, _FIRST_SESSION if is_first else _NICEST)


def _lower_session(pid: int, niceness: int) -> None:
    file = Path(f"/proc/{pid}/autogroup")
    # Not every kernel has the file. One that does takes ten changes a second from all ordinary
    # users together, so a change that is refused is made at a later check.
    with suppress(OSError):
        if not file.read_text().endswith(f" {niceness}\n"):
            file.write_text(str(niceness))
