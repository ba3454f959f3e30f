"""Skills' secrets and settings, and the prompts for them, apart from the inbox and transcript."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sqlmodel import Session, col, delete, select, update

from skillwing.skills import is_plain_setting
from skillwing_bot.store import quick
from skillwing_bot.store.tables import Chat, Preference, Prompt, Secret


def of_chat(session: Session, chat_id: int) -> list[Secret]:
    return list(session.exec(select(Secret).filter_by(chat_id=chat_id)))


def to_mask(session: Session, chat_id: int) -> list[str]:
    """The values that the model must not see."""
    found = quick.run(session, "select name, value from secret where chat_id = ?", chat_id)
    return [value for name, value in found if not is_plain_setting(name)]


def came_in(session: Session, chat_id: int, message_id: int) -> bool:
    """Whether a message was saved as a secret. Telegram may have refused to delete it."""
    found = "select 1 from secret where chat_id = ? and message_id = ?"
    return bool(quick.run(session, found, chat_id, message_id).fetchone())


def count_in(copy: Path) -> int:
    """The secrets and held messages in a copy of the database, of any format."""
    with closing(sqlite3.connect(copy)) as database:
        names = database.execute("select name from secret where value is not null")
        count = sum(not is_plain_setting(name) for (name,) in names)
        if database.execute("pragma table_info(held)").fetchall():
            count += database.execute("select count(*) from held").fetchone()[0]
        return count


def save(session: Session, secret: Secret) -> None:
    """Store a value, and close the prompt for it."""
    session.merge(secret)
    asked = {"chat_id": secret.chat_id, "skill": secret.skill, "name": secret.name}
    session.exec(delete(Prompt).filter_by(**asked))


def value(session: Session, chat_id: int, skill: str, name: str) -> str | None:
    secret = session.get(Secret, (chat_id, skill, name))
    return secret.value if secret else None


def remove(session: Session, chat_id: int | None, skill: str, name: str | None = None) -> None:
    """Delete a skill's secrets and prompts: one or all of them, in one chat or in every chat."""
    given = {"chat_id": chat_id, "skill": skill, "name": name}
    for table in (Secret, Prompt):
        session.exec(delete(table).filter_by(**{k: v for k, v in given.items() if v is not None}))


def skills(session: Session) -> list[str]:
    return list(session.exec(select(Secret.skill).distinct()))


def holders(session: Session) -> list[tuple[Chat, str]]:
    """Each chat that has given a skill a value or the network, with that skill."""
    keyed = session.exec(select(Chat, Secret.skill).join(Secret).distinct())
    granted = col(Preference.key).startswith("network ")
    online = session.exec(select(Chat, Preference.key).join(Preference).where(granted))
    return [(chat, key.removeprefix("network ")) for chat, key in (*keyed, *online)]


def open_prompt(session: Session, prompt: Prompt) -> None:
    session.merge(prompt)


def is_open(session: Session, prompt: Prompt) -> bool:
    return session.get(Prompt, (prompt.chat_id, prompt.skill, prompt.name)) is not None


def prompts_for(session: Session, peer: int, person: int) -> list[Prompt]:
    """What a person has been asked for in a private chat or group, in any of its topics."""
    # This runs for every message, and there is nearly never one.
    if not quick.run(session, "select 1 from prompt where person = ?", person).fetchone():
        return []
    found = select(Prompt).join(Chat).where(Chat.peer == peer, Prompt.person == person)
    return list(session.exec(found.order_by(col(Prompt.name))))


def abandon(session: Session, prompt: Prompt) -> None:
    asked = {"chat_id": prompt.chat_id, "skill": prompt.skill, "name": prompt.name}
    session.exec(update(Prompt).filter_by(**asked).values(abandoned=True))


def close_prompts(session: Session, chat_id: int, person: int, /, **only: object) -> int:
    """Close a person's prompts in a chat, or `only` those with some values. Returns how many."""
    return session.exec(delete(Prompt).filter_by(chat_id=chat_id, person=person, **only)).rowcount
