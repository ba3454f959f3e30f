"""One question with nobody watching: the answer on standard output, all else on standard error."""

import dataclasses
import json
import re
import sys
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

from skillwing import Event, TurnEnded, TurnStarted
from skillwing_bot.chat import holding
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.questions import ANSWER, CANCEL_SECRET
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Attachment, Letter
from skillwing_bot.settings import Settings
from skillwing_bot.terminal.channel import Terminal
from skillwing_bot.terminal.signals import on_ending
from skillwing_bot.terminal.text import harmless

NEEDS_YOU = "That needs your answer, so I stopped. Ask again in `skillwing chat`."


class Exit(IntEnum):
    ANSWERED = 0
    FAILED = 1
    UNFINISHED = 3
    INTERRUPTED = 130
    BROKEN_PIPE = 141


class Question:
    def __init__(self, *, as_json: bool) -> None:
        self._json = as_json
        self._terminal = Terminal(self._present)
        self._asked: set[int] = set()
        """Empty while what an earlier run left is still being finished."""
        self._plain_answer = False
        """A command has no turn, and its plain reply is the answer."""
        self._exit = Exit.ANSWERED

    async def ask(
        self, settings: Settings, features: Feature, text: str, files: Sequence[Attachment]
    ) -> Exit:
        terminal = self._terminal
        features.on_event(self._observe)
        async with terminal.running(settings, features):
            on_ending(lambda: self._stop(Exit.INTERRUPTED))
            await terminal.settled()
            if self._exit is not Exit.INTERRUPTED:
                messages = [*(terminal.message("", file) for file in files), terminal.message(text)]
                self._asked, self._exit = {each.message_id for each in messages}, Exit.ANSWERED
                self._plain_answer = bool(messages[-1].command)
                await terminal.send(*messages)
                await terminal.settled()
        return self._exit

    def _stop(self, why: Exit) -> None:
        self._exit = max(self._exit, why)
        self._terminal.assistant.spawn(self._terminal.stop())

    async def _observe(self, request: Request, event: Event) -> None:
        if request.incoming.message_id not in self._asked:
            return
        self._plain_answer = False
        if isinstance(event, TurnEnded) and event.reason != "done":
            self._exit = max(self._exit, Exit.UNFINISHED)
        if self._json:
            fields = {} if isinstance(event, TurnStarted) else dataclasses.asdict(event)
            self._emit(re.sub(r"\B(?=[A-Z])", "_", type(event).__name__).lower(), **fields)

    async def _present(self, letter: Letter, file: Path | None) -> None:
        out = letter.outgoing
        actions = {button.action for row in out.buttons for button in row}
        waits = bool(actions & {ANSWER, CANCEL_SECRET}) and self._terminal.busy
        is_held = holding.RELEASE in actions
        waits = waits or is_held
        failed = out.reply_to in self._asked and not (out.markdown or file or is_held)
        if failed:
            self._exit = max(self._exit, Exit.FAILED)
        answers = out.final if out.markdown else self._plain_answer and not (self._exit or waits)
        kind = "error" if failed else "answer" if answers and self._asked else "notice"
        if file:
            self._tell("file", str(file))
        if out.text:
            self._tell(kind, out.text)
        if waits:
            self._tell("error", NEEDS_YOU)
            self._stop(Exit.UNFINISHED)

    def _tell(self, kind: str, text: str) -> None:
        if self._json and self._asked:
            self._emit(kind, text=text)
        elif kind == "answer":
            self._write(harmless(text).rstrip("\n"))
        else:
            print(harmless(text), file=sys.stderr)

    def _emit(self, kind: str, /, **fields: object) -> None:
        # ASCII only, which also escapes every control character.
        self._write(json.dumps({"type": kind, **fields}, default=str))

    def _write(self, line: str) -> None:
        if self._exit is not Exit.BROKEN_PIPE:
            try:
                print(line, flush=True)
            except BrokenPipeError:
                self._stop(Exit.BROKEN_PIPE)
