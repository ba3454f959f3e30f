"""Sending back files, photos and generated images."""

import asyncio
import os
from collections.abc import Sequence
from mimetypes import guess_type
from pathlib import Path
from secrets import token_hex
from typing import BinaryIO

from skillwing import MAX_MEDIA_BYTES, Media, Refused
from skillwing.sandbox import Sandbox
from skillwing_bot.chat import attachments
from skillwing_bot.chat.channel import MAX_UPLOAD
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import Context, Request
from skillwing_bot.messages import Outgoing

feature = Feature()
MAX_PHOTO_BYTES = 10**7
_PHOTOS = (".jpg", ".jpeg", ".png", ".webp")


@feature.tool()
async def send_file(context: Context, path: str) -> str:
    """Send the user a file or picture from the workspace."""
    await _send(context.state, await _sandbox(context.state), Path(path))
    return "Sent."


@feature.tool(
    deferred=True, when=lambda settings: bool(settings.api_key or settings.vertex_project)
)
async def generate_image(context: Context, prompt: str, pictures: Sequence[str] = ()) -> str:
    """Make a picture and send it. `pictures` are paths of up to 3 to start from."""
    request, chat = context.state, context.state.chat
    sandbox = await _sandbox(request)

    def read(path: str) -> Media:
        with sandbox.open(path) as file:
            return Media(file.read(MAX_MEDIA_BYTES + 1), guess_type(path)[0] or "image/webp")

    # First, because a picture is paid for even if it cannot be kept.
    await request.assistant.spaces.require_room(chat, 0, chat.spool_folder)
    given = [await asyncio.to_thread(read, path) for path in pictures[:3]]
    image, usage = await request.assistant.speech.draw(prompt, given)
    request.used += usage
    path = Path("images", f"{token_hex(4)}.{image.mime_type.partition('/')[2]}")
    await attachments.save(chat, path, image.data)
    await _send(request, sandbox, path)
    return f"Sent, and saved as {path}."


async def _sandbox(request: Request) -> Sandbox:
    chat = request.chat
    return chat.sandbox(chat.skills.readable(), home=await chat.home_of(request.sender))


async def _send(request: Request, sandbox: Sandbox, path: Path) -> None:
    chat, spooled = request.chat, await request.chat.spool_path()
    with await asyncio.to_thread(sandbox.open, path) as source:
        size = os.fstat(source.fileno()).st_size
        if not 0 < size <= MAX_UPLOAD:
            raise Refused(f"{path} has {size:,} bytes, and Telegram takes 1 byte to 50 MB.")
        async with request.assistant.spaces.room_for(chat, size, chat.spool_folder):
            await asyncio.to_thread(_copy, source, size, spooled)
    await request.will(f"sending {path.name}")
    photo = path.suffix.lower() in _PHOTOS and size <= MAX_PHOTO_BYTES
    await chat.post(
        Outgoing(file=spooled.name, file_name=path.name, kind="photo" if photo else "document")
    )


def _copy(source: BinaryIO, size: int, to: Path) -> None:
    """No more than `size` bytes, because a command can make the file grow meanwhile."""
    try:
        with to.open("wb") as target:
            while size and (part := source.read(min(size, 2**20))):
                size -= target.write(part)
    except BaseException:
        to.unlink(missing_ok=True)
        raise
