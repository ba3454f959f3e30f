"""Skills that were fetched but not approved, kept on disk for a week. All of it blocks.

<batch>/offer.json   what one fetch found
<batch>/<n>/         the exact files of candidate n, copied when it is first reviewed
git/                 checkouts
"""

import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from secrets import token_hex
from shutil import rmtree

from skillwing.skills.document import read_document
from skillwing.skills.errors import SkillError
from skillwing.skills.install import content as files
from skillwing.skills.install.content import Content, File
from skillwing.skills.install.records import Origin, load, save
from skillwing.skills.install.text import one_line, slug
from skillwing.skills.parse import format_skill, parse_skill
from skillwing.skills.scan import skill_files
from skillwing.skills.skill import Skill

_KEEP_SECONDS = 7 * 24 * 3600
_EXPIRED = "This offer of a skill has expired. Fetch the skill again."


@dataclass(frozen=True, slots=True)
class Candidate:
    """A skill on offer. `token` is at most 20 ASCII characters and outlives a restart."""

    token: str
    name: str
    description: str
    origin: Origin
    updates: str | None = None
    """The slot of the installed skill that this was fetched to update."""

    @property
    def source(self) -> str:
        return self.origin.label


class Candidates(list[Candidate]):
    """What a source offers. `problems` has a sentence for each skill that cannot load."""

    problems: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Pinned:
    skill: Skill
    main: str
    """The name of the skill's own file in `content`."""
    content: Content
    content_hash: str
    left_out: list[str]


@dataclass(frozen=True, slots=True)
class _Offer:
    root: Path
    candidates: list[Candidate]
    paths: list[str]


@dataclass(frozen=True, slots=True)
class _Pin:
    content_hash: str
    left_out: list[str]


