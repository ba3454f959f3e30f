"""What a chat needs from the place where people read it: Telegram, or a terminal."""

from pathlib import Path
from typing import Protocol

from skillwing_bot.chat.view import View
from skillwing_bot.messages import Address, Attachment, Letter

MAX_UPLOAD = 50_000_000
"""The bytes in a file that is sent."""


class Channel(Protocol):
    def serves(self, address: Address) -> bool:
        """The bot and a terminal can share a data folder, each minding only its own chats."""

    def deliver(self, letter: Letter) -> None:
        """Send a committed letter, after those before it, and then remove it from the outbox.

        One with the id 0 is in no database, and is sent even if the database is damaged.
        """

    async def caught_up(self, address: Address) -> None:
        """Wait until at most one letter for a chat is still to be sent."""

    async def stop_answers(self, address: Address, asker: int | None) -> bool:
        """Drop what is unsent of the answers to one person, or to anyone. True if there was any."""

    def show(self, address: Address, view: View | None) -> None:
        """Show a turn in progress, or nothing. Only the newest view matters."""

    async def download(self, attachment: Attachment) -> bytes:
        """Raises a `SkillwingError` that names the cause."""


def spooled(data_dir: Path, name: str) -> Path:
    """Where the file of an `Outgoing` waits."""
    return data_dir / "outbox" / name
