"""One letter on its way: the calls that are left, and the plainer ways to send it if they fail."""

import logging
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

from skillwing_bot.messages import Letter
from skillwing_bot.telegram import sending
from skillwing_bot.telegram.render import off_the_loop
from skillwing_bot.telegram.sending import Call

log = logging.getLogger(__name__)


class Delivery:
    def __init__(self, letter: Letter) -> None:
        self.letter = letter
        self.calls: deque[Call] | None = None
        """None until it is planned, and empty when nothing is left to do."""
        self.failures = 0
        """Of the first of `calls`."""
        self._planners = deque[Callable[[Letter, Path], list[Call]]](
            [
                sending.plan,
                sending.plan_plainly,
                partial(sending.plan_plainly, buttons=False),
                sending.plan_apology,
            ]
        )

    async def plan(self, data_dir: Path) -> None:
        """Plan it in the best way that has not failed yet."""
        letter, calls = self.letter, []
        while self._planners:
            planner = partial(self._planners.popleft(), letter, data_dir)
            try:
                calls = await off_the_loop(planner, letter.outgoing.text)
                break
            except Exception:
                log.exception(
                    "Message %d for chat %d cannot be rendered, and is set aside",
                    letter.id,
                    letter.address.peer,
                )
        self.calls, self.failures = deque(calls), 0

    def advance(self) -> None:
        """The first call is dealt with."""
        assert self.calls
        self.calls.popleft()
        self.letter.parts_sent += 1
        self.failures = 0

    def fall_back(self, simpler: Call | None) -> None:
        """Try a simpler call in place of the first, or else plan the letter in a plainer way."""
        if self.calls and simpler:
            self.calls[0] = simpler
        else:
            self.calls = None
