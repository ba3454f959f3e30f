"""What people send besides text. A voice note becomes words, and anything else a file."""

import asyncio
import re
from pathlib import Path
from typing import TYPE_CHECKING

from skillwing import MAX_MEDIA_BYTES, MEDIA_TYPES, Media
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Attachment, Outgoing
from skillwing_bot.speech import SpeechError
from skillwing_bot.store import Session, inbox, outbox

if TYPE_CHECKING:
    from skillwing_bot.chat.session import ChatSession

UPLOADS = "uploads"
ECHO = "🎙"


async def transcribe(request: Request) -> None:
    """Echo a voice note's words and put them in its place, so that it is transcribed once."""
    assistant, chat, row = request.assistant, request.chat, request.rows[0]
    if row.incoming.edited or not ((voice := row.incoming.attachment) and voice.voice):
        return
    assistant.budget.check(chat)
    request.busy(f"{ECHO} Listening")
    await assistant.speech.warm_up()
    data = await assistant.channel.download(voice)
    heard = await assistant.speech.transcribe(data, voice.mime_type, voice.seconds)
    if not heard.text:
        await assistant.commit(assistant.budget.charge, chat, heard.usage)
        raise SpeechError("I heard no words in that voice note. Try again, or record it anew.")
    said = {"text": "\n".join(filter(None, (heard.text, row.incoming.text))), "spoken": True}
    words = {"quote": heard.text} if voice.quoted else said  # Another's words are not the sender's.
    row.incoming = row.incoming.model_copy(update={"attachment": None, **words})
    echo = Outgoing(text=f"{heard.flag or ECHO} {heard.text}", reply_to=row.incoming.message_id)

    def store(session: Session) -> None:
        inbox.rewrite(session, row)
        outbox.add(session, chat.record, echo)
        assistant.budget.charge(session, chat, heard.usage)

    await assistant.commit(store)


async def fetch(request: Request) -> list[Media]:
    """Put the request's files in the workspace. Returns those that the model can take directly."""
    chat = request.chat
    media: list[Media] = []
    for row in request.rows:
        if not (attachment := row.incoming.attachment):
            continue
        request.busy("📎 Fetching")
        data = await request.assistant.channel.download(attachment)
        path = chat.workspace / UPLOADS / f"{row.id}-{safe_name(attachment.name)}"
        await save(chat, path, data)
        room = MAX_MEDIA_BYTES - sum(len(each.data) for each in media)
        if direct := _is_media(attachment) and 0 < len(data) <= room:
            media.append(Media(data, attachment.mime_type))
        how = "attached" if direct else "not attached; use your tools on it"
        request.files[row.id] = f"[File {path}: {attachment.mime_type}, {len(data):,} bytes, {how}]"
    return media


async def save(chat: ChatSession, path: Path, data: bytes) -> None:
    """Write a file in the workspace, if the chat's space has room for it."""

    def write() -> None:
        with chat.sandbox().create(path) as file:
            file.write(data)

    async with chat.assistant.spaces.room_for(chat, len(data), chat.workspace):
        await asyncio.to_thread(write)


def safe_name(name: str) -> str:
    """One harmless path component that keeps the name readable and its extension."""
    cleaned = re.sub(r"[^\w.-]+", "_", re.split(r"[/\\]", name)[-1]).strip("._") or "file"
    stem, dot, extension = cleaned.rpartition(".") if "." in cleaned else (cleaned, "", "")
    return f"{stem[:45]}{dot}{extension[:10]}"


def _is_media(attachment: Attachment) -> bool:
    # Text is cheaper to read in part with a tool than to carry whole in every request.
    textual = attachment.mime_type.startswith("text/") or attachment.mime_type.endswith("json")
    return attachment.mime_type in MEDIA_TYPES and not textual and "gif" not in attachment.mime_type
