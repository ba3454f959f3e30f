"""One chat or topic: its folders, skills and preferences, its conversation and its worker."""

import asyncio
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Any

from skillwing import Skill, SkillSet
from skillwing.sandbox import Sandbox
from skillwing_bot.chat import folders
from skillwing_bot.chat.addresses import Addresses
from skillwing_bot.chat.agy import AgyConversation
from skillwing_bot.chat.channel import spooled
from skillwing_bot.chat.conversation import Conversation
from skillwing_bot.chat.spaces import spool_prefix
from skillwing_bot.chat.worker import Worker
from skillwing_bot.messages import TERMINAL, Address, Incoming, Outgoing, Person
from skillwing_bot.store import Session, chats, inbox, on_rollback, outbox, transcript
from skillwing_bot.store.inbox import Row
from skillwing_bot.store.tables import Chat

if TYPE_CHECKING:
    from skillwing_bot.chat.assistant import Assistant


class ChatSession:
    def __init__(self, assistant: Assistant, record: Chat) -> None:
        self.assistant, self.record, self.id = assistant, record, record.id
        self.folder = folders.of_chat(assistant.settings.data_dir, record)
        self.skills = SkillSet(assistant.library)
        self.skills.visible = lambda skill: assistant.skill_store.visible(skill, str(record.id))
        self.preferences: dict[str, str] = {}
        self.addresses = Addresses(self)
        on_agy = assistant.settings.runtime == "agy" and self.is_owners
        self.conversation = AgyConversation(self) if on_agy else Conversation(self)
        self._prepared = False
        self.worker = Worker(self)

    @property
    def address(self) -> Address:
        return self.record.address

    @property
    def is_owners(self) -> bool:
        """The owner's private chat, or the terminal."""
        return self.address.peer in (0, self.assistant.access.owner)

    @property
    def space(self) -> int:
        """Names the private chat or group that this is, or is a topic of. Limits are a space's."""
        if self.address == TERMINAL:
            return self.assistant.access.owner or TERMINAL.peer
        return self.address.peer

    @property
    def workspace(self) -> Path:
        chosen = self.assistant.settings.telegram_workspace
        return chosen if chosen and self.is_owners else self.folder / "workspace"

    @property
    def space_peers(self) -> list[int]:
        """The peers of the chats in its space. The terminal is in the owner's."""
        return [self.space, TERMINAL.peer] if self.is_owners else [self.space]

    def knows(self, skill: Skill) -> bool:
        """Whether the chat may list a skill. `skills` has only those that it can use."""
        return self.is_owners or self.assistant.skill_store.in_scope(skill, str(self.id))

    async def skill(self, name: str) -> Skill:
        return await asyncio.to_thread(self.assistant.library.resolve, name, self.knows)

    def sandbox(self, also_readable: Sequence[Path] = (), home: Path | None = None) -> Sandbox:
        """The one path policy of this chat's commands, file tools and sent files.

        In a group, it reaches a person's own files only with the `home` that `home_of` gives.
        """
        settings, scratch = self.assistant.settings, self.folder / "scratch"
        return Sandbox(
            self.workspace,
            home or (scratch if self.address.private else self.workspace),
            readable=[*settings.readable_folders, *also_readable],
            writable=settings.writable_folders,
            hidden=settings.private_paths,
            caps=self.assistant.spaces.caps,
            shared=not self.address.private,
        )

    async def home_of(self, person: Person) -> Path:
        """The home folder of a person's commands in this chat, which nobody else's can reach."""
        scratch = self.folder / "scratch"
        if self.address.private:
            return scratch
        # A stored group can have anyone's files in `scratch`, so the name must not be foreseeable.
        key = f"home {person.id}"
        if not (name := self.preferences.get(key)):
            await self.prefer(key, name := token_hex(6))
        return scratch / name

    async def prepare(self, *, again: bool = False) -> None:
        """Load what a request relies on. It runs before each one, and is then nearly free."""
        if again or not self._prepared:
            await asyncio.to_thread(self._make_folders)
            self.preferences = await self.assistant.commit(chats.preferences, self.id)
            self._prepared = True

    async def prefer(self, key: str, value: str | None) -> None:
        """Store a value in `preferences`, or delete it."""
        await self.assistant.commit(chats.prefer, self.id, key, value)
        self.preferences.pop(key, None) if value is None else self.preferences.update({key: value})

    def change(self, session: Session, /, **fields: Any) -> None:
        """Within a transaction: update the chat's row, and the copy in `record`."""
        chats.change(session, self.id, **fields)
        before = {name: getattr(self.record, name) for name in fields}
        on_rollback(session, lambda: self.record.sqlmodel_update(before))
        self.record.sqlmodel_update(fields)

    async def post(self, outgoing: Outgoing) -> None:
        await self.assistant.commit(outbox.add, self.record, outgoing)

    async def spool_path(self) -> Path:
        """Where to write a file that is to be sent. Its name goes in `Outgoing.file`.

        It does not check the space's quota, so that a full space can still export its history.
        """
        await self.assistant.spaces.require_disk(0, self.spool_folder)
        name = spool_prefix(self.record) + uuid.uuid4().hex
        return spooled(self.assistant.settings.data_dir, name)

    @property
    def spool_folder(self) -> Path:
        return spooled(self.assistant.settings.data_dir, "")

    async def spool(self, write: Callable[[Path], object]) -> str:
        """Have `write` make such a file, in a thread, and return its name."""
        await asyncio.to_thread(write, path := await self.spool_path())
        return path.name

    async def note(self, text: str) -> None:
        """Add to the transcript something that the model should know at its next turn."""
        await self.assistant.commit(transcript.add, self.id, "note", text)

    async def enqueue(
        self,
        *messages: Incoming,
        place: int | None = None,
        also: Callable[[Session], object] | None = None,
    ) -> None:
        """Queue messages of the bot's own making, and do `also` in the same transaction."""

        def store(session: Session) -> list[Row]:
            if also:
                also(session)
            return [inbox.add(session, self.id, None, message, place) for message in messages]

        async def run() -> None:
            for row in await self.assistant.commit(store):
                self.worker.receive(row)

        await asyncio.shield(self.assistant.spawn(run()))

    def _make_folders(self) -> None:
        folders.make(self.assistant.settings.data_dir, self.record)
        self.workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
