"""Messages that are decided but not yet delivered, and the buttons under them."""

import logging
import secrets
import time

from pydantic import ValidationError
from pydantic_core import from_json
from sqlmodel import Session, col, delete

from skillwing_bot.messages import Address, Button, Letter, Outgoing
from skillwing_bot.store import quick
from skillwing_bot.store.tables import Chat, Menu

log = logging.getLogger(__name__)
DAMAGED = "⚠️ A message that I had stored for you cannot be read. Ask again if you miss it."


def add(session: Session, chat: Chat, outgoing: Outgoing) -> Letter:
    """Store a message. `Session.info` collects the letters, for delivery after the commit."""
    token = secrets.token_urlsafe(12) if outgoing.buttons else None
    if token:
        buttons = [button.model_dump_json() for row in outgoing.buttons for button in row]
        session.add(Menu(token=token, chat_id=chat.id, buttons=buttons, only=outgoing.only))
    payload = outgoing.model_dump_json(exclude_defaults=True)
    fields = {"chat_id": chat.id, "payload": payload, "menu": token, "parts_sent": 0}
    id = quick.insert(session, "outbox", at=time.time(), **fields)
    letter = Letter(id, chat.address, outgoing, token)
    session.info.setdefault("letters", []).append(letter)
    return letter


def pending(session: Session) -> list[Letter]:
    """Oldest first. One that cannot be read comes as a notice, with what is left of its text."""
    # As bytes, because text that is not UTF-8 would fail the whole statement.
    statement = """
        select outbox.id, peer, topic, cast(payload as blob), menu, cast(parts_sent as integer)
        from outbox join chat on chat.id = chat_id order by outbox.id
    """
    letters = []
    for id, peer, topic, payload, menu, parts_sent in quick.run(session, statement):
        address = Address(peer, topic)
        try:
            letter = Letter(id, address, Outgoing.model_validate_json(payload), menu, parts_sent)
        except ValidationError:  # Which quotes the message, and so is not logged.
            log.error("Message %d for chat %d cannot be read, and is set aside", id, peer)
            letter = Letter(id, address, _salvage(payload))
        letters.append(letter)
    return letters


def _salvage(payload: bytes) -> Outgoing:
    """It gets no buttons, since the text that they ask about may not be whole."""
    try:
        fields = from_json(payload.decode(errors="replace"), allow_partial="trailing-strings")
    except ValueError:
        fields = None
    text = fields.get("text") if isinstance(fields, dict) else None
    if text and isinstance(text, str):
        return Outgoing(text=f"{DAMAGED} This much of it is left:\n\n{text}")
    return Outgoing(text=DAMAGED)


def progress(session: Session, letter: Letter) -> None:
    quick.update(session, "outbox", [letter.id], parts_sent=letter.parts_sent)


def remove(session: Session, letter: Letter) -> None:
    quick.run(session, "delete from outbox where id = ?", letter.id)


def pressed(session: Session, chat_id: int, token: str, index: int) -> tuple[Menu, Button] | None:
    menu = session.get(Menu, token)
    if not menu or menu.chat_id != chat_id or not 0 <= index < len(menu.buttons):
        return None
    return menu, Button.model_validate_json(menu.buttons[index])


def close(session: Session, menu: Menu) -> None:
    session.delete(menu)


def sweep(session: Session, before: float) -> None:
    session.exec(delete(Menu).where(col(Menu.at) < before))
