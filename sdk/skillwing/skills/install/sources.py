"""From an address, a file or a draft to the skills on offer there. Nothing is installed."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from secrets import token_hex

from skillwing.skills.address import GitAddress, parse_address
from skillwing.skills.disk import off_loop
from skillwing.skills.document import read_document
from skillwing.skills.errors import SkillError
from skillwing.skills.git import checkout
from skillwing.skills.install.content import MAX_BYTES, unpack
from skillwing.skills.install.directories import Directories, clawhub_name
from skillwing.skills.install.records import Origin
from skillwing.skills.install.staging import Offer, Staging
from skillwing.skills.parse import format_skill, parse_skill
from skillwing.skills.scan import skill_files
from skillwing.skills.skill import Skill
from skillwing.text import one_line, slug

_READING_SECONDS = 10
"""Of the processor's time, for all the skills of one source. Thousands of real ones take less."""


class Offers(list[Offer]):
    """What a source holds. `problems` has a sentence for each skill that cannot load."""

    def __init__(self) -> None:
        self.problems: list[str] = []


def is_local(source: str) -> bool:
    """Whether fetching this would read the machine's own files. Contacts nothing, and blocks."""
    if clawhub_name(source):
        return False
    address = parse_address(source)
    return isinstance(address, Path) or address.url.startswith("file:")


@dataclass(frozen=True, slots=True)
class Sources:
    staging: Staging
    directories: Directories
    tokens: Mapping[str, str]

    async def fetch(self, source: str) -> Offers:
        """The skills at an address or a path. If it is a stranger's, see `is_local` first."""
        await off_loop(self.staging.clean)
        if name := clawhub_name(source):
            return await self._from_clawhub(name)
        address = await off_loop(parse_address, source)
        if isinstance(address, Path):
            return await off_loop(self._from_path, address)
        return await self._from_git(address)

    async def fetch_again(self, origin: Origin) -> Offers:
        """Everything at the place that a skill came from, since it may have moved there."""
        match origin.kind:
            case "git":
                return await self._from_git(GitAddress(origin.place, origin.ref))
            case "clawhub" | "folder":
                return await self.fetch(origin.place)
            case "file" | "draft":
                return Offers()

    async def from_bytes(self, data: bytes) -> Offers:
        """The skills in a zip, or the one in a SKILL.md."""
        return await off_loop(self._unpack, data, Origin("file"))

    async def draft(self, name: str, description: str, instructions: str) -> Offer:
        name, description = slug(name), " ".join(description.split())
        if not (re.fullmatch(r"[\w-]{1,64}", name) and 0 < len(description) <= 1024):
            raise SkillError(
                "A skill needs a name of 1 to 64 letters, digits and hyphens, and a description "
                "of 1 to 1,024 characters. Correct them and try again."
            )
        if not instructions.strip():
            raise SkillError(f"{name} has no instructions. Say what it should do and try again.")
        data = format_skill(name, description, instructions).encode(errors="replace")
        return (await off_loop(self._unpack, data, Origin("draft")))[0]

    async def _from_git(self, address: GitAddress, origin: Origin | None = None) -> Offers:
        copy = await checkout(address, self.staging.folder, update=True, tokens=self.tokens)
        origin = origin or Origin("git", address.url, ref=copy.address.ref)
        origin = replace(origin, path=copy.address.subpath, commit=copy.commit)
        return await off_loop(_offers, copy.root, origin, address.skill)

    async def _from_clawhub(self, name: str) -> Offers:
        download, origin = await self.directories.download(name), Origin("clawhub", name)
        if isinstance(download, GitAddress):
            return await self._from_git(download, origin)
        return await off_loop(self._unpack, download, origin)

    def _from_path(self, path: Path) -> Offers:
        if not path.exists():
            raise SkillError(f"There is nothing at {path}. Check the path.")
        if path.is_file():
            with path.open("rb") as stream:
                return self._unpack(stream.read(MAX_BYTES + 1), Origin("file"))
        return _offers(path.resolve(), Origin("folder", str(path.resolve())))

    def _unpack(self, data: bytes, origin: Origin) -> Offers:
        return _offers(self.staging.keep(unpack(data, origin.place or "That file")), origin)


def _offers(root: Path, origin: Origin, wanted: str | None = None) -> Offers:
    """The skills at `origin.path` under `root`, reading only each one's own file."""
    found = Offers()
    deadline = time.thread_time() + _READING_SECONDS
    for file in skill_files(root / origin.path, lambda error: found.problems.append(str(error))):
        if time.thread_time() > deadline:
            raise SkillError(
                "That source has too many skills to read, or too intricate ones. "
                "Give the address of one skill's folder, or a zip of it."
            )
        inside = file.relative_to(root)
        # A skill with no name takes its folder's, and the root's is of our own making.
        folder_name = inside.parent.name or PurePosixPath(origin.place).stem
        try:
            skill = parse_skill(read_document(file), Path(folder_name, file.name), "")
        except SkillError as error:
            if wanted is None or slug(wanted) == slug(folder_name):
                found.problems.append(f"{one_line(str(inside), 200)}: {error}")
        else:
            # Loosely, because directories list a skill by its slug, and a person reviews it.
            if wanted is None or slug(wanted) in (slug(skill.name), slug(folder_name)):
                found.append(_offer(skill, file.parent, root, origin))
    if not found:
        raise SkillError(found.problems[0] if found.problems else _nothing_in(origin, wanted))
    return found


def _offer(skill: Skill, folder: Path, root: Path, origin: Origin) -> Offer:
    path = "/".join(folder.relative_to(root).parts) if origin.place else skill.name
    # Someone's own folder of skills may hold links to skills that they keep elsewhere.
    is_inside = folder.resolve().is_relative_to(root.resolve())
    return Offer(
        token=token_hex(8),
        name=one_line(skill.name, 128),
        description=skill.description[:1024],
        origin=replace(origin, path=path),
        folder=str(folder),
        root=str(root if is_inside else folder),
    )


def _nothing_in(origin: Origin, wanted: str | None) -> str:
    where = origin.label if origin.place else "That file"
    if wanted:
        return f"{where} has no skill called {wanted}. Leave out @{wanted} to see what it has."
    return f"{where} holds no SKILL.md. Check that it is meant to hold skills."
