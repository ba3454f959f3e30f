"""Reminders and routines that have yet to fire."""

from sqlmodel import Session, col, delete, select, update

from skillwing_bot.messages import Address
from skillwing_bot.store.tables import Chat, Reminder


def add(session: Session, reminder: Reminder) -> None:
    session.add(reminder)


def of_chat(session: Session, chat_id: int) -> list[Reminder]:
    found = select(Reminder).where(Reminder.chat_id == chat_id)
    return list(session.exec(found.order_by(col(Reminder.due))))


def due_before(session: Session, moment: float) -> list[tuple[Address, Reminder]]:
    found = select(Chat, Reminder).join(Reminder).where(Reminder.due <= moment)
    return [(chat.address, r) for chat, r in session.exec(found.order_by(col(Reminder.due)))]


def postpone(session: Session, id: int, due: float) -> None:
    session.exec(update(Reminder).filter_by(id=id).values(due=due))


def remove(session: Session, chat_id: int, id: int) -> bool:
    return bool(session.exec(delete(Reminder).filter_by(chat_id=chat_id, id=id)).rowcount)
