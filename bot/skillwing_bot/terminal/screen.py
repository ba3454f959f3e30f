"""The interactive chat. The prompt stays open through a turn, with the live view above it."""

import asyncio
import signal
import time
from pathlib import Path

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.application import in_terminal
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout
from rich.console import Group, RenderableType

from skillwing import SkillwingError
from skillwing_bot.chat.feature import Feature
from skillwing_bot.messages import Letter
from skillwing_bot.settings import Settings
from skillwing_bot.store import transcript
from skillwing_bot.terminal import drawing
from skillwing_bot.terminal.channel import Terminal
from skillwing_bot.terminal.choices import Choices
from skillwing_bot.terminal.signals import on_ending
from skillwing_bot.terminal.text import harmless

RECALLED_ENTRIES = 200
SHOWN_ENTRIES = 4
QUIT = ("/quit", "/exit")
HINT = "/help lists the commands. Ctrl-C stops a turn, Ctrl-D leaves, Alt-Enter adds a line."


class _History(InMemoryHistory):
    def append_string(self, string: str) -> None:
        """The prompt would add each line, secrets included."""

    def remember(self, line: str) -> None:
        super().append_string(harmless(line))


class Screen:
    def __init__(self, settings: Settings, features: Feature) -> None:
        self._settings, self._features = settings, features
        self._terminal = Terminal(self._present)
        self._choices, self._history = Choices(), _History()
        self._hidden = False
        self._drawing = asyncio.Lock()
        listed = [f"/{c.name}" for c in features.commands.values() if c.description]
        self._prompt = PromptSession[str](
            self._message,
            history=self._history,
            is_password=Condition(lambda: self._hidden),
            completer=WordCompleter([*listed, QUIT[0]], sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            key_bindings=self._keys(),
            refresh_interval=0.5,
            erase_when_done=True,
        )
        self._prompt.app.min_redraw_interval = 0.05
        self._terminal.on_view = self._prompt.app.invalidate

    async def run(self) -> None:
        terminal = self._terminal
        with patch_stdout():
            async with terminal.running(self._settings, self._features):
                talking = asyncio.create_task(self._talk())
                on_ending(talking.cancel)
                # Between two prompts, Ctrl-C arrives as a signal.
                asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self._interrupt)
                await asyncio.wait([talking])  # It fails if the terminal is closed under it.
                if terminal.busy:
                    await terminal.stop()
                await terminal.settled()
        if not talking.cancelled():
            talking.result()

    async def _talk(self) -> None:
        await self._greet()
        while (line := await self._read()) not in QUIT:
            try:
                await self._take(line)
            except SkillwingError as error:
                await self._print(drawing.plain(str(error), "red"))

    async def _greet(self) -> None:
        chat, assistant = self._terminal.chat, self._terminal.assistant
        entries = await assistant.commit(transcript.since, chat.id, 0, RECALLED_ENTRIES)
        for entry in entries:
            if entry.speaker in ("user", "unanswered"):
                self._history.remember(entry.text)
        model = chat.record.model or self._settings.gemini_model
        await self._print(
            drawing.plain(f"Skillwing · {model} · {len(chat.skills)} skills\n{HINT}", "dim")
        )
        for entry in entries[-SHOWN_ENTRIES:]:
            if entry.id > chat.record.summarised and entry.speaker != "note":
                draw = drawing.markdown if entry.speaker == "assistant" else drawing.said
                await self._print(draw(entry.text))

    async def _read(self) -> str:
        try:
            return (await self._prompt.prompt_async(handle_sigint=False)).strip()
        except EOFError:
            return QUIT[0]

    async def _take(self, line: str) -> None:
        terminal = self._terminal
        if not line:
            return
        if choice := self._choices.take(line):
            await self._print(drawing.said(choice.button.label))
            await terminal.press(choice.letter, choice.position)
            return
        self._choices.withdraw(questions=not terminal.busy)
        if self._hidden:
            await self._print(drawing.said("(hidden)"))
            if not (name := await terminal.awaited_secret()):
                await self._print(
                    drawing.plain("That secret is no longer awaited, so I dropped it.")
                )
                self._hidden = False
                return
            # What is typed unseen under "secret" leaves no doubt, whatever its shape.
            if not (terminal.message(line).command or line.startswith(f"{name}=")):
                line = f"{name}={line}"
        else:
            self._history.remember(line)
            await self._print(drawing.said(line))
        await terminal.send(terminal.message(line))

    async def _present(self, letter: Letter, file: Path | None) -> None:
        out = letter.outgoing
        # Before the question is on the screen, so that no character of its answer is.
        hidden = bool(await self._terminal.awaited_secret())
        if hidden != self._hidden:
            self._prompt.default_buffer.reset()
            self._hidden = hidden
        if out.final:
            self._choices.withdraw()
        parts: list[RenderableType] = [drawing.plain(f"📎 {file}")] if file else []
        if out.text:
            parts.append(drawing.markdown(out.text) if out.markdown else drawing.plain(out.text))
        parts += [drawing.plain(row, "cyan") for row in self._choices.offer(letter)]
        if parts:
            await self._print(Group(*parts))

    async def _print(self, item: RenderableType) -> None:
        output = self._prompt.output
        async with self._drawing:
            text = await asyncio.to_thread(drawing.drawn, item, output.get_size().columns)
            async with in_terminal():
                output.write_raw(f"{text}\n")
                output.flush()

    def _message(self) -> ANSI:
        """The prompt, under the turn in progress."""
        above = ""
        if view := self._terminal.view:
            rows, columns = self._prompt.output.get_size()
            live = drawing.live(view, time.monotonic())
            above = drawing.drawn(live, columns - 1, last=max(1, rows - 3))
        return ANSI(above + ("secret " if self._hidden else "") + drawing.PROMPT)

    def _interrupt(self) -> None:
        terminal = self._terminal
        self._prompt.default_buffer.reset()
        if terminal.busy:
            self._choices.withdraw()
            terminal.assistant.spawn(terminal.stop())

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("c-c")
        def interrupt(event: KeyPressEvent) -> None:
            if self._terminal.busy or event.current_buffer.text:
                self._interrupt()
            else:
                event.app.exit(exception=EOFError)

        @keys.add("escape", "enter")
        def add_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        return keys
