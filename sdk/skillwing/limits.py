"""What bounds a turn, and the clocks that enforce it."""

import asyncio
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

from skillwing.errors import DeadlineExceeded, Stalled


@dataclass(frozen=True, slots=True)
class Limits:
    """Neither clock counts time spent waiting for a person."""

    idle: float = 120
    """Seconds of silence from the model. A running tool is not silence."""
    deadline: float = 900
    """Seconds for the whole turn."""
    model_calls: int = 30
    retries: int = 2
    """Further tries of a model call that failed with 429, 5xx or a network error."""


class Clocks:
    """The idle timeout and the deadline of one turn."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._now = asyncio.get_running_loop().time
        self._timeout: asyncio.Timeout | None = None
        self._deadline = self._now() + limits.deadline
        self._people = self._tools = 0
        self._paused_at = 0.0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        timeout = self._timeout = asyncio.timeout(None)
        try:
            async with timeout:
                self.tick()
                yield
        except TimeoutError as error:
            if not timeout.expired():
                raise
            if (timeout.when() or 0) >= self._deadline:
                raise DeadlineExceeded(self._limits.deadline) from error
            raise Stalled(self._limits.idle) from error
        finally:
            self._timeout = None

    def tick(self) -> None:
        """Something happened, so the idle timeout starts again."""
        if self._timeout and not self._timeout.expired():
            idle = math.inf if self._tools else self._now() + self._limits.idle
            self._timeout.reschedule(None if self._people else min(idle, self._deadline))

    def tools_running(self, count: int) -> None:
        self._tools = count
        self.tick()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        if not self._people:
            self._paused_at = self._now()
        self._people += 1
        self.tick()
        try:
            yield
        finally:
            self._people -= 1
            if not self._people:
                self._deadline += self._now() - self._paused_at
            self.tick()
