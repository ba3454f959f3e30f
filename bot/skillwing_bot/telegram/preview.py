"""What a chat or topic is shown of a running turn, and when that is next due to change."""

import math
import secrets
from dataclasses import dataclass, field

from skillwing_bot.chat.view import THINKING, View
from skillwing_bot.telegram.render import Formatted, off_the_loop, plain, tail

# A quick answer needs no status line. In a group it would also use up one of 20 calls a minute.
QUIET_SECONDS = {True: 0.6, False: 1.5}
TICK_SECONDS = 3
RENEW_SECONDS = 20  # A draft vanishes after 30.
_ROOM = 3900  # Which leaves some for the status line.


@dataclass(slots=True)
class Preview:
    view: View | None = None
    message_id: int | None = None
    """Where there are no drafts: the message that is being edited."""
    draft_id: int = field(default_factory=lambda: secrets.randbelow(2**31 - 1) + 1)
    shown: tuple[str, str | None] | None = None
    shown_at: float = -math.inf
    buried: bool = False
    """A newer message stands below its message, which can therefore only be deleted."""
    failures: int = 0
    """At deleting its message."""

    @property
    def is_stale(self) -> bool:
        """It has a message that is to be deleted."""
        return bool(self.message_id) and (self.buried or not self.view)

    @property
    def is_over(self) -> bool:
        return not (self.view or self.message_id)

    @property
    def first_words(self) -> bool:
        return bool(
            self.view and self.view.answer.strip() and not (self.shown and self.shown[0].strip())
        )

    def due(self, *, draft: bool) -> float:
        assert self.view is not None
        view = self.view
        if self.shown != (view.answer, view.status):
            at_once = draft and view.answer.strip()
            return -math.inf if at_once else view.started + QUIET_SECONDS[draft]
        return self.shown_at + (TICK_SECONDS if view.status else RENEW_SECONDS)

    async def render(self, now: float) -> Formatted:
        assert self.view is not None
        view = self.view
        self.shown, self.shown_at = (view.answer, view.status), now
        text = await off_the_loop(lambda: tail(view.answer, _ROOM), view.answer)
        if not view.status and text.text.strip():
            return text
        status = f"{view.status or THINKING} · {now - view.started:.0f} s"
        return text + plain(f"\n\n{status}" if text.text else status)
