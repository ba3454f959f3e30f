"""Sending back files, photos and generated images."""

import asyncio
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from skillwing import Agent, Capability, Refused, ToolEnded
from skillwing.sandbox import Sandbox
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import Context, Request
from skillwing_bot.chat.session import ChatSession
from skillwing_bot.messages import Outgoing

feature = Feature()
MAX_BYTES = 50 * 10**6
MAX_PHOTO_BYTES = 10**7
_PHOTOS = (".jpg", ".jpeg", ".png", ".webp")


@feature.tool()
async def send_file(context: Context, path: str) -> str:
    """Send the user a file or picture from the workspace."""
    chat = context.state.chat
    await _send(context.state, chat.sandbox(chat.skills.readable()), Path(path))
    return "Sent."


@feature.capabilities
def images(chat: ChatSession) -> Iterable[Capability]:
    return [] if chat.assistant.settings.local_model_url else [Capability.GENERATE_IMAGE]


@feature.on_agent
def send_generated_images(chat: ChatSession, agent: Agent) -> None:
    def keep(image: Path) -> Path:
        with chat.sandbox().create(kept := Path("images", image.name)) as copy:
            copy.write(image.read_bytes())
        return kept

    @agent.on(ToolEnded)
    async def send(event: ToolEnded) -> None:
        if event.call.name == Capability.GENERATE_IMAGE and event.outcome == "ok" and chat.request:
            made = json.loads(event.output)["output_path"].removeprefix("file://")
            kept = await asyncio.to_thread(keep, Path(made))
            await _send(chat.request, chat.sandbox(), kept)


async def _send(request: Request, sandbox: Sandbox, path: Path) -> None:
    size = 0

    def copy(to: Path) -> None:
        nonlocal size
        with sandbox.open(path) as source:
            if not 0 < (size := os.fstat(source.fileno()).st_size) <= MAX_BYTES:
                raise Refused(f"{path} has {size:,} bytes, and Telegram takes 1 byte to 50 MB.")
            with to.open("wb") as target:
                shutil.copyfileobj(source, target)

    file = await request.chat.spool(copy)
    photo = path.suffix.lower() in _PHOTOS and size <= MAX_PHOTO_BYTES
    await request.will(f"sending {path.name}")
    await request.chat.post(
        Outgoing(file=file, file_name=path.name, kind="photo" if photo else "document")
    )
