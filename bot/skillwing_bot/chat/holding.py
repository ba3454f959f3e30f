"""Keeping keys out of the inbox, and so out of everything that comes after it.

A message that plainly answers the one open prompt is saved. Whenever there is doubt, the message
is held and its sender is asked. All of this runs within the transaction that takes a message in.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from skillwing.skills import is_plain_setting, looks_like_a_secret
from skillwing_bot.chat import keys
from skillwing_bot.messages import Button, Incoming, Outgoing
from skillwing_bot.store import Session, held, outbox, secrets
from skillwing_bot.store.tables import Chat, Held, Prompt, Secret

SAVE, REPLACE, DELETE = "held.save", "held.replace", "held.delete"
RELEASE, SKIP = "held.release", "held.skip"
CHOICES = (SAVE, REPLACE, DELETE, RELEASE, SKIP)
REMOVE_SECRET = "secret.undo"
WITHHELD = "a message that may be a secret, so it is not shown"
MAX_PARTS = 50
_MAX_OFFERS = 6


class Need(BaseModel, frozen=True):
    """A secret or a plain setting that one skill wants in one chat."""

    chat_id: int
    skill: str
    name: str

    @property
    def skill_name(self) -> str:
        return re.split(r"[/ ]", self.skill)[-1]


@dataclass(frozen=True, slots=True)
class Ordinary:
    """The message goes to the inbox."""


@dataclass(frozen=True, slots=True)
class Answer:
    """The message is the value that was asked for."""

    need: Need
    value: str


@dataclass(frozen=True, slots=True)
class NextPart:
    """The message goes on with an album or a paste that is held."""

    of: Held


@dataclass(frozen=True, slots=True)
class Doubt:
    """The message may be a secret. `at_prompt` says that one is open in this very chat."""

    needs: Sequence[Need]
    at_prompt: bool


type Verdict = Ordinary | Answer | NextPart | Doubt


def judge(session: Session, chat: Chat, incoming: Incoming, declared: Sequence[Need]) -> Verdict:
    """`declared` are the skills that want a NAME that the message gives a value."""
    if incoming.automatic:
        return Ordinary()
    text = incoming.text
    is_key = keys.may_be_secret(text) or keys.bare(text) in secrets.to_mask(session, chat.id)
    if incoming.command and not is_key:
        return Ordinary()
    if earlier := _continued(session, chat, incoming):
        return NextPart(earlier)

    prompts = secrets.prompts_for(session, chat.peer, incoming.sender.id)
    here = [prompt for prompt in prompts if prompt.chat_id == chat.id]
    if answer := _answer(here, incoming):
        return answer

    if names := {each.name for each in keys.named_lines(text)}:
        known = [*map(_need, prompts), *map(_need, secrets.of_chat(session, chat.id)), *declared]
        if wanting := [need for need in dict.fromkeys(known) if need.name in names]:
            return Doubt(wanting, at_prompt=bool(here))
    if is_key or here or (incoming.edited and _was_secret(session, chat, incoming.message_id)):
        return Doubt([_need(prompt) for prompt in here or prompts], at_prompt=bool(here))
    return Ordinary()


def hold(session: Session, chat: Chat, parts: Sequence[Incoming], doubt: Doubt) -> None:
    """Keep a message apart, and ask its sender what it is."""
    id, incoming = held.add(session, chat.id, parts).id, parts[0]
    needs = doubt.needs[:_MAX_OFFERS]
    if not chat.address.private:
        needs = [need for need in needs if is_plain_setting(need.name)]
    buttons = [_save_button(session, id, need) for need in needs]
    buttons.append(Button(label="It is a secret: just delete it", action=DELETE, argument=str(id)))
    if doubt.at_prompt:
        buttons.append(Button(label="No, and stop asking", action=SKIP, argument=str(id)))
    buttons.append(Button(label="No, answer it", action=RELEASE, argument=str(id)))
    names = " or ".join(dict.fromkeys(need.name for need in needs))
    question = f"Is that {names}?" if names else "Is that a secret?"
    card = Outgoing(
        text=f"🔒 {question} The model does not see it until you say.",
        buttons=[[button] for button in buttons],
        only=incoming.sender.id,
        reply_to=incoming.message_id,
    )
    outbox.add(session, chat, card)


def is_given(session: Session, need: Need) -> bool:
    return secrets.value(session, need.chat_id, need.skill, need.name) is not None


def save(session: Session, chat: Chat, answer: Answer, messages: Sequence[Incoming]) -> None:
    """Store a value. A secret's messages are deleted, and a plain setting is shown."""
    need, message_id = answer.need, None
    if is_plain_setting(need.name):
        text = f"🔑 I saved {answer.value} as {need.name}."
    else:
        text = f"🔑 I saved that as {need.name}."
    if not is_plain_setting(need.name) or any(keys.may_be_secret(m.text) for m in messages):
        message_id = messages[0].message_id
        delete(session, chat, messages)
    secrets.save(session, Secret(**need.model_dump(), value=answer.value, message_id=message_id))
    undo = Button(label="Remove it", action=REMOVE_SECRET, argument=need.model_dump_json())
    outbox.add(session, chat, Outgoing(text=text, buttons=[[undo]], only=messages[0].sender.id))


