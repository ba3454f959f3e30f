"""What the store writes down. It names its own files only by relative paths."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from skillwing.skills.address import GitAddress
from skillwing.skills.errors import SkillError

FORMAT = 1


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a skill came from: enough to fetch it again, and never a credential."""

    kind: Literal["git", "clawhub", "folder", "file", "draft"]
    place: str = ""
    """A repository's URL, a ClawHub name or a folder."""
    path: str = ""
    """The skill's folder within that place; for a file or a draft, the skill's name."""
    ref: str | None = None
    commit: str | None = None

    @property
    def label(self) -> str:
        match self.kind:
            case "git":
                return GitAddress(self.place, self.ref, self.path).label
            case "clawhub":
                return self.place
            case "folder":
                return str(Path(self.place, self.path))
            case "file":
                return "a file"
            case "draft":
                return "written here"

    def is_same_skill(self, other: Origin) -> bool:
        return (self.kind, self.place, self.path) == (other.kind, other.place, other.path)


@dataclass(frozen=True, slots=True)
class Version:
    name: str
    origin: Origin
    content_hash: str


@dataclass(frozen=True, slots=True)
class Record:
    """An installed skill. `slot` is its folder under the store's, and never changes."""

    slot: str
    scope: str | None
    current: Version
    previous: Version | None = None

    @property
    def name(self) -> str:
        return self.current.name

    @property
    def source(self) -> str:
        return self.current.origin.label

    @property
    def commit(self) -> str | None:
        return self.current.origin.commit

    @property
    def content_hash(self) -> str:
        return self.current.content_hash

    @property
    def versions(self) -> list[Version]:
        return [self.current, self.previous] if self.previous else [self.current]

    @property
    def revision(self) -> str:
        """Short, for a person to tell versions apart by."""
        return (self.commit or self.content_hash)[:12]


def top_folder(slot: str) -> str:
    """The first half of a slot. It is unique too, and does not hold the skill's name."""
    return slot.partition("/")[0]


@dataclass(frozen=True, slots=True)
class Format:
    """The part of a manifest that every release can read."""

    format: int


@dataclass(slots=True)
class Manifest:
    # These two have no defaults, so that a file which has lost them cannot pass for an empty store.
    format: int
    skills: list[Record]
    disabled: set[str] = field(default_factory=set)
    pending: set[str] = field(default_factory=set)
    """Slots whose folders may not match their records yet."""
    removed: set[str] = field(default_factory=set)
    """The top folders of the skills that were removed on purpose."""

    def __post_init__(self) -> None:
        """Slots and hashes name folders that get replaced and deleted."""
        slots = [*self.pending, *(record.slot for record in self.skills)]
        hashes = [version.content_hash for record in self.skills for version in record.versions]
        if not (
            self.format == FORMAT
            and all(re.fullmatch(r"[^/.\0][^/\0]*/[^/.\0][^/\0]*", slot) for slot in slots)
            and all(re.fullmatch("[0-9a-f]{64}", content_hash) for content_hash in hashes)
        ):
            raise ValueError("Its format, a slot or a hash is not valid.")

    @classmethod
    def empty(cls) -> Manifest:
        return cls(FORMAT, [])

    def copy(self) -> Manifest:
        return Manifest(
            self.format, [*self.skills], {*self.disabled}, {*self.pending}, {*self.removed}
        )

    def at(self, slot: str) -> Record:
        for record in self.skills:
            if record.slot == slot:
                return record
        raise SkillError(f"{Path(slot).name} has been removed meanwhile. Add it again.")

    def from_origin(self, origin: Origin, scope: str | None) -> Record | None:
        same = (r for r in self.skills if r.current.origin.is_same_skill(origin))
        return next((record for record in same if record.scope == scope), None)

    def put(self, record: Record) -> Record:
        self.skills = [*(r for r in self.skills if r.slot != record.slot), record]
        return record

    def advance(self, record: Record, version: Version) -> Record:
        # A second tap on Install must not cost the version that a rollback would bring back.
        previous = (
            record.previous if version.content_hash == record.content_hash else record.current
        )
        return self.put(replace(record, current=version, previous=previous))

    def drop(self, *records: Record) -> None:
        self.skills = [record for record in self.skills if record not in records]
        self.disabled -= {record.slot for record in records}
        self.removed |= {top_folder(record.slot) for record in records}
