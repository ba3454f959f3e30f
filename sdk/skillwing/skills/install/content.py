"""A skill's bytes: gathered from a folder or a zip within limits, hashed and written out."""

import json
import os
import stat
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO, TextIOWrapper
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

from skillwing.skills.errors import SkillError

MAX_FILES = 2_000
MAX_BYTES = 25_000_000
_MAX_NAMES = 20_000
"""With those of folders, and of everything that is left out."""
_MAX_PATH = 500
_PIECE = 16_000
_ZIP_ENTRY = b"PK\1\2"
_CLUTTER = {".git", ".venv", "__pycache__", "__MACOSX", ".DS_Store"}


@dataclass(frozen=True, slots=True)
class File:
    data: bytes
    executable: bool = False

    @property
    def is_binary(self) -> bool:
        return b"\0" in self.data[:8000]

    def pieces(self) -> Iterator[str]:
        """Its text, so little at a time that no step takes long. A binary file has none."""
        if self.is_binary:
            return
        stream = TextIOWrapper(BytesIO(self.data), "utf-8-sig", "replace", newline="\n")
        while piece := stream.read(_PIECE):
            yield piece + stream.readline(_PIECE)  # It ends with a line, unless that is long.


Content = Mapping[str, File]
"""Files by their relative paths. Never a link, so a copy depends on nothing outside it."""


def digest(content: Content) -> str:
    listing = [(p, f.executable, sha256(f.data).hexdigest()) for p, f in sorted(content.items())]
    return sha256(json.dumps(listing).encode()).hexdigest()


def is_skill_file(name: str) -> bool:
    return name.lower() == "skill.md"


def gather(folder: Path, within: Path | None = None) -> tuple[Content, list[str]]:
    """Read one skill's folder, and say what was left out and why.

    A link is read as its target if that lies `within` the source. A skill inside this one is
    left out, since it would otherwise come into use with no review of its own.
    """
    content: dict[str, File] = {}
    left_out: list[str] = []
    boundary, budget = (within or folder).resolve(), _Budget(folder.name)
    pending: list[tuple[Path, tuple[Path, ...]]] = [(folder, (folder.resolve(),))]
    while pending:
        current, ancestors = pending.pop()
        for path in (current / name for name in budget.names_in(current)):
            name, real = path.relative_to(folder).as_posix(), Path(os.path.realpath(path))
            if not name.isprintable():
                left_out.append(f"{name!a} (an unprintable name)")
            elif len(name) > _MAX_PATH:
                left_out.append(f"{name[:100]}… (too long a path)")
            elif not real.is_relative_to(boundary) or real in ancestors:
                left_out.append(f"{name} (a link that leads out of the skill)")
            elif real.is_file():
                with real.open("rb") as stream:
                    content[name] = File(budget.read(stream), bool(real.stat().st_mode & 0o100))
            elif not real.is_dir():
                left_out.append(f"{name} (not a regular file)")
            elif not (children := _names_in(real)):
                left_out.append(f"{name} (an empty folder or a git submodule)")
            elif any(map(is_skill_file, children)):
                left_out.append(f"{name} (a skill of its own)")
            else:
                budget.count(folders=1)
                pending.append((path, (*ancestors, real)))
    return content, left_out


def _names_in(folder: Path) -> list[str]:
    """It stops once there are more than a skill may have."""
    with os.scandir(folder) as entries:
        return [entry.name for entry in islice(entries, _MAX_NAMES + 1)]


def is_zip(data: bytes) -> bool:
    return data.startswith(b"PK")


def unpack(data: bytes, label: str) -> Content:
    """The files of a zip, or else a lone SKILL.md."""
    # Read through a budget, since the caller may have cut a larger file short.
    data = _Budget(label).read(BytesIO(data))
    return _unzip(data, label) if is_zip(data) else {"SKILL.md": File(data)}


def _unzip(data: bytes, label: str) -> Content:
    """Links are left out."""
    content: dict[str, File] = {}
    folders = {"."}
    budget = _Budget(label)
    # zipfile loads every entry before it shows one, whatever number the zip declares.
    budget.count(names=data.count(_ZIP_ENTRY))
    try:
        with zipfile.ZipFile(BytesIO(data)) as opened:
            # Entries that share their bytes would have them unpacked over and over.
            if sum(member.compress_size for member in opened.infolist()) > len(data):
                raise ValueError("its files overlap")
            for member in opened.infolist():
                # Windows PowerShell writes backslashes.
                name, mode = member.filename.replace("\\", "/"), member.external_attr >> 16
                if len(name) > _MAX_PATH:
                    raise ValueError(f"the path {name[:100]!r} is over {_MAX_PATH} characters")
                path = PurePosixPath(name)
                if path.is_absolute() or ".." in path.parts or len(path.parts) > 40:
                    raise ValueError(f"the path {name[:100]!r} does not stay inside it")
                if name.endswith("/") or stat.S_ISLNK(mode) or _CLUTTER & {*path.parts}:
                    continue
                # Only these two can be unpacked a piece at a time.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError("it uses an unusual kind of compression")
                if member.flag_bits & 1:
                    raise ValueError("it is protected by a password")
                new_folders = {str(parent) for parent in path.parents} - folders
                budget.count(folders=len(new_folders))
                folders |= new_folders
                with opened.open(member) as stream:
                    content[str(path)] = File(budget.read(stream), bool(mode & 0o100))
        if content.keys() & folders:
            raise ValueError("it uses one name for a file and a folder")
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise SkillError(
            f"{label} cannot be unpacked: {error}. Make a plain zip of the skill's folder."
        ) from error
    return content


def write_zip(content: Content, folder_name: str, to: Path) -> None:
    with zipfile.ZipFile(to, "w") as archive:
        for name, file in sorted(content.items()):
            member = zipfile.ZipInfo(f"{folder_name}/{name}")
            member.external_attr = (stat.S_IFREG | (0o755 if file.executable else 0o644)) << 16
            archive.writestr(member, file.data, zipfile.ZIP_DEFLATED)


def write(content: Content, folder: Path, *, durable: bool = False) -> None:
    for name, file in content.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("wb") as stream:
            stream.write(file.data)
            os.fchmod(stream.fileno(), 0o755 if file.executable else 0o644)
            if durable:
                stream.flush()
                os.fsync(stream.fileno())


class _Budget:
    """Counts what is really read: the sizes that a zip declares can be false."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.files = self.folders = self.names = self.size = 0

    def read(self, stream: IO[bytes]) -> bytes:
        data = stream.read(MAX_BYTES - self.size + 1)
        self.count(files=1, size=len(data))
        return data

    def names_in(self, folder: Path) -> list[str]:
        names = _names_in(folder)
        self.count(names=len(names))
        return sorted(set(names) - _CLUTTER)

    def count(self, *, files: int = 0, folders: int = 0, names: int = 0, size: int = 0) -> None:
        self.files += files
        self.folders += folders
        self.names += names
        self.size += size
        too_many = max(self.files, self.folders) > MAX_FILES or self.names > _MAX_NAMES
        if too_many or self.size > MAX_BYTES:
            raise SkillError(
                f"{self.label} is over the limit of {MAX_BYTES // 10**6} MB or "
                f"{MAX_FILES:,} files. Make a zip of one skill, with only the files it needs."
            )
