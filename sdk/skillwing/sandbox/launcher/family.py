"""All the processes that a command has started."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil


def members() -> list[psutil.Process]:
    import psutil  # Most commands have ended before it is needed.

    return psutil.Process().children(recursive=True)


def kill(first: int) -> None:
    """End them all, and wait until they are gone. `first` is the one that we started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(first, signal.SIGKILL)
    with suppress(ChildProcessError):  # Which is how we learn that none is left.
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                _signal(signal.SIGKILL)


@contextmanager
def paused() -> Iterator[None]:
    _signal(signal.SIGSTOP)
    try:
        yield
    finally:
        _signal(signal.SIGCONT)


def _signal(number: int) -> None:
    for process in members():
        with suppress(ProcessLookupError):  # By group, which no fork can outrun.
            if (group := os.getpgid(process.pid)) != os.getpgrp():
                os.killpg(group, number)
