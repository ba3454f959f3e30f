"""Tokens used, by chat and UTC day."""

from sqlalchemy.dialects.sqlite import insert
from sqlmodel import Session, func, select

from skillwing import Usage
from skillwing_bot.store.tables import Spend

EVERYONE = 0
"""The chat id under which the sum of all chats is kept."""


def add(session: Session, day: str, chat_id: int, usage: Usage) -> None:
    counts = {"input": usage.input, "output": usage.output, "cached": usage.cached}
    session.connection().execute(
        _ADD, [{"day": day, "chat_id": id} | counts for id in (chat_id, EVERYONE)]
    )


def used(session: Session, chat_id: int, since: str) -> Usage:
    sums = (func.total(Spend.input), func.total(Spend.output), func.total(Spend.cached))
    found = select(*sums).where(Spend.chat_id == chat_id, Spend.day >= since)
    return Usage(*map(int, session.exec(found).one()))


def totals(session: Session, day: str) -> dict[int, int]:
    return {s.chat_id: s.input + s.output for s in session.exec(select(Spend).filter_by(day=day))}


_NEW = insert(Spend)
_ADD = _NEW.on_conflict_do_update(
    set_={n: getattr(Spend, n) + _NEW.excluded[n] for n in ("input", "output", "cached")}
)
