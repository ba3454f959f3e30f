"""Tokens used, by chat and UTC day."""

from collections.abc import Sequence

from sqlmodel import Session, col, func, select

from skillwing import Usage
from skillwing_bot.store import quick
from skillwing_bot.store.tables import Chat, Spend

EVERYONE = 0
"""The chat id under which the sum of all chats is kept."""
_OF_CHAT = col(Chat.id) == Spend.chat_id
_ADD = """
    insert into spend (day, chat_id, input, output, cached) values (?, ?, ?, ?, ?)
    on conflict (day, chat_id) do update set input = input + excluded.input,
        output = output + excluded.output, cached = cached + excluded.cached
"""


def add(session: Session, day: str, chat_id: int, usage: Usage) -> None:
    for id in (chat_id, EVERYONE):
        quick.run(session, _ADD, day, id, usage.input, usage.output, usage.cached)


def used(session: Session, peers: Sequence[int], first: str, last: str) -> Usage:
    """By these private chats or groups, with all their topics, from one day to another."""
    sums = (func.total(Spend.input), func.total(Spend.output), func.total(Spend.cached))
    theirs = select(*sums).join(Chat, _OF_CHAT).where(col(Chat.peer).in_(peers))
    found = theirs.where(col(Spend.day).between(first, last))
    return Usage(*map(int, session.exec(found).one()))


def total(session: Session, day: str) -> int:
    spend = session.get(Spend, (day, EVERYONE))
    return spend.input + spend.output if spend else 0


def totals(session: Session, day: str) -> dict[int, int]:
    """A day's tokens, by peer."""
    tokens = func.sum(Spend.input + Spend.output)
    found = select(Chat.peer, tokens).join(Spend, _OF_CHAT).where(Spend.day == day)
    return dict(session.exec(found.group_by(col(Chat.peer))).all())
