"""The schema. A change here needs a migration; a test checks that the two agree."""

import time
from typing import Any, Literal

from sqlalchemy import JSON, Index, String, UniqueConstraint
from sqlmodel import Field, SQLModel

from skillwing_bot.messages import Address

# SQLite would otherwise reuse the id of a deleted last row, and ids give order and name folders.
_NEVER_REUSED = {"sqlite_autoincrement": True}


def _id() -> Any:
    return Field(default=None, primary_key=True)


def _chat(**options: Any) -> Any:
    return Field(foreign_key="chat.id", ondelete="CASCADE", **options)


# Lambdas, because pydantic inspects a factory for each row, and that is slow for a built-in.
def _now() -> Any:
    return Field(default_factory=lambda: time.time())


def _list(**options: Any) -> Any:
    return Field(default_factory=lambda: [], sa_type=JSON, **options)  # noqa: PIE807


class Chat(SQLModel, table=True):
    __table_args__ = (UniqueConstraint("peer", "topic"), _NEVER_REUSED)

    id: int = _id()
    peer: int
    topic: int = 0
    skills: list[str] = _list()
    """The ids of the loaded skills, oldest first."""
    skills_read: float = 0
    """When `conversation` was last known to hold their current text."""
    model: str | None = None
    conversation: str | None = None
    """Cleared while a turn runs, so that only a conversation that ended cleanly is resumed."""
    weight: int = 0
    """Roughly the turns in `conversation`."""
    seen: int = 0
    """The last entry that `conversation` knows."""
    summary: str = ""
    summarised: int = 0
    """The last entry that `summary` covers, or that came before a reset."""

    @property
    def address(self) -> Address:
        return Address(self.peer, self.topic)


class Inbox(SQLModel, table=True):
    __table_args__ = (Index("ix_inbox_open", "done", "chat_id"), _NEVER_REUSED)

    id: int = _id()
    key: str | None = Field(default=None, unique=True)
    chat_id: int = _chat(index=True)
    payload: str
    at: float = _now()
    done: bool = False
    turn: int | None = None
    """Shared by the rows of one turn: the first one's id, or that of the row that had it redone."""
    attempts: int = 0
    effects: list[str] = _list()


class Outbox(SQLModel, table=True):
    __table_args__ = (_NEVER_REUSED,)

    id: int = _id()
    chat_id: int = _chat()
    payload: str
    menu: str | None = None
    parts_sent: int = 0
    at: float = _now()


class Menu(SQLModel, table=True):
    """The buttons under one message."""

    token: str = Field(primary_key=True)
    chat_id: int = _chat(index=True)
    buttons: list[str] = _list()
    only: int | None = None
    at: float = _now()


Speaker = Literal["user", "assistant", "note", "unanswered"]


class Entry(SQLModel, table=True):
    """A line of the transcript. `entry_search` indexes the text, through triggers."""

    __table_args__ = (_NEVER_REUSED,)

    id: int = _id()
    chat_id: int = _chat(index=True)
    turn: int | None = None
    speaker: Speaker = Field(sa_type=String)
    text: str
    at: float = _now()


class Spend(SQLModel, table=True):
    """Tokens in a UTC day. It outlives its chat, so that erasing one does not reset a budget."""

    day: str = Field(primary_key=True)
    chat_id: int = Field(primary_key=True)
    input: int = 0
    output: int = 0
    cached: int = 0


class Secret(SQLModel, table=True):
    """A skill's credential or plain setting in one chat. Its name says which it is."""

    chat_id: int = _chat(primary_key=True)
    skill: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    value: str = Field(repr=False)
    message_id: int | None = None
    at: float = _now()


class Prompt(SQLModel, table=True):
    """A secret or plain setting that a person has been asked for, and has not given."""

    chat_id: int = _chat(primary_key=True)
    skill: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    person: int
    abandoned: bool = False
    """The request that asked has given up waiting. The answer may come all the same."""


class Held(SQLModel, table=True):
    """A message that may be a secret, until its sender says."""

    __table_args__ = (_NEVER_REUSED,)

    id: int = _id()
    chat_id: int = _chat(index=True)
    person: int
    parts: list[str] = _list(repr=False)
    """Each an `Incoming`, as JSON. An album or a long paste has several."""
    at: float = _now()


class Fact(SQLModel, table=True):
    __table_args__ = (_NEVER_REUSED,)

    id: int = _id()
    chat_id: int = _chat(index=True)
    text: str
    at: float = _now()


class Reminder(SQLModel, table=True):
    __table_args__ = (_NEVER_REUSED,)

    id: int = _id()
    chat_id: int = _chat(index=True)
    creator: int
    creator_name: str
    text: str
    routine: bool = False
    """The text is a prompt to run, not a message to send."""
    due: float = Field(index=True)
    repeat: str | None = None
    """A cron expression, read in `zone`."""
    zone: str


class Preference(SQLModel, table=True):
    """A small value of one chat's: a feature's setting, grant or handle."""

    chat_id: int = _chat(primary_key=True)
    key: str = Field(primary_key=True)
    value: str


class Setting(SQLModel, table=True):
    """A small value of the whole bot's."""

    key: str = Field(primary_key=True)
    value: str


class Admitted(SQLModel, table=True):
    """A user or group let in by pairing or by the owner."""

    peer: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    name: str = ""
    owner: bool = False
