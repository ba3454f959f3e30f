"""Tokens used, by chat and UTC day."""

from sqlmodel import Session, func, select

from skillwing import Usage
from skillwing_bot.store import quick
from skillwing_bot.store.tables import Spend

EVERYONE = 0
"""The chat id under which the sum of all chats is kept."""
_ADD = """
    insert into spend (day, chat_id, input, output, cached) values (?, ?, ?, ?, ?)
    on conflict (day, chat_id) do update set input = input + excluded.input,
        output = output + excluded.output, cached = cached + excluded.cached
"""


def add(session: Session, day: str, chat_id: int, usage: Usage) -> None:
    for id in (chat_id, EVERYONE):
        quick.run(session, _ADD, day, id, usage.input, usage.output, usage.cached)


def used(session: Session, chat_id: int, since: str) -> Usage:
    sums = (func.total(Spend.input), func.total(Spend.output), func.total(Spend.cached))
    found = select(*sums).where(Spend.chat_id == chat_id, Spend.day >= since)
    return Usage(*map(int, session.exec(found).one()))


def totals(session: Session, day: str) -> dict[int, int]:
    return {s.chat_id: s.input + s.output for s in session.exec(select(Spend).filter_by(day=day))}
