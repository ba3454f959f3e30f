"""Each chat's folder, and the labels that tie stored files to their chat. All of it blocks.

Folders and taught skills are filed under the id of the chat's row, and another database could give
that id to another chat. So an empty file beside them, out of every command's reach, has the chat's
address in its name. It goes wherever they are copied, and cannot be half written.

chats/<id>/owner_<peer>_<topic>
skills/owners/<id>_<peer>_<topic>
"""

import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from skillwing import SkillwingError
from skillwing.sandbox import folders
from skillwing_bot.messages import Address
from skillwing_bot.skills import SKILLS
from skillwing_bot.store.tables import Chat

log = logging.getLogger(__name__)
CHATS = "chats"
PACKAGES = "cache/packages"
_FOLDER_LABEL = re.compile(r"owner_(-?\d+)_(\d+)")
_SKILLS_LABEL = re.compile(r"(\d+)_(-?\d+)_(\d+)")


class WrongDatabase(SkillwingError):
    def __init__(self, cause: str, to_move: str) -> None:
        super().__init__(
            f"{cause}. Bring back a backup with `skillwing restore --replace FILE`. If you have "
            f"none, move {to_move} out of the data folder and start again."
        )


def of_chat(data_dir: Path, chat: Chat) -> Path:
    return data_dir / CHATS / str(chat.id)


def of_every_chat(data_dir: Path) -> dict[int, Path]:
    found = data_dir.glob(f"{CHATS}/*")
    return {int(path.name): path for path in found if re.fullmatch(r"[1-9][0-9]*", path.name)}


def make(data_dir: Path, chat: Chat) -> None:
    folder = of_chat(data_dir, chat)
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if not _owners_of(folder):
        _label_skills(data_dir, chat.id, chat.address)
        _label_folder(folder, chat.address)


def empty(data_dir: Path, chat: Chat) -> None:
    """Delete all that is in a chat's folder but its label."""
    # Only the operator can have put a link on the way, such as to a larger disk.
    root = of_chat(data_dir, chat).resolve()
    for entry in folders.walk(root, folders.fail, contents_first=True):
        if entry.parent_names or not _FOLDER_LABEL.fullmatch(entry.name):
            entry.delete()


@dataclass(frozen=True, slots=True)
class Labels:
    """The addresses that the files in a data folder name as their owners, by the chat's id."""

    data_dir: Path
    on_folders: dict[int, set[Address]]
    """A folder with no label has an empty set."""
    on_skills: dict[int, set[Address]]

    @classmethod
    def read(cls, data_dir: Path) -> Self:
        """Read these ahead of the database, since a new chat gets its row before its folder."""
        on_folders = {id: _owners_of(folder) for id, folder in of_every_chat(data_dir).items()}
        on_skills: dict[int, set[Address]] = {}
        for label in data_dir.glob(f"{SKILLS}/owners/*"):
            if found := _SKILLS_LABEL.fullmatch(label.name):
                id, peer, topic = map(int, found.groups())
                on_skills.setdefault(id, set()).add(Address(peer, topic))
        return cls(data_dir, on_folders, on_skills)

    def check(self, chats: Mapping[int, set[Address]]) -> None:
        """Raise unless these files can be used with a database that holds `chats`."""
        self.check_not_lost(chats)
        foreign = [
            f"{CHATS}/{id}"
            for id, owners in sorted(self.on_folders.items())
            if _disagree(owners, chats.get(id)) or not (owners or id in chats)
        ]
        if any(_disagree(owners, chats.get(id)) for id, owners in self.on_skills.items()):
            foreign.append(SKILLS)
        if foreign:
            raise WrongDatabase(
                f"Some files in {self.data_dir} were made with another database, so one chat "
                "could get another's",
                ", ".join(foreign),
            )

    def check_not_lost(self, chats: Collection[int]) -> None:
        if self.on_folders and not chats:
            raise WrongDatabase(
                f"The database in {self.data_dir} is empty or lost, but chats' files are there",
                f"{CHATS} and outbox",
            )

    def owners(self) -> dict[int, Address | None]:
        """For each id that is in use, its one owner, or None if the labels do not settle that."""
        owners = {}
        for id in {*self.on_folders, *self.on_skills}:
            named = self.on_folders.get(id, set()) | self.on_skills.get(id, set())
            owners[id] = named.pop() if len(named) == 1 else None
        return owners

    def complete(self, chats: Collection[Chat]) -> None:
        """Label what has no label yet."""
        for chat in chats:
            if chat.id in self.on_folders:
                address = min(self.on_folders[chat.id], default=chat.address)
                if chat.id not in self.on_skills:
                    _label_skills(self.data_dir, chat.id, address)
                if not self.on_folders[chat.id]:
                    _label_folder(of_chat(self.data_dir, chat), address)


def _disagree(owners: set[Address], addresses: set[Address] | None) -> bool:
    return addresses is not None and not owners <= addresses


def _owners_of(folder: Path) -> set[Address]:
    labels = (_FOLDER_LABEL.fullmatch(path.name) for path in folder.glob("owner_*"))
    return {Address(int(label[1]), int(label[2])) for label in labels if label}


def _label_folder(folder: Path, address: Address) -> None:
    (folder / f"owner_{address.peer}_{address.topic}").touch(0o600)


def _label_skills(data_dir: Path, id: int, address: Address) -> None:
    folder = data_dir / SKILLS / "owners"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / f"{id}_{address.peer}_{address.topic}").touch(0o600)
    except OSError as error:  # A fault of the skill store stops no chat. Each start tries again.
        log.error("Cannot write in %s: %s. See `skillwing doctor`", folder, error.strerror)
