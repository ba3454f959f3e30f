"""Telegram's sending limits. Previews keep well under them, so that answers always have room."""

import math
from collections import deque


class Window:
    """Remembers recent moments, to keep a count within a period."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._moments: deque[float] = deque(maxlen=40)

    def opens(self, limit: int) -> float:
        """When fewer than `limit` moments will be inside the period."""
        full = len(self._moments) >= limit
        return self._moments[-limit] + self._seconds if full else -math.inf

    def note(self, now: float) -> None:
        self._moments.append(now)


# Each period has a little slack, because Telegram times a call's arrival and we its departure.
def overall() -> Window:
    return Window(1.05)


class Pace:
    """When the next call may go to one chat: 30 a second overall, and in a group 20 a minute.

    A chat gets one a second, in bursts of up to three. Drafts have their own 40 in 30 seconds.
    """

    def __init__(self, everyone: Window, *, group: bool) -> None:
        self._everyone, self._group = everyone, group
        self._burst, self._minute = Window(3.05), Window(61)
        self._draft, self._drafts = Window(1), Window(30.5)
        self._last = Window(4 if group else 1.05)
        self._blocked = -math.inf

    def message(self) -> float:
        minute = self._minute.opens(20) if self._group else -math.inf
        return max(self._blocked, self._everyone.opens(30), self._burst.opens(3), minute)

    def edited_preview(self) -> float:
        own = (self._last.opens(1), self._burst.opens(2), self._minute.opens(13))
        return max(self._blocked, self._everyone.opens(10), *own)

    def draft(self, *, first_words: bool = False) -> float:
        """One a second. An answer's first words do not wait for that."""
        own = (
            self._drafts.opens(38)
            if first_words
            else max(self._draft.opens(1), self._drafts.opens(32))
        )
        return max(self._blocked, self._everyone.opens(10), own)

    def sent(self, now: float, *, draft: bool = False) -> None:
        own = (self._draft, self._drafts) if draft else (self._burst, self._minute, self._last)
        for window in (self._everyone, *own):
            window.note(now)

    def block(self, until: float) -> None:
        """Telegram said to wait. Nothing at all goes to the chat until then."""
        self._blocked = max(self._blocked, until)
