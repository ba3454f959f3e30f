"""How many commands run at once, and whose turn is next."""

import asyncio
import itertools
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass, field


@dataclass(eq=False, slots=True)
class _Claim:
    space: int
    person: int
    granted: asyncio.Event = field(default_factory=asyncio.Event)


class Slots:
    """A command needs a slot to run. Unless there is only one, no space can hold them all."""

    def __init__(self, total: int, for_a_space: int) -> None:
        self.total = total
        self.for_a_space = max(1, min(for_a_space, total - 1))
        self._running: list[_Claim] = []
        self._waiting: list[_Claim] = []
        self._starts = itertools.count(1)
        self._space_started: dict[int, int] = {}
        self._person_started: dict[tuple[int, int], int] = {}

    @asynccontextmanager
    async def hold(
        self, space: int, person: int, waiting: Callable[[str], AbstractContextManager[object]]
    ) -> AsyncIterator[None]:
        """Hold a slot. A wait for it is spent inside `waiting`, which is given the reason."""
        claim = _Claim(space, person)
        self._waiting.append(claim)
        try:
            self._grant()
            if not claim.granted.is_set():
                with waiting(self._reason_to_wait(space)):
                    await claim.granted.wait()
            yield
        finally:
            if claim.granted.is_set():
                self._running.remove(claim)
            else:
                self._waiting.remove(claim)
            self._grant()

    def _grant(self) -> None:
        while len(self._running) < self.total and (claim := self._next()):
            self._waiting.remove(claim)
            self._running.append(claim)
            start = next(self._starts)
            self._space_started[claim.space] = start
            self._person_started[claim.space, claim.person] = start
            claim.granted.set()

    def _next(self) -> _Claim | None:
        """Spaces take turns, as do the people in one, so queueing more gains nobody anything."""
        of_space = Counter(claim.space for claim in self._running)
        of_person = Counter((claim.space, claim.person) for claim in self._running)

        def rank(claim: _Claim) -> tuple[int, ...]:
            return (
                of_space[claim.space],
                self._space_started.get(claim.space, 0),
                of_person[claim.space, claim.person],
                self._person_started.get((claim.space, claim.person), 0),
            )

        allowed = [claim for claim in self._waiting if of_space[claim.space] < self.for_a_space]
        return min(allowed, key=rank, default=None)

    def _reason_to_wait(self, space: int) -> str:
        if sum(claim.space == space for claim in self._running) >= self.for_a_space:
            return f"this chat and its topics may run {self.for_a_space} at a time"
        return f"all chats together may run {self.total} at a time"
