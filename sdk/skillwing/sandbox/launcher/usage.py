"""Measures what folders hold, with the files that processes keep open after deleting them."""

import os
import select
import signal
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from .. import disk, folders
from . import priority

_FEW = 1000
"""So many names are measured in a few milliseconds."""


class Usage(NamedTuple):
    total: int = 0
    largest: int = 0
    """The size of the largest file."""


def quickly(roots: Sequence[str], pids: Sequence[int] = ()) -> Usage | None:
    """None if there are more than a few names and open files."""
    sizes = list(islice(_sizes(roots, pids), _FEW + 1))
    return _add_up(sizes) if len(sizes) <= _FEW else None


def patiently(roots: Sequence[str], pids: Sequence[int] = ()) -> Usage:
    """In a process of a command's priority, since that can never be raised again in ours."""
    answer, into = os.pipe()
    if not (child := os.fork()):
        try:
            os.setsid()
            priority.lower()
            priority.lower_own_session()
            os.write(into, b"%d %d" % _add_up(_sizes(roots, pids)))
        finally:
            os._exit(0)
    os.close(into)
    try:
        if answer not in select.select([answer, sys.stdin], [], [])[0]:
            sys.exit("It was cancelled.")
        if not (figures := os.read(answer, 100).split()):
            sys.exit("its folders could not be measured")
        return Usage(*map(int, figures))
    finally:
        os.close(answer)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _sizes(roots: Sequence[str], pids: Sequence[int]) -> Iterator[int]:
    def pass_over(path: str, error: OSError) -> None:
        """The name has just changed hands, and is counted the next time."""

    linked = set()
    for root in roots:
        for entry in folders.walk(Path(root), pass_over):
            file = entry.status.st_dev, entry.status.st_ino
            yield disk.BLOCK if file in linked else _size(entry.status)
            if entry.status.st_nlink > 1:  # Its other names take no more room.
                linked.add(file)
    yield from _open_file_sizes(roots, pids)


def _open_file_sizes(roots: Sequence[str], pids: Sequence[int]) -> Iterator[int]:
    """One for each descriptor: 0 unless it holds a file that was deleted from these folders."""
    seen = set()
    for pid in pids:
        with suppress(OSError):  # The process has ended.
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):  # The file was closed.
                    status = link.stat()
                    deleted = stat.S_ISREG(status.st_mode) and not status.st_nlink
                    ours = deleted and any(map(link.readlink().is_relative_to, roots))
                    yield _size(status) if ours and status.st_ino not in seen else 0
                    if ours:
                        seen.add(status.st_ino)


def _size(status: os.stat_result) -> int:
    # A sparse file is as large as it looks once it is copied or packed, and no name is free.
    return max(status.st_size, status.st_blocks * 512, disk.BLOCK)


def _add_up(sizes: Iterable[int]) -> Usage:
    total = largest = 0
    for size in sizes:
        total += size
        largest = max(largest, size)
    return Usage(total, largest)
