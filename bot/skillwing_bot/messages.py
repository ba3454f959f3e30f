"""What travels between a channel and a chat. These are stored as JSON, so only add fields."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

from pydantic import BaseModel


class Role(IntEnum):
    """Each may do what the lower ones may."""

    STRANGER = 0
    MEMBER = 1
    USER = 2
    OWNER = 3


class Address(NamedTuple):
    """A private chat has its user's id, a group a negative one, and the terminal 0."""

    peer: int
    topic: int = 0

    @property
    def private(self) -> bool:
        return self.peer >= 0


TERMINAL = Address(0)


class Person(BaseModel, frozen=True):
    id: int
    name: str = ""


class Attachment(BaseModel, frozen=True):
    id: str
    name: str
    mime_type: str
    size: int = 0
    seconds: int = 0
    voice: bool = False
    quoted: bool = False
    """It belongs to the message that this one replies to."""


class Incoming(BaseModel, frozen=True):
    sender: Person
    text: str = ""
    message_id: int = 0
    """The person's message, or the one whose button was pressed."""
    attachment: Attachment | None = None
    context: str = ""
    """What the model should know besides the text, such as who first wrote a forward."""
    quote: str = ""
    """The message that this one replies to."""
    reply_to: int = 0
    """That message's id."""
    action: str | None = None
    """Set for a pressed button, whose argument is then in `text`."""
    edited: bool = False
    more: bool = False
    """Part of an album or of a long paste, so the next part may be on its way."""
    follows: int = 0
    """The id of the part before it."""
    spoken: bool = False
    verbatim: bool = True
    """False for text that is not a person's own typing: it is no command."""
    automatic: bool = False
    """Not typed: a routine's prompt, which the model wrote, or a terminal's own /stop."""
    ran: tuple[str, ...] = ()
    """Side effects of earlier tries at this message."""

    @property
    def command(self) -> str | None:
        if self.action or self.spoken or self.attachment or not self.verbatim:
            return None
        found = re.match(r"/([\w-]+)(?:\s|$)", self.text)
        return found[1].lower() if found else None

    @property
    def arguments(self) -> str:
        return self.text[len(self.command) + 1 :].strip() if self.command else self.text


class Button(BaseModel, frozen=True):
    """Only a token reaches the client, so `action` and `argument` cannot be forged."""

    label: str
    action: str
    argument: str = ""
    closes: bool = True
    """Pressing it ends all the buttons of its message."""


class Outgoing(BaseModel, frozen=True):
    text: str = ""
    markdown: bool = False
    buttons: Sequence[Sequence[Button]] = ()
    only: int | None = None
    """The one person who may press the buttons."""
    file: str | None = None
    """A name in the data folder's `outbox`, deleted once it is delivered."""
    file_name: str = ""
    kind: Literal["document", "photo", "voice"] = "document"
    replaces: int | None = None
    """A message to edit instead. With no text, it only loses its buttons."""
    deletes: int | None = None
    reply_to: int | None = None
    final: bool = False
    """It ends a turn, and takes the place of the live view."""
    asker: int | None = None
    """It is an answer to this person's message, so their /stop ends what is not sent yet."""
    reminder: int | None = None
    """The one-off reminder that it delivers, which is put back if the chat has blocked the bot."""


@dataclass(frozen=True, slots=True)
class Arrival:
    """`key` is unique to the update, so that one delivered twice is stored once."""

    key: str | None
    address: Address
    incoming: Incoming


@dataclass(slots=True)
class Letter:
    """An `Outgoing` that is committed to the outbox. `menu` is the token of its buttons."""

    id: int
    address: Address
    outgoing: Outgoing
    menu: str | None = None
    parts_sent: int = 0
