"""Letters as Bot API calls, and what to send instead when Telegram refuses one."""

import asyncio
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from telegram import (
    Bot,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    LinkPreviewOptions,
    MessageEntity,
    ReplyParameters,
)
from telegram.error import BadRequest, TelegramError, TimedOut

from skillwing_bot.chat.channel import spooled
from skillwing_bot.chat.markdown_cost import MAX_COST, cost
from skillwing_bot.messages import Letter, Outgoing
from skillwing_bot.telegram import client
from skillwing_bot.telegram.render import Formatted, literal, plain, render, split
from skillwing_bot.telegram.split import MAX_UNITS

MAX_MESSAGES = 5
"""A text that would take more goes as a file."""
NOT_DELETED = "⚠️ Telegram would not let me delete your message. Delete it yourself."
TOO_LONG = "This is too long for the chat, so here it is as a file."
NOT_FORMATTED = "I could not format this for the chat, so here it is as a file."
READ_IT_FIRST = "Read all of it before you tap a button."
NO_BUTTONS = "Its buttons are left out. If I am waiting for one, send /stop and ask again."
NOT_SENT = "⚠️ I could not send a message that I had for you. The log has the cause. Ask again."
_CLOSED_CHAT = ("chat not found", "rights to send text", "rights to send a message")
_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)


@dataclass(frozen=True, slots=True)
class Call:
    """One call. It edits, deletes, uploads or sends, according to the fields that are set."""

    topic: int = 0
    text: Formatted | None = None
    keyboard: InlineKeyboardMarkup | None = None
    reply_to: int | None = None
    edits: int | None = None
    deletes: int | None = None
    """With it, `text` is what to say if the message stays."""
    file: Path | bytes | None = None
    file_name: str = ""
    kind: str = "document"


def plan(letter: Letter, data_dir: Path) -> list[Call]:
    """The calls that are left. A text is always cut alike, so delivery can resume part-way."""
    out, topic = letter.outgoing, letter.address.topic
    if out.deletes:
        return [Call(topic, plain(NOT_DELETED), deletes=out.deletes)]
    if out.replaces and not out.text:
        return [Call(topic, edits=out.replaces)]
    parts = _parts(out)
    if parts is None:
        note = f"{TOO_LONG} {READ_IT_FIRST}" if out.buttons else TOO_LONG
        calls = [*_attachment(letter, data_dir), _as_file(letter, note)]
    else:
        parts_done = max(0, letter.parts_sent - bool(out.file))
        calls = [*_attachment(letter, data_dir), *(Call(topic, p) for p in parts[parts_done:])]
    if calls and not letter.parts_sent:
        edits = None if calls[0].file else out.replaces
        calls[0] = replace(calls[0], reply_to=out.reply_to, edits=edits)
    if calls:
        calls[-1] = replace(calls[-1], keyboard=_keyboard(letter))
    return calls


def plan_plainly(letter: Letter, data_dir: Path, *, buttons: bool = True) -> list[Call]:
    """The whole text in one call, with nothing rendered or cut."""
    out, calls = letter.outgoing, _attachment(letter, data_dir)
    text = NOT_DELETED if out.deletes else out.text
    note = f"\n\n{NO_BUTTONS}" if out.buttons and not buttons else ""
    if len(text + note) > MAX_UNITS // 2:  # A character can take two units.
        calls.append(_as_file(letter, NOT_FORMATTED + note))
    elif text:
        # As code, in which an @name notifies nobody.
        calls.append(Call(letter.address.topic, plain(text, "pre") + plain(note)))
    if calls and buttons:
        calls[-1] = replace(calls[-1], keyboard=_keyboard(letter))
    return calls


def plan_apology(letter: Letter, data_dir: Path) -> list[Call]:
    return [Call(letter.address.topic, Formatted(NOT_SENT))]


def _parts(out: Outgoing) -> list[Formatted] | None:
    """The text as messages, or None if they would be too many."""
    if (cost(out.text) if out.markdown else len(out.text)) > MAX_COST:
        return None
    parts = split(render(out.text)) if out.markdown else []
    parts = parts or split(literal(out.text))
    return parts if len(parts) <= MAX_MESSAGES else None


