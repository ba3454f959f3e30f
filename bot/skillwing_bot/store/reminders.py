"""Reminders and routines that have yet to fire, and a memo on each for when the clock is wrong."""

import logging
import math

from pydantic import BaseModel, ValidationError
from sqlmodel import Session, col, delete, select, update

from skillwing_bot.messages import Address
from skillwing_bot.store import chats, quick
from skillwing_bot.store.tables import Chat, Reminder, Setting

log = logging.getLogger(__name__)
MAX_REMINDERS = 100
"""In one chat. As many are remembered after they fired, since a wrong clock can fire them all."""
SET_ASIDE = math.inf
"""When a reminder is due that cannot be fired."""
_PAUSED, _MEMO = "reminders.paused.", "reminder."


class Fired(BaseModel):
    """The row of a one-off reminder that has left the table."""

    creator: int
    creator_name: str
    text: str
    routine: bool
    due: float
    zone: str


class Memo(BaseModel):
    """It is kept among the chat's preferences, and so is erased with them."""

    set_at: float = 0
    delay: float = 0
    """The seconds, for a reminder that was asked for in some minutes."""
    former_due: float = 0
    """When it was due until the clock went back."""
    fired: Fired | None = None
    fired_at: float = 0


def add(session: Session, reminder: Reminder, memo: Memo) -> None:
    session.add(reminder)
    session.flush()
    _save_memo(session, reminder.chat_id, reminder.id, memo)


def of_chat(session: Session, chat_id: int) -> list[Reminder]:
    found = select(Reminder).where(Reminder.chat_id == chat_id)
    return list(session.exec(found.order_by(col(Reminder.due))))


def due_before(session: Session, moment: float) -> list[tuple[Address, Reminder]]:
    """Those of a paused chat are left out."""
    running = col(Chat.peer).not_in(paused_peers(session))
    found = select(Chat, Reminder).join(Reminder).where(Reminder.due <= moment, running)
    return [(chat.address, r) for chat, r in session.exec(found.order_by(col(Reminder.due)))]


def chats_with_any(session: Session) -> list[Chat]:
    """The chats that have a reminder, or the memo of one."""
    statement = "select chat_id from reminder union select chat_id from preference where key like ?"
    ids = {id for (id,) in quick.run(session, statement, f"{_MEMO}%")}
    return [chat for chat in chats.everyone(session) if chat.id in ids]


def paused_peers(session: Session) -> set[int]:
    keys = session.exec(select(Setting.key).where(col(Setting.key).startswith(_PAUSED)))
    return {int(key.removeprefix(_PAUSED)) for key in keys}


def set_paused(session: Session, peer: int, paused: bool) -> None:
    """For a private chat or a group, with all its topics."""
    chats.set_setting(session, f"{_PAUSED}{peer}", "yes" if paused else None)


def postpone(session: Session, reminder: Reminder, due: float) -> None:
    _set_due(session, reminder, due, former_due=0)


def bring_forward(session: Session, reminder: Reminder, due: float) -> None:
    _set_due(session, reminder, due, former_due=reminder.due)


def retire(session: Session, reminder: Reminder, fired_at: float) -> None:
    """Move a one-off reminder from the table to its memo, from which it can be put back."""
    known = memos(session, reminder.chat_id)
    memo = known.pop(reminder.id, Memo())
    memo.fired, memo.fired_at = Fired.model_validate(reminder, from_attributes=True), fired_at
    if remove(session, reminder.chat_id, reminder.id):
        _save_memo(session, reminder.chat_id, reminder.id, memo)
    older = [id for id, each in known.items() if each.fired]
    for id in older[: 1 - MAX_REMINDERS]:
        _save_memo(session, reminder.chat_id, id, Memo())


def put_back(session: Session, chat_id: int, id: int, fired: Fired) -> None:
    session.merge(Reminder(id=id, chat_id=chat_id, **fired.model_dump()))


def unfire(session: Session, chat_id: int, id: int) -> None:
    """Put back a one-off reminder that never arrived, as if it had not fired."""
    memo = memos(session, chat_id).get(id)
    if memo and memo.fired:
        put_back(session, chat_id, id, memo.fired)
        _save_memo(session, chat_id, id, Memo(set_at=memo.set_at, delay=memo.delay))


def remove(session: Session, chat_id: int, id: int) -> bool:
    _save_memo(session, chat_id, id, Memo())
    return bool(session.exec(delete(Reminder).filter_by(chat_id=chat_id, id=id)).rowcount)


def memos(session: Session, chat_id: int) -> dict[int, Memo]:
    """By the reminder's id, in the order in which they were last written."""
    statement = "select key, value from preference where chat_id = ? and key like ? order by rowid"
    found = {}
    for key, value in quick.run(session, statement, chat_id, f"{_MEMO}%").fetchall():
        try:
            found[int(key.removeprefix(_MEMO))] = Memo.model_validate_json(value)
        except ValidationError:
            log.error("The memo %s cannot be read, and is ignored", key)
    return found


def _set_due(session: Session, reminder: Reminder, due: float, former_due: float) -> None:
    if session.exec(update(Reminder).filter_by(id=reminder.id).values(due=due)).rowcount:
        memo = memos(session, reminder.chat_id).get(reminder.id, Memo())
        memo.former_due = former_due
        _save_memo(session, reminder.chat_id, reminder.id, memo)


def _save_memo(session: Session, chat_id: int, id: int, memo: Memo) -> None:
    """An empty one is deleted."""
    value = None if memo == Memo() else memo.model_dump_json(exclude_defaults=True)
    chats.prefer(session, chat_id, f"{_MEMO}{id}", None)  # So that it counts as the newest.
    chats.prefer(session, chat_id, f"{_MEMO}{id}", value)
