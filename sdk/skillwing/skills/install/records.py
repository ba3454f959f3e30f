"""What the store writes down. It names its own files only by relative paths."""

import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from secrets import token_hex
from typing import Any, Literal, TypeVar, cast

from skillwing.skills.address import GitAddress

T = TypeVar("T")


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

    def is_same_skill(self, other: "Origin") -> bool:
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
    def can_roll_back(self) -> bool:
        return self.previous is not None


@dataclass(slots=True)
class Manifest:
    format: int = 1
    skills: list[Record] = field(default_factory=list)
    disabled: set[str] = field(default_factory=set)
    pending: set[str] = field(default_factory=set)
    """Slots whose folders may not match their records yet."""


def load(kind: type[T], path: Path) -> T:
    """Raises ValueError if the file does not hold that type."""
    return cast(T, _adapter(cast(type, kind)).validate_json(path.read_bytes()))


def save(value: object, path: Path) -> None:
    """Replace the file in one step, so that a reader or a crash sees the old or the new."""
    temporary = path.with_name(f"tmp-{token_hex(8)}")
    try:
        with temporary.open("wb") as stream:
            stream.write(_adapter(cast(type, type(value))).dump_json(value, indent=1))
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@cache
def _adapter(kind: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
