"""Skills that were fetched but not approved, kept on disk for a week. All of it blocks.

git/        checkouts
<random>/   the files of a download, an upload or a draft
<token>/    the exact files of one offer, copied when it is first reviewed
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex

from skillwing.retention import Timeline
from skillwing.sandbox import folders
from skillwing.skills.disk import load, publish, save, scratch
from skillwing.skills.document import read_document
from skillwing.skills.errors import SkillError
from skillwing.skills.install.content import Content, digest, gather, is_skill_file, write
from skillwing.skills.install.records import Origin
from skillwing.skills.parse import parse_skill
from skillwing.skills.skill import Skill
from skillwing.text import slug

_KEEP_SECONDS = 7 * 24 * 3600
_EXPIRED = "This offer of a skill has expired. Fetch the skill again."


@dataclass(frozen=True, slots=True)
class Offer:
    """A skill that could be installed. After a review, `token` finds it again in any process."""

    token: str
    name: str
    description: str
    origin: Origin
    folder: str
    root: str
    """The folder that its links may not leave."""
    updates: str | None = None
    """The slot of the installed skill that this was fetched to update."""


@dataclass(frozen=True, slots=True)
class Pinned:
    skill: Skill
    content: Content
    content_hash: str
    left_out: list[str]


@dataclass(frozen=True, slots=True)
class _Pin:
    offer: Offer
    content_hash: str
    left_out: list[str]
    scope: str | None = None


class Staging:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def keep(self, content: Content) -> Path:
        root = self.folder / token_hex(8)
        root.mkdir(parents=True)
        write(content, root)
        return root

    def pin(self, offer: Offer, scope: str | None = None) -> Pinned:
        """The offer's files as they were the first time anyone asked."""
        place = self._place(offer.token)
        try:
            if not place.exists():
                _copy(offer, scope, place)
            pin, (content, _) = load(_Pin, place / "pin.json"), gather(place / "files")
        except FileNotFoundError as error:
            raise SkillError(_EXPIRED) from error
        main = min(filter(is_skill_file, content), default=None)
        if main is None or digest(content) != pin.content_hash:
            raise SkillError(f"{offer.name} changed after it was fetched. Fetch it again.")
        text = read_document(place / "files" / main)
        skill = parse_skill(text, Path(slug(offer.name), main), offer.origin.label)
        return Pinned(skill, content, pin.content_hash, pin.left_out)

    def pinned_offer(self, token: str) -> Offer:
        try:
            return load(_Pin, self._place(token) / "pin.json").offer
        except (FileNotFoundError, ValueError) as error:
            raise SkillError(_EXPIRED) from error

    def clean(self) -> None:
        if not self.folder.exists():
            return
        stamps = _stamps([*self.folder.glob("git/*/"), *self._copies()])
        timeline = Timeline.observe(
            self.folder / "timeline.json", max(stamps.values(), default=None)
        )
        for path, stamp in stamps.items():
            if stamp < timeline.cutoff(_KEEP_SECONDS):
                folders.remove(path)
            elif stamp > timeline.future:
                os.utime(path)

    def forget(self, scope: str, in_use_since: float) -> None:
        """Delete one chat's offers, and the uploads from before a time that could be anyone's."""
        stamps = _stamps(self._copies())
        doomed = {path for path, stamp in stamps.items() if stamp < in_use_since}
        for place in stamps:
            try:
                pin = load(_Pin, place / "pin.json")
            except OSError, ValueError:  # It was never reviewed.
                continue
            both = {place, Path(pin.offer.root)} & stamps.keys()
            if pin.scope == scope:
                doomed |= both
            elif pin.scope is not None or pin.offer.origin.kind not in ("file", "draft"):
                doomed -= both
        for path in doomed:
            folders.remove(path)

    def _copies(self) -> list[Path]:
        return [*self.folder.glob("[0-9a-f]*/"), *self.folder.glob("tmp-*/")]

    def _place(self, token: str) -> Path:
        if not re.fullmatch("[0-9a-f]{16}", token):
            raise SkillError(_EXPIRED)
        return self.folder / token


def _stamps(paths: list[Path]) -> dict[Path, float]:
    stamps = {}
    for path in paths:
        with suppress(FileNotFoundError):  # Another process is cleaning too.
            stamps[path] = path.stat().st_mtime
    return stamps


def _copy(offer: Offer, scope: str | None, place: Path) -> None:
    content, left_out = gather(Path(offer.folder), Path(offer.root))
    if not any(map(is_skill_file, content)):
        raise SkillError(
            f"{offer.folder} has no SKILL.md of its own. Add the folder that holds it."
        )
    with scratch(place.parent) as work:
        write(content, work / "files")
        save(_Pin(offer, digest(content), left_out, scope), work / "pin.json")
        publish(work, place)
