"""The times on rows, as far as deleting old things depends on them."""

from collections.abc import Iterable

from sqlmodel import Session

from skillwing_bot.store import quick


def newest(session: Session) -> float | None:
    """When the last message came, if any has."""
    last_rows = """
        select max(at) from (
            select at from inbox where id = (select max(id) from inbox)
            union all select at from entry where id = (select max(id) from entry)
        )
    """
    at: float | None = quick.run(session, last_rows).fetchone()[0]
    return at


def oldest_unanswered(session: Session, except_chat: int) -> float | None:
    """When the oldest message came that any other chat is still waiting on."""
    found = "select min(at) from inbox where not done and chat_id != ?"
    at: float | None = quick.run(session, found, except_chat).fetchone()[0]
    return at


def pull_back(session: Session, tables: Iterable[str], future: float, now: float) -> None:
    """Stamp with the present the rows that a wrong clock stamped after `future`."""
    for table in tables:
        quick.run(session, f"update {table} set at = ? where at > ?", now, future)
