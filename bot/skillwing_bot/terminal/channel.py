"""The terminal as a chat's `Channel`, and the assistant started on it."""

import asyncio
import io
import itertools
import logging
import shutil
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from skillwing import SkillwingError
from skillwing.skills import is_plain_setting
from skillwing_bot import logs
from skillwing_bot.chat import intake, work
from skillwing_bot.chat.assistant import Assistant
from skillwing_bot.chat.attachments import safe_name
from skillwing_bot.chat.channel import spooled
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.session import ChatSession
from skillwing_bot.chat.view import View
from skillwing_bot.health import TERMINAL_LOCK, AlreadyRunning, sole_instance
from skillwing_bot.messages import TERMINAL, Address, Arrival, Attachment, Incoming, Letter, Person
from skillwing_bot.settings import Settings
from skillwing_bot.store import Database, inbox, outbox, secrets
from skillwing_bot.terminal.text import harmless

log = logging.getLogger(__name__)
YOU = Person(id=0, name="Owner")
Present = Callable[[Letter, Path | None], Awaitable[None]]
"""Shows a letter, and where its file was put if it has one."""


class TerminalError(SkillwingError):
    pass


class Terminal:
    assistant: Assistant
    chat: ChatSession

    def __init__(self, present: Present) -> None:
        self.view: View | None = None
        self.on_view: Callable[[], None] = lambda: None
        self._present = present
        self._letters = asyncio.Queue[Letter]()
        self._message_ids = itertools.count(1)

    @asynccontextmanager
    async def running(self, settings: Settings, features: Feature) -> AsyncIterator[None]:
        logs.configure(settings, logging.WARNING, _Stderr())
        logging.getLogger(work.__name__).setLevel(logging.ERROR)  # Its letters say the same.
        async with AsyncExitStack() as stack:
            db = await stack.enter_async_context(Database(settings.data_dir))
            try:
                stack.enter_context(sole_instance(settings.data_dir, TERMINAL_LOCK))
            except AlreadyRunning:
                raise TerminalError(
                    "Another `skillwing chat` or `ask` has the terminal's conversation open. Close "
                    "it, or give this one its own SKILLWING_DATA_DIR."
                ) from None
            self.assistant = Assistant(settings, db, features, self)
            await stack.enter_async_context(self.assistant.running())
            self.chat = await self.assistant.chat(TERMINAL)
            # Nobody expects their first words to be taken for a secret asked for last time.
            await self.assistant.commit(secrets.close_prompts, self.chat.id, YOU.id)
            self.assistant.keep_running(self._carry)
            yield

    def serves(self, address: Address) -> bool:
        return address == TERMINAL

    def deliver(self, letter: Letter) -> None:
        if self.serves(letter.address):
            self._letters.put_nowait(letter)
            if letter.outgoing.final:
                self.show(TERMINAL, None)

    async def caught_up(self, address: Address) -> None:
        await self._letters.join()

    async def stop_answers(self, address: Address, asker: int | None) -> bool:
        return False  # An answer is printed all at once.

    def show(self, address: Address, view: View | None) -> None:
        self.view = view
        self.on_view()

    async def download(self, attachment: Attachment) -> bytes:
        try:
            return await asyncio.to_thread(Path(attachment.id).read_bytes)
        except OSError as error:
            raise TerminalError(f"Cannot read {attachment.id}: {error.strerror}.") from error

    @property
    def busy(self) -> bool:
        return bool(self.chat.worker.jobs or self.chat.worker.queue)

    def message(self, text: str, attachment: Attachment | None = None) -> Incoming:
        text = text.encode(errors="replace").decode()  # Bytes that were not UTF-8 cannot be stored.
        number = next(self._message_ids)
        return Incoming(sender=YOU, text=text, attachment=attachment, message_id=number)

    async def send(self, *messages: Incoming) -> None:
        await intake.accept(self.assistant, [Arrival(None, TERMINAL, each) for each in messages])

    async def press(self, letter: Letter, index: int) -> str:
        data = f"{letter.menu}:{index}"
        return await intake.press(self.assistant, None, TERMINAL, YOU, data, letter.id)

    async def stop(self) -> None:
        """End the turn and what waits for it. Work in the background needs a typed /stop."""
        await self.send(self.message("/stop").model_copy(update={"automatic": True}))

    async def awaited_secret(self) -> str | None:
        """The name of the secret that is being asked for, if one is."""
        prompts = await self.assistant.commit(secrets.prompts_for, TERMINAL.peer, YOU.id)
        names = (each.name for each in prompts if not each.abandoned)
        return next((name for name in names if not is_plain_setting(name)), None)

    async def settled(self) -> None:
        """Wait until every message has had its answer, and the answer was shown."""
        while self.busy or await self._has_open_rows():  # noqa: ASYNC110  A chat has no such event.
            await asyncio.sleep(0.02)
        await self._letters.join()

    async def _has_open_rows(self) -> bool:
        rows = await self.assistant.commit(inbox.open_rows)
        return any(self.serves(address) for address, _ in rows)

    async def _carry(self) -> None:
        while True:
            letter = await self._letters.get()
            try:
                await self._present(letter, await asyncio.to_thread(self._keep_file, letter))
            except OSError as error:
                log.error("A message could not be shown: %s", error)
            finally:
                await self.assistant.commit(outbox.remove, letter)
                self._letters.task_done()

    def _keep_file(self, letter: Letter) -> Path | None:
        if not (out := letter.outgoing).file:
            return None
        kept = self.chat.folder / "sent" / f"{letter.id}-{safe_name(out.file_name)}"
        if not kept.exists():
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(spooled(self.assistant.settings.data_dir, out.file), kept)
        return kept


class _Stderr(io.StringIO):
    """Looks `sys.stderr` up each time, because the prompt replaces it while it is open."""

    def write(self, text: str) -> int:
        return sys.stderr.write(harmless(text))
