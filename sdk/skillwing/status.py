"""One self-overwriting line that says what an agent is doing. It knows only the agent's hooks."""

import asyncio
import os
import sys
import threading
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TextIO

from skillwing.events import (
    TextDelta,
    ThoughtDelta,
    ToolEnded,
    ToolStarted,
    TurnEnded,
    TurnFailed,
    TurnStarted,
    WsMessage,
)

_ERASE = "\r\x1b[K"
_TICK_SECONDS = 0.1


class Observable(Protocol):
    def on(self, event: str, observer: Callable[[Any], object]) -> None: ...


class StatusLine:
    """Shows each of the agent's turns on `file`, by default stderr, if that is a terminal."""

    def __init__(self, agent: Observable, file: TextIO | None = None) -> None:
        self._file = file or sys.stderr
        self._state, self._shown = "", ""
        self._tools: dict[str, str] = {}
        self._messages = self._pauses = 0
        self._began = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._drawing = threading.RLock()  # Plain tools and approvers pause from their threads.
        if self._file.isatty() and os.getenv("TERM") != "dumb":
            agent.on("*", self._observe)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Take the line away, to print or to ask something. End what you print with a newline."""
        with self._drawing:
            self._pauses += 1
            self._draw()
        try:
            yield
        finally:
            with self._drawing:
                self._pauses -= 1

    def _observe(self, event: object) -> None:
        with self._drawing:
            match event:
                case WsMessage(direction):
                    self._messages += direction == "received"
                    return  # Frames come by the hundred, so the next tick shows them.
                case TurnStarted():
                    self._state, self._messages, self._began = "⏳ Waiting", 0, time.monotonic()
                    self._tick()
                case ThoughtDelta():
                    self._state = "💭 Thinking"
                case TextDelta():
                    self._state = "💬 Answering"
                case ToolStarted(call):
                    self._state, self._tools[call.id] = "⏳ Waiting", call.name
                case ToolEnded(call):
                    self._tools.pop(call.id, None)
                case TurnEnded() | TurnFailed() if self._timer:
                    self._timer.cancel()
                    self._timer, self._tools = None, {}
            self._draw()

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)
        with self._drawing:
            self._draw()

    def _draw(self) -> None:
        line = self._line() if self._timer and not self._pauses else ""
        if line != self._shown:
            self._shown = line
            self._file.write(_ERASE + line)
            self._file.flush()

    def _line(self) -> str:
        doing = "🔧 " + ", ".join(self._tools.values()) if self._tools else self._state
        messages = f"{self._messages} message{'' if self._messages == 1 else 's'}"
        counts = f" · {time.monotonic() - self._began:.1f}s · {messages}"
        # One column spare: a line that wraps cannot be overwritten.
        room = (os.get_terminal_size(self._file.fileno()).columns or 80) - 1
        return _fitted(_fitted(doing, max(room - len(counts), 2)) + counts, room)


def _fitted(text: str, columns: int) -> str:
    """The start of the text, without control characters: an MCP server chooses its tools' names."""
    kept = ""
    for character in filter(str.isprintable, text):
        columns -= 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if columns < 0:
            break
        kept += character
    return kept
