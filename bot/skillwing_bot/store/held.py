"""Messages that may be secrets. Each is kept out of the inbox until its sender says which it is."""

from collections.abc import Sequence

from sqlmodel import Session, col, delete, select

from skillwing_bot.messages import Incoming
from skillwing_bot.store import quick
from skillwing_bot.store.tables import Held


def add(session: Session, chat_id: int, parts: Sequence[Incoming]) -> Held:
    session.add(held := Held(chat_id=chat_id, person=parts[0].sender.id))
    for part in parts:
        append(session, held, part)
    return held


def append(session: Session, held: Held, incoming: Incoming) -> None:
    held.parts = [*held.parts, incoming.model_dump_json(exclude_defaults=True)]
    session.flush()


def messages(held: Held) -> list[Incoming]:
    return [Incoming.model_validate_json(part) for part in held.parts]


def of_chat(session: Session, chat_id: int) -> Sequence[Held]:
    """Oldest first."""
    # This runs for every message, and there is nearly never one.
    if not quick.run(session, "select 1 from held where chat_id = ?", chat_id).fetchone():
        return ()
    return session.exec(select(Held).filter_by(chat_id=chat_id).order_by(col(Held.id))).all()


def get(session: Session, chat_id: int, id: int) -> list[Incoming]:
    """The messages that are held under an id. There are none once that has been decided."""
    held = session.exec(select(Held).filter_by(chat_id=chat_id, id=id)).first()
    return messages(held) if held else []


def take(session: Session, chat_id: int, id: int) -> list[Incoming]:
    """As `get`, and they are held no longer."""
    taken = get(session, chat_id, id)
    session.exec(delete(Held).filter_by(chat_id=chat_id, id=id))
    return taken


def sweep(session: Session, before: float) -> None:
    session.exec(delete(Held).where(col(Held.at) < before))
