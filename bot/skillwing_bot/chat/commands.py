"""Getting a command its turn, and the sandbox of the person whose request it serves."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from skillwing.sandbox import Sandbox
from skillwing_bot.chat.request import Request


@asynccontextmanager
async def turn_to_run(
    request: Request, also_readable: Sequence[Path] = ()
) -> AsyncIterator[Sandbox]:
    """Wait for a slot, and hold it. Ask any questions first, since others may be waiting for it."""
    chat, spaces = request.chat, request.assistant.spaces
    async with spaces.slots.hold(chat.space, request.sender.id, partial(_waiting, request)):
        sandbox = chat.sandbox(also_readable, home=await chat.home_of(request.sender))
        sandbox.quota = await spaces.quota(chat)
        yield sandbox


@contextmanager
def _waiting(request: Request, reason: str) -> Iterator[None]:
    request.display(replace(request.view, delay=f"Waiting for another command to end: {reason}"))
    try:
        with request.clocks_stopped():
            yield
    finally:
        request.display(replace(request.view, delay=""))
