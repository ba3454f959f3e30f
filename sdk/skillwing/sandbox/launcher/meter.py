"""Holds a command to its quota, and off the disk's reserve.

Free space is cheap to ask for, so it is watched closely. Folders are measured now and then, and at
once when the disk has lost as much as the quota had left.
"""

import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal

from .. import disk
from . import family, usage

type Limit = Literal["quota", "reserve", ""]

_FASTEST_WRITING = 2**32
"""Bytes a second."""
_SHORTEST_WAIT, _LONGEST_WAIT = 0.002, 0.1


class Meter:
    """A command may only read and delete in a folder that is at a limit when it starts."""

    def __init__(self, order: dict[str, Any]) -> None:
        self._quota: int = order["quota"]
        self._counted: list[str] = order["counted"]
        self._keep_free: int = order["keep_free"]
        self._roots: list[str] = order["write"]
        self._many_names = False
        self._measure(running=False)
        limits = {root: self._limit_at(root) for root in self._roots}
        self.at_start: Limit = next(filter(None, limits.values()), "")
        self.writable = [root for root, limit in limits.items() if not limit]
        self.full = [root for root, limit in limits.items() if limit]
        self._watches_quota = any(map(self._counts, self.writable))
        self._disks = list({Path(root).stat().st_dev: root for root in self.writable}.values())
        self._free = self._free_now()

    def largest_file(self, cap: int) -> int:
        """How far a file may grow. The kernel holds to this exactly, where we only look often."""
        if not self.writable:
            return 0
        if not all(map(self._counts, self.writable)):
            return cap  # A folder that is not measured may hold files of any size.
        return min(cap, self._largest + max(self._room(), 0))

    def seconds_to_next_check(self) -> float:
        return min(max(self._room() / _FASTEST_WRITING, _SHORTEST_WAIT), _LONGEST_WAIT)

    def check(self, wanted: int = 0) -> Limit:
        """The limit that the running command has passed, or would with `wanted` bytes more."""
        before, self._free = self._free, self._free_now()
        if any(free - wanted < self._keep_free for free in self._free):
            return "reserve"
        if not self._watches_quota:
            return ""
        self._lost += sum(max(old - new, 0) for old, new in zip(before, self._free, strict=True))
        # Others write to the disk too, which must not have a nearly full folder measured non-stop.
        suspicious = self._lost + wanted > max(self._quota - self._used, self._quota // 64)
        if suspicious or time.monotonic() >= self._due:
            self._measure(running=True, pause=suspicious)
        return "quota" if self._used + wanted > self._quota else ""

    def at_end(self, *, succeeded: bool) -> Limit:
        """The limit that the next command will start at, as far as it is worth finding out."""
        if self.at_start or not (succeeded and self._many_names):
            self._measure(running=False)
        return next(filter(None, map(self._limit_at, self._roots)), "")

    def _measure(self, *, running: bool, pause: bool = False) -> None:
        """A command that is not paused can write on, or keep moving files out of our way."""
        started = time.monotonic()
        pids = [process.pid for process in family.members()] if running else []
        found = None if pause or self._many_names else usage.quickly(self._counted, pids)
        if found is None:
            with family.paused() if running else nullcontext():
                found = usage.quickly(self._counted, pids)
                self._many_names = found is None
                found = found or usage.patiently(self._counted, pids)
        self._used, self._largest = found
        self._lost = 0
        now = time.monotonic()
        self._due = now + max(_LONGEST_WAIT, 4 * (now - started))

    def _limit_at(self, root: str) -> Limit:
        if self._counts(root) and self._used >= self._quota:
            return "quota"
        return "reserve" if disk.free(Path(root)) < self._keep_free + disk.BLOCK else ""

    def _room(self) -> int:
        rooms = [free - self._keep_free for free in self._free]
        if self._watches_quota:
            rooms.append(self._quota - self._used)
        return min(rooms, default=_FASTEST_WRITING)

    def _counts(self, root: str) -> bool:
        return any(map(Path(root).is_relative_to, self._counted))

    def _free_now(self) -> list[int]:
        return [disk.free(Path(root)) for root in self._disks]
