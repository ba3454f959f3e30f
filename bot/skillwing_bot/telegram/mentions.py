"""Picking out what is said to the bot. Of an album or a paste, only one part may mention it."""

from dataclasses import dataclass, field, replace

from telegram import Message, User

from skillwing_bot.chat.intake import MAX_FILE_BYTES
from skillwing_bot.messages import Address, Arrival, Attachment
from skillwing_bot.telegram import updates

FOLLOW_SECONDS = 5
MAX_HELD = 50
MAX_PASSED = 200


@dataclass(frozen=True, slots=True)
class _Run:
    """One sender's album or paste, of which more may come."""

    album: str | None
    at: float
    file: Attachment | None
    last_id: int
    held: list[Arrival]
    """Its parts so far. Empty once one of them has addressed the bot."""


@dataclass(slots=True)
class Mentions:
    _runs: dict[tuple[Address, int], _Run] = field(default_factory=dict)
    _passed: list[list[Arrival]] = field(default_factory=list)
    """The parts of the latest messages that were not for the bot. An edit may add the mention."""

    def copy(self) -> Mentions:
        return Mentions(dict(self._runs), list(self._passed))

    def pick(self, message: Message, arrival: Arrival, me: User) -> list[Arrival]:
        """The arrivals that turn out to be for the bot, now that this one has come."""
        wanted = arrival.address.private or updates.addressed(message, me)
        if not arrival.incoming.edited:
            parts, wanted = self._parts(message, arrival, wanted)
        elif parts := self._edited(arrival):
            wanted = wanted and not arrival.incoming.command
        else:
            return [arrival]  # Even without the mention: intake knows whether it had one.
        if not arrival.address.private:
            first = _place(parts[0])
            self._passed = [old for old in self._passed[-MAX_PASSED:] if _place(old[0]) != first]
        if not wanted:
            self._passed.append(parts)
        return parts if wanted else []

    def _edited(self, edit: Arrival) -> list[Arrival]:
        """The parts that were passed over with an edit's original, now with its words."""
        place, text = _place(edit), edit.incoming.text
        for parts in self._passed:
            if place in map(_place, parts):
                return [_changed(p, text=text) if _place(p) == place else p for p in parts]
        return []

    def _parts(
        self, message: Message, arrival: Arrival, wanted: bool
    ) -> tuple[list[Arrival], bool]:
        """All that waited for this part, and whether any of it addresses the bot."""
        incoming, runs = arrival.incoming, self._runs
        album, now, file = message.media_group_id, message.date.timestamp(), incoming.attachment
        for over in [key for key, run in runs.items() if now - run.at > FOLLOW_SECONDS]:
            del runs[over]
        run = runs.pop(key := (arrival.address, incoming.sender.id), None)
        # Each piece replies to the same file. One that is too large must have them all refused.
        if run and file and file.quoted and file == run.file and file.size <= MAX_FILE_BYTES:
            arrival = _changed(arrival, attachment=None)
        parts = [arrival]
        if (
            run
            and run.album == album
            and (album or not run.held or _goes_on(run.held[-1], arrival))
        ):
            arrival = _changed(arrival, follows=run.last_id)
            wanted, parts = wanted or not run.held, [*run.held, arrival]
        if incoming.more:
            runs[key] = _Run(
                album, now, file, incoming.message_id, [] if wanted else parts[-MAX_HELD:]
            )
        return parts, wanted


def _place(arrival: Arrival) -> tuple[Address, int]:
    return arrival.address, arrival.incoming.message_id


def _changed(arrival: Arrival, **fields: object) -> Arrival:
    return replace(arrival, incoming=arrival.incoming.model_copy(update=fields))


def _goes_on(earlier: Arrival, later: Arrival) -> bool:
    """A long message for the group is not the start of a command or a reply that follows it."""
    old, new = earlier.incoming, later.incoming
    same_kind = (old.quote, old.context) == (new.quote, new.context)
    return same_kind and not (new.command or new.attachment)
