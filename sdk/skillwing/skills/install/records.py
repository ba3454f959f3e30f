"""What the store writes down. It names its own files only by relative paths."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from skillwing.skills.address import GitAddress
from skillwing.skills.errors import SkillError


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
    def revision(self) -> str:
        """Short, for a person to tell versions apart by."""
        return (self.commit or self.content_hash)[:12]


@dataclass(slots=True)
class Manifest:
    format: int = 1
    skills: list[Record] = field(default_factory=list)
    disabled: set[str] = field(default_factory=set)
    pending: set[str] = field(default_factory=set)
    """Slots whose folders may not match their records yet."""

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
