"""Telling how old things are on a machine whose clock may be wrong. All of it blocks.

A clock that jumps a year ahead looks the same as a program that was stopped for a year. So the
readings of the clock are written down, and a gap between two of them counts as a day at most.
"""

import logging
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from skillwing.skills.disk import load, save

log = logging.getLogger(__name__)
_LONGEST_GAP = 24 * 3600
_PERIODS_KEPT = 200


@dataclass(slots=True)
class _Period:
    """Two readings of the clock, between which it made no jump."""

    start: float
    end: float


@dataclass(frozen=True, slots=True)
class Timeline:
    """What the clock has shown, in the order in which it was shown."""

    periods: list[_Period]

    @classmethod
    def observe(cls, file: Path, newest_stamp: float | None) -> Self:
        """Add the present to the timeline in `file`.

        A new timeline starts at `newest_stamp`: the latest time on any of the things to be judged.
        """
        now = time.time()
        try:
            periods = load(cls, file).periods[-_PERIODS_KEPT:]
        except FileNotFoundError:
            periods = []
        except ValueError:
            log.warning("%s is damaged, and is started anew", file)
            periods = []
        if not periods:
            periods.append(_Period(0, newest_stamp or now))
        gap = now - periods[-1].end
        if gap > _LONGEST_GAP:
            periods.append(_Period(now - _LONGEST_GAP, now))
        elif gap < -_LONGEST_GAP:
            periods.append(_Period(now, now))
        else:
            periods[-1].end = now
        timeline = cls(periods)
        try:
            save(timeline, file)
        except OSError as error:  # On a full disk it is all the more important to go on deleting.
            log.warning("Cannot write %s: %s. Free some disk space", file, error.strerror)
        return timeline

    def cutoff(self, age: float) -> float:
        """Whatever was stamped before this time is at least `age` seconds old."""
        cutoff = math.inf
        for period in reversed(self.periods):
            cutoff = min(cutoff, period.end - age)
            age -= max(period.end - period.start, 0)
            if age <= 0:
                break
        return cutoff

    @property
    def future(self) -> float:
        """A later stamp came from a wrong clock. Set it to the present, or it never grows old."""
        return self.periods[-1].end + _LONGEST_GAP
