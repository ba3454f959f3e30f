"""Saying that the database has failed, which cannot go by way of the database."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path

from skillwing_bot.access import Access
from skillwing_bot.chat.channel import Channel
from skillwing_bot.health import DATABASE_FAULT
from skillwing_bot.messages import Address, Letter, Outgoing
from skillwing_bot.store import DatabaseDamaged, StoreError

log = logging.getLogger(__name__)
DAMAGED = (
    "⚠️ My database is damaged, so I cannot answer. I have deleted nothing. On the server, stop me "
    "and run `skillwing restore --replace FILE` with a backup; `skillwing doctor` says more."
)
UNWRITABLE = (
    "⚠️ I cannot write to my database just now, so your message waits. On the server, "
    "`skillwing doctor` names the cause, which is most often a full disk."
)


async def record_damage(data_dir: Path, error: Exception) -> bool:
    """Leave word for `health` and `doctor`. Returns whether the damage is news."""

    def write(file: Path) -> bool:
        is_news = not file.exists()
        try:
            file.write_text(str(error), "utf-8")
        except OSError as failure:
            log.error("Cannot write %s: %s. Free some disk space", file, failure.strerror)
        return is_news

    return await asyncio.to_thread(write, data_dir / DATABASE_FAULT)


async def clear_damage(data_dir: Path) -> None:
    await asyncio.to_thread((data_dir / DATABASE_FAULT).unlink, missing_ok=True)


class Outage:
    def __init__(self, data_dir: Path, channel: Channel, access: Access) -> None:
        self._data_dir, self._channel, self._access = data_dir, channel, access
        self._told: set[tuple[Address, str]] = set()

    async def report(self, error: StoreError, addresses: Sequence[Address] = ()) -> None:
        """Tell each of these chats once, and the owner of damage that is news."""
        text = UNWRITABLE
        if isinstance(error, DatabaseDamaged):
            text = DAMAGED
            if await record_damage(self._data_dir, error) and self._access.owner:
                addresses = [*addresses, Address(self._access.owner)]
        for address in addresses:
            if (address, text) not in self._told and self._channel.serves(address):
                self._told.add((address, text))
                self._channel.deliver(Letter(0, address, Outgoing(text=text)))

    def tell_again(self, address: Address) -> None:
        """A chat whose message has been stored since hears of the next failure too."""
        self._told -= {(address, DAMAGED), (address, UNWRITABLE)}
