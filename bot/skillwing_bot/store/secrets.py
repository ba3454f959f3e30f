"""Skills' credentials, which are kept apart from the inbox and the transcript."""

import json
import re
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from sqlmodel import Session, col, delete, select

from skillwing_bot.messages import Incoming
from skillwing_bot.store import quick
from skillwing_bot.store.tables import Secret

AWAITED_SECONDS = 24 * 3600
_PASTE_SECONDS = 3
_MAY_BE_CUT, _SURELY_CUT = 1900, 3900  # Characters in the first piece of a longer paste.


def of_chat(session: Session, chat_id: int) -> list[Secret]:
    found = select(Secret).where(Secret.chat_id == chat_id, col(Secret.value).is_not(None))
    return list(session.exec(found))


def to_mask(session: Session, chat_id: int) -> list[str]:
    return [secret.value or "" for secret in of_chat(session, chat_id)]


def count_in(copy: Path) -> int:
    """The secrets in a copy of the database, which may be of an older format."""
    with closing(sqlite3.connect(copy)) as database:
        return int(database.execute("select count(value) from secret").fetchone()[0])


def is_awaited(session: Session, chat_id: int) -> bool:
    found = select(Secret).where(Secret.chat_id == chat_id, col(Secret.value).is_(None))
    return any(time.time() - secret.at < AWAITED_SECONDS for secret in session.exec(found))


def expect(session: Session, chat_id: int, skill: str, name: str) -> str | None:
    """The chat's next message is this secret. If that has just come, returns it instead."""
    for secret in of_chat(session, chat_id):
        if (secret.skill, secret.name) == (skill, name):
            return secret.value
    stop_expecting(session, chat_id)
    session.merge(Secret(chat_id=chat_id, skill=skill, name=name, value=None, message_id=None))
    return None


def stop_expecting(session: Session, chat_id: int) -> None:
    session.exec(delete(Secret).where(col(Secret.chat_id) == chat_id, col(Secret.value).is_(None)))


def held_or_awaited(session: Session, chat_id: int) -> Sequence[Secret]:
    if not quick.run(session, "select 1 from secret where chat_id = ?", chat_id).fetchone():
        return ()
    return session.exec(select(Secret).where(Secret.chat_id == chat_id)).all()


def continued(known: Sequence[Secret], incoming: Incoming) -> Secret | None:
    """The long secret that a message may be the rest of. It stays stored, and so masked."""
    for secret in known:
        if len(secret.value or "") >= _MAY_BE_CUT and _follows(incoming, secret):
            return secret
    return None


def take(known: Sequence[Secret], incoming: Incoming) -> Secret | None:
    """Store a message as a secret if one is awaited, or if it edits a message that was one.

    A sentence, or a paste too long for one message, is taken but not stored: it stays awaited.
    """
    for secret in known:
        awaited = secret.value is None and time.time() - secret.at < AWAITED_SECONDS
        if secret.message_id == incoming.message_id if incoming.edited else awaited:
            follows = awaited and _follows(incoming, secret)
            value = _value(secret.name, incoming.text)
            cut = follows or (incoming.more and not _is_whole(value or incoming.text))
            secret.value = (None if cut else value) or (None if awaited else incoming.text)
            if value or cut:
                secret.message_id, secret.at = incoming.message_id, incoming.sent
            return secret
    return None


def remove(session: Session, chat_id: int | None, skill: str, name: str | None = None) -> None:
    """Delete a skill's secrets: one or all of them, in one chat or in every chat."""
    given = {"chat_id": chat_id, "skill": skill, "name": name}
    session.exec(delete(Secret).filter_by(**{k: v for k, v in given.items() if v is not None}))


def skills(session: Session) -> list[str]:
    return list(session.exec(select(Secret.skill).distinct()))


def _follows(incoming: Incoming, secret: Secret) -> bool:
    soon = incoming.sent - secret.at < _PASTE_SECONDS
    return bool(secret.message_id) and soon and not incoming.edited


def _value(name: str, text: str) -> str | None:
    named = re.fullmatch(rf"(?s)(?:export )?{re.escape(name)} ?[=:] ?(.*)", text := text.strip())
    if not named and re.fullmatch(r"(?:[^\W_][\w'’]*[,.:!?]? +){2,}\S+", text):
        return None
    value = named[1] if named else text
    return value[1:-1] if re.fullmatch(r"""(?s)["“'‘`].+["”'’`]""", value) else value


def _is_whole(long: str) -> bool:
    """Whether it looks like all of a secret, rather than the first piece of a paste."""
    if len(long) >= _SURELY_CUT:
        return False
    try:
        return len(long.split()) == 1 or isinstance(json.loads(long), dict)
    except ValueError, RecursionError:
        return False
