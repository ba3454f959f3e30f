"""Taking messages and presses in. Each is stored, or refused aloud, before it is confirmed."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, assert_never

from skillwing import Skill
from skillwing_bot.chat import grants, holding, keys, reply_rate
from skillwing_bot.chat.questions import ANSWER
from skillwing_bot.messages import Address, Arrival, Button, Incoming, Outgoing, Person, Role
from skillwing_bot.store import Session, StoreError, chats, held, inbox, outbox
from skillwing_bot.store.inbox import Row
from skillwing_bot.store.tables import Chat

if TYPE_CHECKING:
    from skillwing_bot.chat.assistant import Assistant

log = logging.getLogger(__name__)
MAX_TEXT = 200_000
MAX_FILE_BYTES = 20 * 2**20
MAX_VOICE_MINUTES = 30
MAX_QUEUE = 200
EXPIRED = "That button has expired or was already used. Ask again if you still need it."
SET_ASIDE = (
    "⚠️ I could not take that message in, so I set it aside. Try sending it in another form; "
    "the bot's log says more."
)
_ALWAYS_HEARD = ("stop", "forget")
"""These have a rate of their own, so that they work in a chat that has reached its limit."""


async def accept(assistant: Assistant, arrivals: Sequence[Arrival]) -> None:
    """Commit arrivals whose access was checked, then set their chats to work."""

    def store(session: Session) -> tuple[list[tuple[Chat, Row]], bool]:
        batch = _Batch(assistant, session, declared, waiting.copy())
        return batch.take(arrivals), batch.answered_a_prompt

    try:
        declared = await _skills_wanting(assistant, arrivals)
        waiting = Counter[tuple[Address, int]]()
        for address in {arrival.address for arrival in arrivals}:
            waiting.update((address, row.incoming.sender.id) for row in assistant.queue(address))
        taken, answered_a_prompt = await assistant.try_commit(store)
    except StoreError as error:
        await assistant.outage.report(error, [arrival.address for arrival in arrivals])
        raise
    except Exception:  # Left unconfirmed, it would stop the bot again at every start.
        if len(arrivals) == 1:
            log.exception("Update %s cannot be taken in, and is set aside", arrivals[0].key)
            await set_aside(assistant, arrivals[0])
        else:
            for arrival in arrivals:
                await accept(assistant, [arrival])
        return
    if answered_a_prompt:
        assistant.questions.prompts_changed()
    for chat, row in taken:
        assistant.session_of(chat).worker.receive(row)


async def set_aside(assistant: Assistant, arrival: Arrival) -> None:
    """Record an update as dealt with, and tell its sender that it was not."""

    def store(session: Session) -> None:
        if not inbox.has(session, arrival.key):
            chat = chats.at(session, arrival.address)
            inbox.add_handled(session, chat.id, arrival.key)
            _Batch(assistant, session, {}, Counter()).refuse(chat, arrival.incoming, SET_ASIDE)

    await assistant.try_commit(store)


def set_aside_unreadable(session: Session) -> None:
    """At a start: a stored message that cannot be read must not stop this start and every other."""
    for chat, id in inbox.close_unreadable(session):
        log.error("Chat %d: message %d cannot be read, and is set aside", chat.id, id)
        text = "⚠️ A message that was waiting here can no longer be read. Send it again."
        outbox.add(session, chat, Outgoing(text=text))


class _Batch:
    """Some arrivals, within the one transaction that takes them in."""

    def __init__(
        self,
        assistant: Assistant,
        session: Session,
        declared: dict[str, list[Skill]],
        waiting: Counter[tuple[Address, int]],
    ) -> None:
        self._assistant, self._session = assistant, session
        self._declared = declared
        self._waiting = waiting
        """How many messages each person has in each chat's queue."""
        self.answered_a_prompt = False

    def take(self, arrivals: Sequence[Arrival]) -> list[tuple[Chat, Row]]:
        session, taken = self._session, []
        for arrival in arrivals:
            if inbox.has(session, arrival.key):
                continue
            known = self._assistant.sessions.get(arrival.address)
            chat = known.record if known else chats.at(session, arrival.address)
            key = arrival.key
            for incoming in self._new_messages(chat, arrival.incoming):
                if self._is_for_the_inbox(chat, incoming):
                    taken.append((chat, inbox.add(session, chat.id, key, incoming)))
                    key = None
            if key:
                inbox.add_handled(session, chat.id, key)
        return taken

    def refuse(self, chat: Chat, incoming: Incoming, why: str) -> None:
        if self._may_reply(chat, incoming):
            outbox.add(self._session, chat, Outgoing(text=why, reply_to=incoming.message_id))

    def _new_messages(self, chat: Chat, incoming: Incoming) -> list[Incoming]:
        """Usually the one that came. Telegram also reports an edit when, say, someone reacts."""
        session = self._session
        if not incoming.edited:
            return [holding.without_secret_quote(session, chat, incoming)]
        if (anew := holding.after_edit(session, chat, incoming)) is not None:
            return anew
        if old := inbox.last_version(session, chat.id, incoming.message_id):
            changed = old.text != incoming.text
        else:
            changed = holding.is_new_secret(session, chat, incoming)
        return [holding.without_secret_quote(session, chat, incoming)] if changed else []

    def _is_for_the_inbox(self, chat: Chat, incoming: Incoming) -> bool:
        """If it is not, it has been refused, held or saved as a secret."""
        session = self._session
        if too_large := _too_large(incoming):
            self.refuse(chat, incoming, too_large)
            return False
        verdict = holding.judge(session, chat, incoming, self._needs(chat, incoming))
        match verdict:
            case holding.Ordinary():
                return self._has_room(chat, incoming)
            case holding.Answer():
                holding.save(session, chat, verdict, [incoming])
                self.answered_a_prompt = True
            case holding.NextPart():
                held.append(session, verdict.of, incoming)
            case holding.Doubt():
                if chat.address.private or self._may_reply(chat, incoming):
                    holding.hold(session, chat, [incoming], verdict)
            case _:
                assert_never(verdict)
        return False

    def _has_room(self, chat: Chat, incoming: Incoming) -> bool:
        theirs = chat.address, incoming.sender.id
        is_built_in = incoming.command in self._assistant.features.commands
        if self._waiting[theirs] >= MAX_QUEUE and not is_built_in:
            why = (
                f"{MAX_QUEUE} messages of yours are already waiting here, so I did not take this "
                "one. Send it again later, or /stop to drop them."
            )
            self.refuse(chat, incoming, why)
            return False
        # An edit that cannot be answered again gets a reply of the bot's own, as a command does.
        if (incoming.command or incoming.edited) and not self._may_reply(chat, incoming):
            return False
        self._waiting[theirs] += 1
        return True

    def _may_reply(self, chat: Chat, incoming: Incoming) -> bool:
        session, rate, address = self._session, self._assistant.reply_rate, chat.address
        role = self._assistant.access.role(incoming.sender, address)
        apart = incoming.command if incoming.command in _ALWAYS_HEARD else ""
        if rate.allows(session, address, incoming.sender, role, apart or ""):
            return True
        if rate.may_say_so(session, address, role):
            reached = Outgoing(text=reply_rate.REACHED, reply_to=incoming.message_id)
            outbox.add(session, chat, reached)
        return False

    def _needs(self, chat: Chat, incoming: Incoming) -> list[holding.Need]:
        if not self._declared:
            return []
        store = self._assistant.skill_store
        return [
            holding.Need(chat_id=chat.id, skill=grants.key_of(store, skill), name=named.name)
            for named in keys.named_lines(incoming.text)
            for skill in self._declared.get(named.name, ())
            if store.visible(skill, str(chat.id))
        ]