def delete(session: Session, chat: Chat, messages: Sequence[Incoming]) -> None:
    for message in messages:
        outbox.add(session, chat, Outgoing(deletes=message.message_id))


def after_edit(session: Session, chat: Chat, edit: Incoming) -> list[Incoming] | None:
    """If an edit is of a held message, what is to be judged anew. None if it is of another."""
    for each in held.of_chat(session, chat.id):
        messages = held.messages(each)
        for index, message in enumerate(messages):
            if message.message_id != edit.message_id:
                continue
            if message.text == edit.text:
                return []
            # The old question goes, or a tap that was meant for the old words would free these.
            held.take(session, chat.id, each.id)
            messages[index] = message.model_copy(update={"text": edit.text})
            return messages
    return None


def is_new_secret(session: Session, chat: Chat, edit: Incoming) -> bool:
    """Whether an edit changes a message that was saved as a secret, and could not be deleted."""
    if not secrets.came_in(session, chat.id, edit.message_id):
        return False
    return keys.value_of(edit.text) not in secrets.to_mask(session, chat.id)


def without_secret_quote(session: Session, chat: Chat, incoming: Incoming) -> Incoming:
    """A reply carries the message that it points at, which may be a held one."""
    if not (incoming.reply_to and _was_secret(session, chat, incoming.reply_to)):
        return incoming
    file = incoming.attachment
    own_file = None if file and file.quoted else file
    return incoming.model_copy(update={"quote": WITHHELD, "attachment": own_file})


def _was_secret(session: Session, chat: Chat, message_id: int) -> bool:
    """Whether a message was saved as a secret, or is held as perhaps one."""
    waiting = (
        message for each in held.of_chat(session, chat.id) for message in held.messages(each)
    )
    is_held = any(message.message_id == message_id for message in waiting)
    return is_held or secrets.came_in(session, chat.id, message_id)


def _answer(prompts: Sequence[Prompt], incoming: Incoming) -> Answer | None:
    """The prompt that a message answers beyond doubt, if there is one."""
    if incoming.attachment and not incoming.attachment.quoted:
        return None
    named = keys.named(incoming.text)
    # A key can hold a colon, as a bot's token does.
    if named and (named.sign == "=" or looks_like_a_secret(named.name.upper())):
        asked = [prompt for prompt in prompts if prompt.name == named.name]
        if len(asked) != 1 or named.sign != "=":
            return None
        if is_plain_setting(named.name):
            fits = " " not in named.value and not keys.is_key(named.value)
        else:
            is_whole = keys.is_whole_key(named.value) and len(incoming.text) < keys.MESSAGE_LIMIT
            fits = is_whole or not incoming.more
        return Answer(_need(asked[0]), named.value) if fits else None
    if len(prompts) != 1 or prompts[0].abandoned:
        return None
    has_the_shape = keys.is_setting if is_plain_setting(prompts[0].name) else keys.is_whole_key
    if has_the_shape(incoming.text):
        return Answer(_need(prompts[0]), keys.bare(incoming.text))
    return None


def _continued(session: Session, chat: Chat, incoming: Incoming) -> Held | None:
    """The held album or paste that a message is the next part of."""
    for each in held.of_chat(session, chat.id) if incoming.follows else ():
        messages = held.messages(each)
        if messages[-1].message_id != incoming.follows or len(messages) >= MAX_PARTS:
            continue
        so_far = keys.value_of(keys.joined([message.text for message in messages]))
        if keys.is_key(so_far):
            return None if keys.is_whole_key(so_far) else each
        # A key that follows a long letter must not be freed along with it.
        return None if keys.may_be_secret(incoming.text) else each
    return None


def _save_button(session: Session, held_id: int, need: Need) -> Button:
    action, verb = (REPLACE, "replace") if is_given(session, need) else (SAVE, "save as")
    label = f"Yes, {verb} {need.name} for {need.skill_name}"
    return Button(label=label, action=action, argument=f"{held_id} {need.model_dump_json()}")


def _need(of: Prompt | Secret) -> Need:
    return Need(chat_id=of.chat_id, skill=of.skill, name=of.name)
