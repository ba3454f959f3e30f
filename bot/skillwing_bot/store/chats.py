"""Chats, and the small values of a chat or of the whole bot."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import Session, col, delete, func, select, text, update

from skillwing_bot.messages import Address
from skillwing_bot.store import quick
from skillwing_bot.store.tables import Admitted, Chat, Inbox, Preference, Setting

_AT = select(Chat).filter_by(peer=bindparam("peer"), topic=bindparam("topic"))
_FORMER_PEER = "former-peer:"
_MERGE_SEARCH_INDEX = "insert into entry_search(entry_search) values ('optimize')"
"""Deleted words stay in the index until its segments are merged."""


def at(session: Session, address: Address) -> Chat:
    """The chat at an address, created if it is new."""
    if not (chat := session.exec(_AT, params=address._asdict()).first()):
        session.add(chat := Chat(peer=address.peer, topic=address.topic))
        session.flush()
    return chat


def everyone(session: Session) -> list[Chat]:
    return list(session.exec(select(Chat)))


def of_peers(session: Session, peers: Sequence[int]) -> list[Chat]:
    """These private chats or groups, and all their topics."""
    return list(session.exec(select(Chat).where(col(Chat.peer).in_(peers))))


def change(session: Session, chat_id: int, **fields: Any) -> None:
    quick.update(session, "chat", [chat_id], **fields)


def move(session: Session, old: int, new: int) -> None:
    """A group became a supergroup, with another id."""
    if session.exec(select(Chat).where(Chat.peer == new)).first() is None:
        # Its messages get new ids, so a stored one would pass for an edit's original.
        theirs = col(Inbox.chat_id).in_(select(Chat.id).where(Chat.peer == old))
        stored = update(Inbox).where(theirs, col(Inbox.payload) != "")
        session.exec(stored.values(payload=func.json_remove(Inbox.payload, "$.message_id")))
        session.exec(update(Chat).where(col(Chat.peer) == old).values(peer=new))
        set_setting(session, f"{_FORMER_PEER}{new}", str(old))


def addresses(session: Session) -> dict[int, set[Address]]:
    """For each chat's id, its address, and the one that it had before its group moved."""
    return _addresses(session.info[quick.DRIVER])


def addresses_in(database: Path) -> dict[int, set[Address]]:
    """As `addresses`, in a file of any format, which is left as it is."""
    with closing(sqlite3.connect(database)) as connection:
        return _addresses(connection)


def reserve(session: Session, ids: Mapping[int, Address | None]) -> None:
    """Keep each of these ids for its address, or else from every new chat."""
    for id, address in ids.items():
        if address is None or session.get(Chat, id) is not None:
            continue
        if not session.exec(_AT, params=address._asdict()).first():
            session.add(Chat(id=id, peer=address.peer, topic=address.topic))
            session.flush()
    used = quick.run(session, "select seq from sqlite_sequence where name = 'chat'").fetchone()
    if (highest := max(ids, default=0)) > (used[0] if used else 0):
        quick.run(session, "delete from sqlite_sequence where name = 'chat'")
        quick.insert(session, "sqlite_sequence", name="chat", seq=highest)


def erase(session: Session, chat_id: int, after: int, keep: str) -> None:
    """Delete all that is stored of a chat, except the messages waiting behind row `after`.

    The preference `keep` stays. So do the keys of its updates, so that one delivered again is
    still not handled twice.
    """
    kept = preferences(session, chat_id).get(keep)
    mine = (col(Inbox.chat_id) == chat_id, col(Inbox.done) | (col(Inbox.id) < after))
    session.exec(update(Inbox).where(*mine).values(payload="", done=True, turn=None, effects=[]))
    for table in Chat.metadata.sorted_tables:
        if table.foreign_keys and table.name not in ("inbox", "outbox"):
            session.exec(delete(table).where(table.c.chat_id == chat_id))
    blank = Chat(peer=0).model_dump(exclude={"id", "peer", "topic"})
    change(session, chat_id, **blank)
    prefer(session, chat_id, keep, kept)
    session.connection().execute(text(_MERGE_SEARCH_INDEX))


def erase_in(copy: Path, chat_id: int) -> None:
    """Delete a chat from a copy of the database, which may be of an older format."""
    with closing(sqlite3.connect(copy)) as database, database:
        database.execute("pragma secure_delete=on")
        database.execute("pragma foreign_keys=on")
        database.execute("delete from chat where id = ?", [chat_id])
        database.execute(_MERGE_SEARCH_INDEX)


def preferences(session: Session, chat_id: int) -> dict[str, str]:
    return dict(quick.run(session, "select key, value from preference where chat_id = ?", chat_id))


def preferring(session: Session, key: str) -> list[tuple[Address, str]]:
    """Every chat that has a value for `key`."""
    found = select(Chat, Preference).join(Preference).where(Preference.key == key)
    return [(chat.address, row.value) for chat, row in session.exec(found)]


def prefer(session: Session, chat_id: int, key: str, value: str | None) -> None:
    if value is not None:
        session.merge(Preference(chat_id=chat_id, key=key, value=value))
    elif row := session.get(Preference, (chat_id, key)):
        session.delete(row)
    session.flush()  # `preferences` reads past the ORM.


def setting(session: Session, key: str) -> str | None:
    row = session.get(Setting, key)
    return row.value if row else None


def set_setting(session: Session, key: str, value: str | None) -> None:
    if value is not None:
        session.merge(Setting(key=key, value=value))
    elif row := session.get(Setting, key):
        session.delete(row)


def admitted(session: Session) -> list[Admitted]:
    return list(session.exec(select(Admitted)))


def admit(session: Session, who: Admitted) -> None:
    session.merge(who)


def expel(session: Session, peer: int) -> None:
    session.exec(delete(Admitted).where(col(Admitted.peer) == peer))


def _addresses(database: sqlite3.Connection) -> dict[int, set[Address]]:
    found = "select id, peer, value, topic from chat left join setting on key = ? || peer"
    return {
        id: {Address(peer, topic), Address(int(former or peer), topic)}
        for id, peer, former, topic in database.execute(found, [_FORMER_PEER])
    }