async def _skills_wanting(
    assistant: Assistant, arrivals: Sequence[Arrival]
) -> dict[str, list[Skill]]:
    """For the NAME of each message `NAME=value`, the skills that declare it."""
    found = (each for arrival in arrivals for each in keys.named_lines(arrival.incoming.text))
    # "Note: …" is no variable, and must not cost a search of the library.
    if not (names := {each.name for each in found if not each.name.istitle()}):
        return {}

    def look_up() -> dict[str, list[Skill]]:
        skills = list(assistant.library)
        return {name: [each for each in skills if name in each.requires.env] for name in names}

    return await asyncio.to_thread(look_up)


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
        if not (button.closes or assistant.reply_rate.allows(session, address, person, role)):
            return reply_rate.REACHED
        if button.closes:
            outbox.close(session, menu)
            is_answer = button.action == ANSWER and questions.is_open(button)
            answered = (is_answer or button.action in holding.CHOICES) and 0 < len(shown) < 3900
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

    try:
        outcome = await assistant.try_commit(store)
    except StoreError as error:
        await assistant.outage.report(error, [address])
        raise
    match outcome:
        case Row() as row:
            chat.worker.receive(row)
        case Button() as button:
            questions.answer(button)
            return button.label
        case str(notice):
            return notice
    return ""


def _too_large(incoming: Incoming) -> str | None:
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
    return None
