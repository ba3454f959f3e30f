"""Messages that were accepted. A row is open until its answer or explanation is in the outbox."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlmodel import Session, col, delete, func, select, update

from skillwing_bot.messages import Address, Incoming
from skillwing_bot.store import quick
from skillwing_bot.store.tables import Chat, Inbox


@dataclass(slots=True)
class Row:
    id: int
    incoming: Incoming
    turn: int | None = None
    attempts: int = 0
    effects: list[str] = field(default_factory=list)

    @property
    def place(self) -> int:
        """In its chat's queue. A message that is redone stands where its correction stood."""
        return self.turn or self.id


def has(session: Session, key: str | None) -> bool:
    return bool(key and quick.run(session, "select 1 from inbox where key = ?", key).fetchone())


def add(
    session: Session, chat_id: int, key: str | None, incoming: Incoming, turn: int | None = None
) -> Row:
    id = _insert(session, chat_id, key, payload=_json(incoming), done=False, turn=turn)
    return Row(id, incoming, turn)


def add_handled(session: Session, chat_id: int, key: str | None) -> None:
    """Remember only that an update was dealt with."""
    _insert(session, chat_id, key, payload="", done=True)


def open_rows(session: Session) -> list[tuple[Address, Row]]:
    found = select(Chat, Inbox).join(Inbox).where(~col(Inbox.done)).order_by(col(Inbox.id))
    return [(chat.address, _row(stored)) for chat, stored in session.exec(found)]


def close_unreadable(session: Session) -> list[tuple[Chat, int]]:
    """Close the open rows that cannot be read, and return the chat and the id of each."""
    closed = []
    found = quick.run(session, "select id, chat_id, payload, effects from inbox where not done")
    for id, chat_id, payload, effects in found.fetchall():
        try:
            Incoming.model_validate_json(payload)
            json.loads(effects)
        except ValueError:
            quick.update(session, "inbox", [id], done=True, turn=None, payload="", effects=[])
            closed.append((session.get_one(Chat, chat_id), id))
    return closed


def change(session: Session, /, rows: Sequence[Row], **fields: Any) -> None:
    quick.update(session, "inbox", [row.id for row in rows], **fields)


def rewrite(session: Session, row: Row) -> None:
    change(session, [row], payload=_json(row.incoming))


def absorb(session: Session, row: Row, edit: Row) -> None:
    rewrite(session, row)
    change(session, [edit], done=True)


def of_turn(session: Session, chat_id: int, turn: int | None) -> list[Row]:
    """The rows of a finished turn, by default the chat's last."""
    mine = (Inbox.chat_id == chat_id, Inbox.done)
    turn = turn or session.exec(select(func.max(Inbox.turn)).where(*mine)).one()
    found = select(Inbox).where(*mine, Inbox.turn == turn).order_by(col(Inbox.id))
    return [_row(stored) for stored in session.exec(found)] if turn else []


def mentioning(session: Session, chat_id: int, text: str) -> list[Incoming]:
    """The chat's newest messages that hold a text, anywhere in them."""
    found = select(Inbox).where(Inbox.chat_id == chat_id, func.instr(Inbox.payload, text) > 0)
    return [
        _row(row).incoming for row in session.exec(found.order_by(col(Inbox.id).desc()).limit(50))
    ]


def last_version(session: Session, chat_id: int, message_id: int) -> Incoming | None:
    """A message as it last arrived, or else a copy that was redone, if either is on record."""
    same = func.json_extract(func.nullif(Inbox.payload, ""), "$.message_id") == message_id
    found = select(Inbox).where(Inbox.chat_id == chat_id, same).limit(1)
    stored = session.exec(found.order_by(col(Inbox.key).is_(None), col(Inbox.id).desc())).first()
    return _row(stored).incoming if stored else None


def forget_turns(session: Session, chat_id: int, turn: int | None = None) -> None:
    """Put one finished turn, or all of them, beyond redoing."""
    which = col(Inbox.turn) == turn if turn else col(Inbox.turn).is_not(None)
    mine = (col(Inbox.chat_id) == chat_id, col(Inbox.done), which)
    session.exec(update(Inbox).where(*mine).values(turn=None, payload=""))


def sweep(session: Session, before: float) -> None:
    session.exec(delete(Inbox).where(col(Inbox.done), col(Inbox.at) < before))


def _insert(session: Session, chat_id: int, key: str | None, **fields: object) -> int:
    new = {"at": time.time(), "attempts": 0, "effects": []}
    return quick.insert(session, "inbox", chat_id=chat_id, key=key, **new, **fields)


def _json(incoming: Incoming) -> str:
    return incoming.model_dump_json(exclude_defaults=True)


def _row(stored: Inbox) -> Row:
    incoming = Incoming.model_validate_json(stored.payload)
    return Row(stored.id, incoming, stored.turn, stored.attempts, stored.effects)
