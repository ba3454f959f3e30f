"""Reminders and routines that have yet to fire."""

from sqlmodel import Session, col, delete, select, update

from skillwing_bot.messages import Address
from skillwing_bot.store import chats
from skillwing_bot.store.tables import Chat, Reminder, Setting

_PAUSED = "reminders.paused."


def add(session: Session, reminder: Reminder) -> None:
    session.add(reminder)


def of_chat(session: Session, chat_id: int) -> list[Reminder]:
    found = select(Reminder).where(Reminder.chat_id == chat_id)
    return list(session.exec(found.order_by(col(Reminder.due))))


def due_before(session: Session, moment: float) -> list[tuple[Address, Reminder]]:
    """Those of a paused chat are left out."""
    running = col(Chat.peer).not_in(paused_peers(session))
    found = select(Chat, Reminder).join(Reminder).where(Reminder.due <= moment, running)
    return [(chat.address, r) for chat, r in session.exec(found.order_by(col(Reminder.due)))]


def paused_peers(session: Session) -> set[int]:
    keys = session.exec(select(Setting.key).where(col(Setting.key).startswith(_PAUSED)))
    return {int(key.removeprefix(_PAUSED)) for key in keys}


def set_paused(session: Session, peer: int, paused: bool) -> None:
    """For a private chat or a group, with all its topics."""
    chats.set_setting(session, f"{_PAUSED}{peer}", "yes" if paused else None)


def postpone(session: Session, id: int, due: float) -> None:
    session.exec(update(Reminder).filter_by(id=id).values(due=due))


def remove(session: Session, chat_id: int, id: int) -> bool:
    return bool(session.exec(delete(Reminder).filter_by(chat_id=chat_id, id=id)).rowcount)