def _attachment(letter: Letter, data_dir: Path) -> list[Call]:
    """The letter's own file, which is its first part, unless that is sent."""
    out = letter.outgoing
    if not out.file or letter.parts_sent:
        return []
    file = spooled(data_dir, out.file)
    return [Call(letter.address.topic, file=file, file_name=out.file_name, kind=out.kind)]


def _as_file(letter: Letter, note: str) -> Call:
    """All of the text, even if some of it has gone as messages."""
    out = letter.outgoing
    name = "answer.md" if out.markdown else "message.txt"
    data = out.text.encode(errors="replace")
    return Call(letter.address.topic, Formatted(note), file=data, file_name=name)


async def perform(bot: Bot, peer: int, call: Call) -> int | None:
    """Make the call. Returns the id of the message, if it sent a new one."""
    if call.deletes:
        await bot.delete_message(peer, call.deletes)
        return None
    words = content(call.text) | {"link_preview_options": _NO_PREVIEW} if call.text else {}
    if call.edits:
        edit = {"chat_id": peer, "message_id": call.edits, "reply_markup": call.keyboard}
        await client.call(
            bot, "editMessageText" if words else "editMessageReplyMarkup", edit | words
        )
        return None
    reply = call.reply_to and ReplyParameters(call.reply_to, allow_sending_without_reply=True)
    where: dict[str, Any] = {
        "message_thread_id": call.topic or None,
        "reply_markup": call.keyboard,
        "reply_parameters": reply or None,
    }
    if call.file is None:
        sent = await client.call(bot, "sendMessage", {"chat_id": peer} | where | words)
        return int(sent["message_id"])
    data = (
        await asyncio.to_thread(call.file.read_bytes) if isinstance(call.file, Path) else call.file
    )
    where |= {"filename": call.file_name, "caption": call.text.text if call.text else None}
    upload: Any = {"photo": bot.send_photo, "voice": bot.send_voice}.get(
        call.kind, bot.send_document
    )
    return int((await upload(peer, data, **where)).id)


def refused(call: Call, error: TelegramError, failures: int) -> bool:
    """Whether the same call would fail for ever, and hold up all that is behind it."""
    too_slow = call.file is not None and isinstance(error, TimedOut) and failures > 4
    return isinstance(error, BadRequest) or "too large" in error.message.lower() or too_slow


def pointless(call: Call, error: TelegramError | OSError) -> bool:
    """Whether, after this refusal, there is nothing to gain by sending anything in its place."""
    reason = str(error).lower()
    if call.deletes:
        return "not found" in reason
    only_removes_buttons = bool(call.edits) and not call.text
    return only_removes_buttons or any(each in reason for each in ("not modified", *_CLOSED_CHAT))


def cannot_edit(error: TelegramError | OSError) -> bool:
    return any(each in str(error).lower() for each in ("to edit", "edited", "message_id"))


def instead(call: Call, error: TelegramError | OSError) -> Call | None:
    """A simpler call to try after this one was refused, if there is one."""
    reason = str(error).lower()
    if call.deletes:
        return replace(call, deletes=None)
    if call.topic and ("thread" in reason or "topic" in reason):
        return replace(call, topic=0)
    if call.edits and cannot_edit(error):
        return replace(call, edits=None)
    if call.file is not None:
        if call.kind != "document" and isinstance(error, BadRequest):
            return replace(call, kind="document")
        if call.keyboard:
            return None  # Nobody may be asked to approve what they were not shown.
        told = f"⚠️ I could not send {call.file_name}: {reason}. Ask for it in another form."
        return replace(call, file=None, text=literal(told))
    if call.text and call.text.entities:
        quiet = literal(call.text.text)  # With no entities at all, its @names would notify.
        return replace(call, text=quiet if quiet != call.text else plain(quiet.text))
    if call.edits or call.reply_to:
        return replace(call, edits=None, reply_to=None)
    return None


def content(text: Formatted) -> dict[str, Any]:
    return {"text": text.text, "entities": [MessageEntity(**asdict(e)) for e in text.entities]}


def _keyboard(letter: Letter) -> InlineKeyboardMarkup | None:
    rows, index = [], 0
    for row in letter.outgoing.buttons:
        rows.append(
            [
                InlineKeyboardButton(button.label[:64], callback_data=f"{letter.menu}:{index + i}")
                for i, button in enumerate(row)
            ]
        )
        index += len(row)
    return InlineKeyboardMarkup(rows) if rows else None
