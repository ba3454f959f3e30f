"""Taking messages and presses in. Each is stored, or refused aloud, before it is confirmed."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from skillwing_bot.chat.questions import ANSWER, CANCEL_SECRET_BUTTON
from skillwing_bot.messages import Address, Arrival, Button, Incoming, Outgoing, Person, Role
from skillwing_bot.store import Session, chats, inbox, outbox, secrets
from skillwing_bot.store.inbox import Row
from skillwing_bot.store.tables import Chat, Secret

if TYPE_CHECKING:
    from skillwing_bot.chat.assistant import Assistant

MAX_TEXT = 200_000
MAX_FILE_BYTES = 20 * 2**20
MAX_VOICE_MINUTES = 30
MAX_QUEUE = 200
REMOVE_SECRET = "secret.remove"
EXPIRED = "That button has expired or was already used. Ask again if you still need it."
_NOT_AS_A_FILE = Outgoing(
    text="I am waiting for a secret, which I take only as text, so I left that file unread. If it "
    "holds the secret, delete it and paste the text. If not, tap Cancel and send it again.",
    buttons=[[CANCEL_SECRET_BUTTON]],
)


async def accept(assistant: Assistant, arrivals: Sequence[Arrival]) -> None:
    """Commit arrivals whose access was checked, then set their chats to work."""
    depth = Counter({a.address: assistant.queue_depth(a.address) for a in arrivals})

    def store(session: Session) -> list[tuple[Chat, Row | Secret]]:
        taken: list[tuple[Chat, Row | Secret]] = []
        told: set[int] = set()
        for arrival in arrivals:
            if inbox.has(session, arrival.key):
                continue
            known, incoming = assistant.sessions.get(arrival.address), arrival.incoming
            chat = known.record if known else chats.at(session, arrival.address)
            is_command = incoming.command in assistant.features.commands
            depth[arrival.address] += 1
            if not is_command and (secret := _divert(session, chat, incoming)):
                taken.append((chat, secret))
            elif incoming.edited and not _reworded(session, chat, incoming):
                depth[arrival.address] -= 1
            elif _may_hold_a_secret(session, chat, incoming):
                if chat.id not in told:  # Once for an album.
                    outbox.add(session, chat, _NOT_AS_A_FILE)
                told.add(chat.id)
            elif refusal := _refusal(incoming, 0 if is_command else depth[arrival.address]):
                outbox.add(session, chat, Outgoing(text=refusal, reply_to=incoming.message_id))
            else:
                taken.append((chat, inbox.add(session, chat.id, arrival.key, incoming)))
                continue
            inbox.add_handled(session, chat.id, arrival.key)
        return taken

    for chat, item in await assistant.try_commit(store):
        if isinstance(item, Row):
            assistant.session_of(chat).worker.receive(item)
        elif item.value is not None:
            assistant.questions.give_secret(chat.id, item.name, item.value)


async def press(
    assistant: Assistant,
    key: str | None,
    address: Address,
    person: Person,
    data: str,
    message: int,
    shown: str = "",
) -> str:
    """Act on a button whose data is `menu:index`. Returns a notice for the presser, or "".

    A question's text, if it is `shown`, gains the answer.
    """
    token, _, index = data.rpartition(":")
    role, questions = assistant.access.role(person, address), assistant.questions
    chat = await assistant.chat(address)

    def store(session: Session) -> str | Button | Row:
        if inbox.has(session, key):
            return ""
        found = index.isdecimal() and outbox.pressed(session, chat.id, token, int(index))
        if not found:
            return EXPIRED
        menu, button = found
        handler = assistant.features.actions.get(button.action)
        # An anonymous admin writes as the group, but presses as a person.
        anonymous = (menu.only or 0) < 0 and role >= Role.USER
        theirs = anonymous or menu.only in (None, person.id)
        if not theirs or role < (handler.role if handler else Role.MEMBER):
            return "That button is for someone else."
        if button.closes:
            outbox.close(session, menu)
            answered = (
                button.action == ANSWER and questions.is_open(button) and 0 < len(shown) < 3900
            )
            text = f"{shown}\n\n▸ {button.label}" if answered else ""
            outbox.add(session, chat.record, Outgoing(text=text, replaces=message))
        if handler:
            pressed = Incoming(
                sender=person, text=button.argument, action=button.action, message_id=message
            )
            return inbox.add(session, chat.id, key, pressed)
        inbox.add_handled(session, chat.id, key)
        if button.action == ANSWER and questions.is_open(button):
            return button
        outbox.add(session, chat.record, Outgoing(text=EXPIRED, reply_to=message))
        return EXPIRED

    match await assistant.try_commit(store):
        case Row() as row:
            chat.worker.receive(row)
        case Button() as button:
            questions.answer(button)
            return button.label
        case str(notice):
            return notice
    return ""


def _divert(session: Session, chat: Chat, incoming: Incoming) -> Secret | None:
    """Keep an awaited secret out of the inbox, and so out of everything downstream."""
    is_text = incoming.text.strip() and (not incoming.attachment or incoming.attachment.quoted)
    if not (is_text and chat.address.private):
        return None
    known = secrets.held_or_awaited(session, chat.id)
    cut = secrets.continued(known, incoming)
    if not (secret := cut or secrets.take(known, incoming)):
        return None
    outbox.add(session, chat, Outgoing(deletes=incoming.message_id))
    if secret.value is None:
        text = (
            f"I was waiting for {secret.name}, but that is too long or reads like a sentence, so I "
            f"left it unread. If it is the secret, send {secret.name}=… in one message, with no "
            "spaces or line breaks if it is long. If it was for me, tap Cancel and send it again."
        )
        outbox.add(session, chat, Outgoing(text=text, buttons=[[CANCEL_SECRET_BUTTON]]))
        return secret
    undo = Button(label="Remove it", action=REMOVE_SECRET, argument=f"{secret.name} {secret.skill}")
    text = f"🔑 I saved that as {secret.name}."
    if cut:
        text = (
            f"That may be the rest of {secret.name}, so I left it unread. If it was, only the "
            "first piece is saved: tap Remove it. If it was for me, send it again."
        )
    outbox.add(session, chat, Outgoing(text=text, buttons=[[undo]]))
    return secret


def _may_hold_a_secret(session: Session, chat: Chat, incoming: Incoming) -> bool:
    file = incoming.attachment
    return bool(file and not (file.voice or file.quoted) and secrets.is_awaited(session, chat.id))


def _reworded(session: Session, chat: Chat, edit: Incoming) -> bool:
    """Telegram also reports a message as edited when, say, someone reacts to it."""
    old = inbox.last_version(session, chat.id, edit.message_id)
    return old is not None and old.text != edit.text


def _refusal(incoming: Incoming, depth: int) -> str | None:
    attachment = incoming.attachment
    if len(incoming.text) > MAX_TEXT:
        return f"That is over {MAX_TEXT:,} characters, which is too long. Send it as a file."
    if attachment and attachment.size > MAX_FILE_BYTES:
        return (
            f"That file is too large: {attachment.size / 2**20:.0f} MB, where the limit is "
            f"{MAX_FILE_BYTES >> 20} MB. Send a smaller one, or a link to it."
        )
    if attachment and attachment.voice and attachment.seconds > MAX_VOICE_MINUTES * 60:
        return f"That voice note is too long. Keep each under {MAX_VOICE_MINUTES} minutes."
    if depth > MAX_QUEUE:
        return (
            f"{MAX_QUEUE} messages are already waiting here, so I did not take this one. "
            "Send it again later, or /stop to drop the queue."
        )
    return None