class Staging:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def offer_folder(self, root: Path, origin: Origin, wanted: str | None = None) -> Candidates:
        """List the skills at `origin.path` under `root`, reading only each one's own file."""
        return self._offer(token_hex(6), root, origin, wanted)

    def offer_content(self, content: Content, origin: Origin) -> Candidates:
        root = self.folder / token_hex(6) / "files"
        root.mkdir(parents=True)
        files.write(content, root)
        return self._offer(root.parent.name, root, origin, None)

    def offer_file(self, path: Path) -> Candidates:
        with path.open("rb") as stream:
            data = stream.read(files.MAX_BYTES + 1)
        if len(data) > files.MAX_BYTES:
            raise files.too_large(path.name)
        content = files.unzip(data, path.name) if files.is_zip(data) else {"SKILL.md": File(data)}
        return self.offer_content(content, Origin("file"))

    def offer_draft(self, name: str, description: str, instructions: str) -> Candidate:
        name, description = slug(name), " ".join(description.split())
        if not (re.fullmatch(r"[^\W_][\w-]{0,63}", name) and 0 < len(description) <= 1024):
            raise SkillError(
                "A skill needs a name of 1 to 64 letters, digits and hyphens, and a description "
                "of 1 to 1,024 characters. Correct them and try again."
            )
        if not instructions.strip():
            raise SkillError(f"{name} has no instructions. Say what it should do and try again.")
        text = format_skill(name, description, instructions)
        content = {"SKILL.md": File(text.encode(errors="replace"))}
        return self.offer_content(content, Origin("draft"))[0]

    def candidate(self, token: str) -> Candidate:
        offer, index = self._find(token)
        return offer.candidates[index]

    def mark_as_update(self, candidate: Candidate, slot: str) -> Candidate:
        offer, index = self._find(candidate.token)
        offer.candidates[index] = replace(candidate, updates=slot)
        save(offer, self._place(candidate).with_name("offer.json"))
        return offer.candidates[index]

    def pin(self, candidate: Candidate) -> Pinned:
        """The candidate's files as they were the first time anyone asked."""
        offer, index = self._find(candidate.token)
        place = self._place(candidate)
        try:
            if not place.exists():
                _copy(offer.root / offer.paths[index], offer.root, place)
            pin, (content, _) = load(_Pin, place / "pin.json"), files.gather(place / "files")
        except FileNotFoundError as error:
            raise SkillError(_EXPIRED) from error
        main = min(filter(files.is_skill_file, content), default=None)
        if main is None or files.digest(content) != pin.content_hash:
            raise SkillError(f"{candidate.name} changed after it was fetched. Fetch it again.")
        text = read_document(place / "files" / main)
        skill = parse_skill(text, Path(slug(candidate.name), main), candidate.source)
        return Pinned(skill, main, content, pin.content_hash, pin.left_out)

    def clean(self) -> None:
        for path in [*self.folder.glob("git/*"), *self.folder.glob("[0-9a-f]*")]:
            with suppress(FileNotFoundError):  # Another process is cleaning too.
                if time.time() - path.stat().st_mtime > _KEEP_SECONDS:
                    rmtree(path)

    def _offer(self, batch: str, root: Path, origin: Origin, wanted: str | None) -> Candidates:
        offer, problems = _Offer(root, [], []), []
        for file in skill_files(root / origin.path, lambda error: problems.append(str(error))):
            inside = file.relative_to(root)
            path = "/".join(inside.parent.parts)
            # A skill with no name takes its folder's, and the root's is of our own making.
            folder_name = inside.parent.name or PurePosixPath(origin.place).stem
            try:
                skill = parse_skill(read_document(file), Path(folder_name, file.name), "")
            except SkillError as error:
                if wanted is None or slug(wanted) == slug(folder_name):
                    problems.append(f"{one_line(str(inside), 200)}: {error}")
                continue
            if wanted is None or slug(wanted) in (slug(skill.name), slug(folder_name)):
                own = replace(origin, path=path if origin.place else skill.name)
                name, description = one_line(skill.name, 128), one_line(skill.description, 1024)
                token = f"{batch}-{len(offer.paths)}"
                offer.candidates.append(Candidate(token, name, description, own))
                offer.paths.append(path)
        if not offer.candidates:
            raise SkillError(problems[0] if problems else _nothing_in(origin, wanted))
        (self.folder / batch).mkdir(parents=True, exist_ok=True)
        save(offer, self.folder / batch / "offer.json")
        found = Candidates(offer.candidates)
        found.problems = tuple(problems)
        return found

    def _find(self, token: str) -> tuple[_Offer, int]:
        if not (match := re.fullmatch(r"([0-9a-f]{12})-([0-9]{1,7})", token)):
            raise SkillError(_EXPIRED)
        try:
            offer = load(_Offer, self.folder / match[1] / "offer.json")
        except (FileNotFoundError, ValueError) as error:
            raise SkillError(_EXPIRED) from error
        if int(match[2]) >= len(offer.candidates):
            raise SkillError(_EXPIRED)
        return offer, int(match[2])

    def _place(self, candidate: Candidate) -> Path:
        return self.folder.joinpath(*candidate.token.split("-"))


def _copy(folder: Path, root: Path, place: Path) -> None:
    # Someone's own folder of skills may hold links to skills that they keep elsewhere.
    within = root if folder.resolve().is_relative_to(root.resolve()) else folder
    content, left_out = files.gather(folder, within)
    if not any(map(files.is_skill_file, content)):
        raise SkillError(f"{folder} has no SKILL.md of its own. Add the folder that holds it.")
    with files.scratch(place.parent) as work:
        files.write(content, work / "files")
        save(_Pin(files.digest(content), left_out), work / "pin.json")
        try:
            work.rename(place)
        except OSError:
            if not place.is_dir():  # Otherwise another review got there first, and it stands.
                raise


def _nothing_in(origin: Origin, wanted: str | None) -> str:
    where = origin.label if origin.place else "That file"
    if wanted:
        return f"{where} has no skill called {wanted}. Leave out @{wanted} to see what it has."
    return f"{where} holds no SKILL.md. Check that it is meant to hold skills."
