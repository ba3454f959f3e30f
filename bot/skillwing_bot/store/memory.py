"""Facts that a chat wants kept."""

from sqlmodel import Session, col, delete, select

from skillwing_bot.store.tables import Fact


def facts(session: Session, chat_id: int) -> list[Fact]:
    return list(session.exec(select(Fact).where(Fact.chat_id == chat_id).order_by(col(Fact.id))))


def add(session: Session, chat_id: int, text: str) -> int:
    if not (fact := session.exec(select(Fact).filter_by(chat_id=chat_id, text=text)).first()):
        session.add(fact := Fact(chat_id=chat_id, text=text))
        session.flush()
    return fact.id


def remove(session: Session, chat_id: int, id: int) -> bool:
    return bool(session.exec(delete(Fact).filter_by(chat_id=chat_id, id=id)).rowcount)
