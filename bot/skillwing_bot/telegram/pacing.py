"""Telegram's sending limits. Previews keep well under them, so that answers always have room."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable

GROUP_MINUTE = 20
KEPT_FOR_QUIET_TOPICS = 3
PREVIEWS_STOP_AT = 10
"""Calls of any kind in the last minute."""


class Window:
    """Remembers recent moments, to keep a count within a period."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._moments: deque[float] = deque(maxlen=40)

    @property
    def last(self) -> float:
        return self._moments[-1] if self._moments else -math.inf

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
        self._topics: defaultdict[int, Window] = defaultdict(lambda: Window(61))
        self._blocked = -math.inf

    def message(self, topic: int | None = None) -> float:
        """The last few of a group's minute are kept for the topics that have been quiet."""
        moments = [self._blocked, self._everyone.opens(30), self._burst.opens(3)]
        if self._group:
            moments.append(self._minute.opens(GROUP_MINUTE))
            has_topics = any(self._topics)
            if topic is not None and has_topics:
                quiet_again = self._topics[topic].opens(KEPT_FOR_QUIET_TOPICS)
                room = self._minute.opens(GROUP_MINUTE - KEPT_FOR_QUIET_TOPICS)
                moments.append(min(quiet_again, room))
        return max(moments)

    def next_topic(self, topics: Iterable[int], now: float) -> int:
        """Of the topics that may send soonest, the one whose last turn is longest ago."""
        return min(topics, key=lambda each: (max(now, self.message(each)), self._topics[each].last))

    def edited_preview(self) -> float:
        own = (self._last.opens(1), self._burst.opens(2), self._minute.opens(PREVIEWS_STOP_AT))
        return max(self._blocked, self._everyone.opens(10), *own)

    def preview_removal(self) -> float:
        """A little more room than for showing one, so that old previews go before new ones come."""
        room = self._minute.opens(PREVIEWS_STOP_AT + 2) if self._group else -math.inf
        return max(self.message(), room)

    def draft(self, *, first_words: bool = False) -> float:
        """One a second. An answer's first words do not wait for that."""
        own = (
            self._drafts.opens(38)
            if first_words
            else max(self._draft.opens(1), self._drafts.opens(32))
        )
        return max(self._blocked, self._everyone.opens(10), own)

    def sent(self, now: float, *, draft: bool = False, topic: int | None = None) -> None:
        """With `topic`, the call was that topic's turn."""
        if topic is not None:
            self._topics[topic].note(now)
        own = (self._draft, self._drafts) if draft else (self._burst, self._minute, self._last)
        for window in (self._everyone, *own):
            window.note(now)

    def block(self, until: float) -> None:
        """Telegram said to wait. Nothing at all goes to the chat until then."""
        self._blocked = max(self._blocked, until)
