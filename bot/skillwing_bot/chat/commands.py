"""Getting a command its turn, and the sandbox of the person whose request it serves."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, override

from skillwing.sandbox import Sandbox
from skillwing_bot.chat.request import Request
from skillwing_bot.chat.view import View


@dataclass(frozen=True, slots=True)
class _Waiting(View):
    """A view whose status stays the reason for a wait, whatever events arrive meanwhile."""

    reason: str = ""

    @property
    @override
    def status(self) -> str:
        return f"⏳ Waiting for another command to end: {self.reason}"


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
    request.display(_Waiting(**_fields(request.view), reason=reason))
    try:
        with request.chat.conversation.waiting():
            yield
    finally:
        request.display(View(**_fields(request.view)))


def _fields(view: View) -> dict[str, Any]:
    return {field.name: getattr(view, field.name) for field in fields(View)}
