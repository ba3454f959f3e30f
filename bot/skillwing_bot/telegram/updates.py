"""Telegram's messages in our own shape. Nothing here decides or downloads anything."""

import json
import re
from typing import Any

from telegram import (
    Bot,
    Message,
    MessageEntity,
    MessageOrigin,
    MessageOriginChannel,
    MessageOriginChat,
    MessageOriginHiddenUser,
    MessageOriginUser,
    Update,
    User,
)

from skillwing_bot.chat import holding, keys
from skillwing_bot.messages import Address, Attachment, Incoming, Person
from skillwing_bot.telegram.formatted import units

# Telegram Desktop cuts a long paste at the best break past half of 4,096, and does not mark it.
PASTE_PIECE = 2048
MAX_QUOTE = 4096
_UNREADABLE = "rich_message"
_OTHER_KINDS = ("story", "checklist", "paid_media", "game", "invoice", "giveaway")
_CORE = (
    "message_id",
    "message_thread_id",
    "is_topic_message",
    "date",
    "chat",
    "from",
    "sender_chat",
)


def parse(raw: dict[str, Any], bot: Bot) -> Update:
    """A message whose content the library cannot read still has a sender, who can be told so."""
    # Half an emoji, as in a name that was cut short, could not be stored.
    raw = json.loads(json.dumps(raw, ensure_ascii=False).encode(errors="replace"))
    try:
        return Update.de_json(raw, bot)
    except TypeError:
        if not (message := raw.get("message")):
            raise
    core = {key: message[key] for key in (*_CORE, "text") if key in message}
    return Update.de_json(raw | {"message": core | {_UNREADABLE: "text" not in core}}, bot)


def address(message: Message) -> Address:
    # Reply chains carry a thread id too, and the General topic refuses one.
    topic = message.message_thread_id if message.is_topic_message else None
    return Address(message.chat.id, topic or 0)


def person(user: User) -> Person:
    return Person(id=user.id, name=_name(user.full_name))


def sender(message: Message) -> Person:
    # An anonymous admin or a channel comes under a user id that all of them share.
    if chat := message.sender_chat:
        return Person(id=chat.id, name=_name(chat.effective_name or "Anonymous"))
    return person(message.from_user) if message.from_user else Person(id=message.chat.id)


def addressed(message: Message, me: User) -> bool:
    """In a group: a command that is not another bot's, a mention, or a reply to the bot."""
    text = message.text or message.caption or ""
    if command := re.match(r"/\w+(?:@(\w+))?(?:\s|$)", text):
        return not command[1] or command[1].lower() == (me.username or "").lower()
    replied = _replied(message)
    if replied and replied.from_user and replied.from_user.id == me.id:
        return True
    entities = (*message.entities, *message.caption_entities)
    mentioned = re.search(rf"(?i)(?<!\w)@{me.username}\b", text)
    return bool(mentioned) or any(e.user and e.user.id == me.id for e in entities)


def incoming(message: Message, me: User, *, edited: bool) -> Incoming | None:
    """None for a service message, which nobody expects an answer to."""
    text = re.sub(rf"(?i)^(/\w+)@{me.username}\b", r"\1", _text(message))
    replied = _replied(message)
    attachment = _attachment(message)
    others = replied and not (replied.from_user and replied.from_user.id == me.id)
    if replied and others and not (attachment or text.startswith("/")):
        theirs = _attachment(replied)  # "What is this?", under someone's photo or voice note.
        attachment = theirs and theirs.model_copy(update={"quoted": True})
    notes = [_forwarded(message.forward_origin), _described(message)]
    if not (text or attachment or notes[1]):
        return None
    quote = message.quote.text if message.quote else _text(replied) if replied else ""
    quoted_from = _text(replied) if replied else quote
    if (others or not replied) and keys.may_be_secret(quoted_from):
        quote = holding.WITHHELD
    return Incoming(
        sender=sender(message),
        text=text,
        message_id=message.message_id,
        attachment=attachment,
        context="\n".join(f"[{note}]" for note in notes if note),
        quote=quote[:MAX_QUOTE],
        reply_to=replied.message_id if replied else 0,
        edited=edited,
        more=not edited and (bool(message.media_group_id) or units(text) >= PASTE_PIECE),
        verbatim=not message.forward_origin,
    )


def _replied(message: Message) -> Message | None:
    # In a topic, every message counts as a reply to the one that opened it.
    replied = message.reply_to_message
    return None if replied and replied.forum_topic_created else replied


def _text(message: Message) -> str:
    """The text, followed by the addresses that its links hide."""
    entities = (*message.entities, *message.caption_entities)
    links = [e.url for e in entities if e.type == MessageEntity.TEXT_LINK and e.url]
    return "\n".join([message.text or message.caption or "", *links])


def _attachment(message: Message) -> Attachment | None:
    sticker = message.sticker
    still = sticker if sticker and not (sticker.is_animated or sticker.is_video) else None
    kinds = (
        (message.voice, "voice.ogg", "audio/ogg"),
        (message.photo[-1] if message.photo else None, "photo.jpg", "image/jpeg"),
        (message.video_note, "video-note.mp4", "video/mp4"),
        (message.video or message.animation, "video.mp4", "video/mp4"),
        (message.audio, "audio.mp3", "audio/mpeg"),
        (message.document, "file", "application/octet-stream"),
        (still, "sticker.webp", "image/webp"),
    )
    for file, name, mime_type in kinds:
        if file:
            return Attachment(
                id=file.file_id,
                name=getattr(file, "file_name", None) or name,
                mime_type=getattr(file, "mime_type", None) or mime_type,
                size=file.file_size or 0,
                seconds=file.to_dict().get("duration", 0),
                voice=file is message.voice,
            )
    return None


def _described(message: Message) -> str:
    """Content that is neither text nor a file."""
    if venue := message.venue:
        where = venue.location
        return f"Place: {venue.title}, {venue.address}, at {where.latitude}, {where.longitude}"
    if location := message.location:
        return f"Location: latitude {location.latitude}, longitude {location.longitude}"
    if sticker := message.sticker:
        return f"Sticker {sticker.emoji or ''}"
    if contact := message.contact:
        return f"Contact: {contact.first_name} {contact.last_name or ''}, {contact.phone_number}"
    if poll := message.poll:
        return f"Poll: {poll.question} ({'; '.join(option.text for option in poll.options)})"
    if dice := message.dice:
        return f"Threw {dice.emoji} and got {dice.value}"
    if any(getattr(message, kind) for kind in _OTHER_KINDS) or message.api_kwargs.get(_UNREADABLE):
        return "A kind of message that the bot cannot read"
    return ""


def _forwarded(origin: MessageOrigin | None) -> str:
    match origin:
        case MessageOriginUser():
            name = origin.sender_user.full_name
        case MessageOriginHiddenUser():
            name = origin.sender_user_name
        case MessageOriginChat():
            name = origin.sender_chat.effective_name or "a chat"
        case MessageOriginChannel():
            name = origin.chat.effective_name or "a channel"
        case _:
            return ""
    return f"Forwarded from {_name(name)}"


def _name(name: str) -> str:
    """Without what could pass for a role, or for the end of a `[name]`."""
    return re.sub(r"[\[\]()\s]+", " ", name).strip()
