"""The limits of a space, which is a private chat or a group with all its topics."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from skillwing import Refused
from skillwing.sandbox import DISK_IS_FULL, Caps, Quota, disk
from skillwing_bot.chat import folders, machine
from skillwing_bot.chat.channel import spooled
from skillwing_bot.chat.slots import Slots
from skillwing_bot.settings import Settings
from skillwing_bot.store import chats
from skillwing_bot.store.tables import Chat

if TYPE_CHECKING:
    from skillwing_bot.chat.session import ChatSession

_NEXT_STEP = (
    "Have me delete files with a command, or erase everything here with /forget. "
    "The owner can raise SKILLWING_DISK_QUOTA_MB."
)


def spool_prefix(chat: Chat) -> str:
    """How the names of a chat's files in the outbox begin, so that its space pays for them."""
    return f"{chat.id}-"


def own_packages(data_dir: Path, chat: Chat) -> Path:
    """Where the packages are that a chat has asked for. Those that skills declare are shared."""
    return data_dir / folders.PACKAGES / f"chat-{chat.id}"


class Spaces:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        commands, memory = machine.share_out(machine.memory())
        self.caps = Caps(memory=memory)
        self.slots = Slots(settings.total_commands or commands, settings.chat_commands)
        self._writing: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._promised = 0
        """The bytes that all spaces have been given room for, and are still writing."""

    async def quota(self, chat: ChatSession) -> Quota:
        """That of the chat's space. The operator's own folders are no part of it."""
        records = await chat.assistant.commit(chats.of_peers, chat.space_peers)
        return await asyncio.to_thread(self._quota, records)

    async def require_room(self, chat: ChatSession, size: int, folder: Path) -> None:
        """Raises `Refused` unless a file of this size fits in the chat's workspace or outbox."""
        if folder == chat.spool_folder or folder.is_relative_to(chat.folder):
            quota = await self.quota(chat)
            if max(size, disk.BLOCK) > await quota.room():
                raise Refused(f"That file does not fit in {self._quota_in_words}. {_NEXT_STEP}")
        await self.require_disk(size, folder)

    async def require_disk(self, size: int, folder: Path) -> None:
        """Raises `Refused` unless a file of this size leaves the disk its reserve."""
        free = await asyncio.to_thread(disk.free, folder)
        if free - self._promised - size < disk.KEEP_FREE:
            raise Refused(DISK_IS_FULL)

    @asynccontextmanager
    async def room_for(self, chat: ChatSession, size: int, folder: Path) -> AsyncIterator[None]:
        """As `require_room`, and no other file is given that room while this one is written."""
        async with self._writing[chat.space]:
            await self.require_room(chat, size, folder)
            self._promised += size
            try:
                yield
            finally:
                self._promised -= size

    @property
    def _quota_in_words(self) -> str:
        return f"the disk quota of {self._settings.disk_quota_mb} MiB for this chat and its topics"

    def _quota(self, records: Sequence[Chat]) -> Quota:
        data_dir = self._settings.data_dir
        counted = [folders.of_chat(data_dir, record) for record in records]
        counted += [own_packages(data_dir, record) for record in records]
        prefixes = tuple(map(spool_prefix, records))
        waiting = 0
        for file in spooled(data_dir, "").iterdir():
            if file.name.startswith(prefixes):
                with suppress(FileNotFoundError):  # It has just been delivered.
                    waiting += max(file.stat().st_size, disk.BLOCK)
        return Quota(
            self._settings.disk_quota_mb * 2**20 - waiting,
            [folder.resolve() for folder in counted],
            f"Files have used up {self._quota_in_words}. {_NEXT_STEP}",
        )
