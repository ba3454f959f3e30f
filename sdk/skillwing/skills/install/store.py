"""The skills that the owner has approved, and every change to them."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from secrets import token_hex
from typing import TypeVar

from skillwing.skills.errors import SkillError
from skillwing.skills.install.content import gather, write_zip
from skillwing.skills.install.directories import Directories
from skillwing.skills.install.records import Manifest, Origin, Record, Version
from skillwing.skills.install.review import Review, review
from skillwing.skills.install.shelf import Shelf
from skillwing.skills.install.sources import Fetcher
from skillwing.skills.install.staging import Candidate, Candidates, Staging
from skillwing.skills.install.text import slug
from skillwing.skills.skill import Skill

T = TypeVar("T")
Installed = Skill | Record | str
"""An installed skill: as the library gives it, by its record, or by a name that only it has."""


class SkillStore:
    """Give `folder` to a SkillLibrary as a source, and show only what `visible` allows.

    Await `reload` once before use. Several processes may share one root. A `scope` is the key
    of the one chat that may see a skill; None means everyone.
    """

    def __init__(
        self,
        root: Path,
        *,
        tokens: Mapping[str, str] = {},
        directories: Directories | None = None,
        staging: Path | None = None,
    ) -> None:
        self._shelf = Shelf(root.resolve())
        self._staging = Staging((staging or root / "staging").resolve())
        self.directories = directories or Directories()
        self._fetcher = Fetcher(self._staging, self.directories, tokens)
        self.folder = self._shelf.folder

    async def reload(self) -> bool:
        """Notice other processes' changes, and say if there were any. Cheap when there are none."""
        return await _off_loop(self._shelf.reload)

    def records(self) -> list[Record]:
        return list(self._shelf.now.records.values())

    def record(self, skill: Skill) -> Record | None:
        """None for a skill that was not installed here, such as a bundled one."""
        return self._shelf.now.records.get(self._slot(skill) or "")

    def disabled(self, skill: Skill) -> bool:
        return self._key(skill) in self._shelf.now.disabled

    def in_scope(self, skill: Skill, scope: str | None) -> bool:
        """Whether this chat may know of the skill, disabled or not."""
        record = self.record(skill)
        return record.scope in (None, scope) if record else self._slot(skill) is None

    def visible(self, skill: Skill, scope: str | None) -> bool:
        return self.in_scope(skill, scope) and not self.disabled(skill)

    async def fetch(self, source: str) -> Candidates:
        """List a source's skills. It can be local: see `describe_source` if that matters."""
        await self.clean()
        with _disk_errors():
            return await self._fetcher.fetch(source)

    async def from_file(self, path: Path) -> Candidates:
        """List the skills in a zip, or the one in a SKILL.md by any name. The file can then go."""
        return await _off_loop(self._staging.offer_file, path)

    async def draft(self, name: str, description: str, instructions: str) -> Candidate:
        return await _off_loop(self._staging.offer_draft, name, description, instructions)

    async def candidate(self, token: str) -> Candidate:
        return await _off_loop(self._staging.candidate, token)

    async def clean(self) -> None:
        """Delete offers and checkouts that have not been touched for a week."""
        await _off_loop(self._staging.clean)

    async def review(self, candidate: Candidate, *, scope: str | None = None) -> Review:
        """Pin the candidate's bytes and describe them. Give the scope that `install` will get."""
        return await _off_loop(self._review, candidate, scope)

    async def install(self, candidate: Candidate, *, scope: str | None = None) -> Record:
        """Install the pinned bytes. An update keeps the scope of the skill that it replaces."""
        return await _off_loop(self._install, candidate, scope)

    async def updates(
        self, skill: Installed, *, fetched: dict[object, Candidates] | None = None
    ) -> Candidate | None:
        """What the skill's source holds now, if that differs. Nothing changes until `install`.

        To check many skills, give every call the same `fetched`, empty at first, so that each
        source is fetched once.
        """
        await self.reload()
        record = self._find(skill, self.records())
        origin = record.current.origin
        fetched, key = {} if fetched is None else fetched, (origin.kind, origin.place, origin.ref)
        if key not in fetched:
            with _disk_errors():
                fetched[key] = await self._fetcher.fetch_again(origin)
        if not (offered := fetched[key]):
            return None
        same = [c for c in offered if c.origin.path == origin.path]
        if not (same := same or [c for c in offered if slug(c.name) == slug(record.name)]):
            raise SkillError(
                f"{record.name} is gone from {origin.label}, or no longer loads. "
                "Keep the installed version, or remove it."
            )
        if (await _off_loop(self._staging.pin, same[0])).content_hash == record.content_hash:
            return None
        return await _off_loop(self._staging.mark_as_update, same[0], record.slot)

    async def rollback(self, skill: Installed) -> Record:
        """Swap the current version with the one before it."""

        def change(manifest: Manifest) -> Record:
            record = self._find(skill, manifest.skills)
            if record.previous is None:
                raise SkillError(f"{record.name} has no earlier version. Remove it instead.")
            self._shelf.verify(record.previous)
            return _advance(manifest, record, record.previous)

        return await self._edit(change)

    async def share(self, skill: Installed) -> Record:
        """Show a chat's skill to everyone, as the next version of any shared copy of it."""

        def change(manifest: Manifest) -> Record:
            record = self._find(skill, manifest.skills)
            shared = _same_skill(manifest.skills, record.current.origin, None)
            if shared and record.scope is not None:
                _drop(manifest, record)
                return _advance(manifest, shared, record.current)
            return _put(manifest, replace(record, scope=None))

        return await self._edit(change)

    async def remove(self, skill: Installed) -> None:
        await self._edit(lambda manifest: _drop(manifest, self._find(skill, manifest.skills)))

    async def forget(self, scope: str) -> None:
        """Remove every skill that belongs to one chat."""
        await self._edit(lambda m: _drop(m, *(r for r in m.skills if r.scope == scope)))

    async def disable(self, skill: Skill) -> None:
        """Hide any skill of the library, installed here or not, from every chat."""
        await self._edit(lambda manifest: manifest.disabled.add(self._key(skill)))

    async def enable(self, skill: Skill) -> None:
        await self._edit(lambda manifest: manifest.disabled.discard(self._key(skill)))

    async def export(self, skill: Skill, to: Path) -> Path:
        """Zip any skill of the library, to a file or into a folder, and return the zip's path."""

        def export() -> Path:
            name = _folder_name(skill.name)
            target = to / f"{name}.zip" if to.is_dir() else to
            write_zip(gather(skill.path.resolve().parent)[0], name, target)
            return target

        return await _off_loop(export)

    def _review(self, candidate: Candidate, scope: str | None) -> Review:
        pinned = self._staging.pin(candidate)
        self._shelf.reload()
        old = _replaced(self.records(), candidate, scope)
        others = [r for r in self.records() if r != old and r.scope in (None, scope)]
        namesakes = [r for r in others if slug(r.name) == slug(pinned.skill.name)]
        installed = self._shelf.installed(old) if old else {}
        return review(candidate, pinned, old, installed, namesakes)

    def _install(self, candidate: Candidate, scope: str | None) -> Record:
        pinned = self._staging.pin(candidate)
        version = Version(pinned.skill.name, candidate.origin, pinned.content_hash)
        with self._shelf.editing() as manifest:
            old = _replaced(manifest.skills, candidate, scope)
            slot = old.slot if old else _new_slot(version)
            self._shelf.keep(pinned.content)
            manifest.pending.add(slot)  # Even the same version again repairs a damaged folder.
            if old:
                return _advance(manifest, old, version)
            return _put(manifest, Record(slot, scope, version))

    async def _edit(self, change: Callable[[Manifest], T]) -> T:
        def edit() -> T:
            with self._shelf.editing() as manifest:
                return change(manifest)

        return await _off_loop(edit)

    def _key(self, skill: Skill) -> str:
        # Not the id, which changes when a namesake arrives, nor the path, which holds a commit.
        return self._slot(skill) or f"{skill.source} {skill.name}"

    def _slot(self, skill: Skill) -> str | None:
        # Text, not Path methods: this runs for every skill that a search considers.
        before, inside, rest = str(skill.path).partition(f"{self.folder}/")
        return rest.rpartition("/")[0] if inside and not before else None

    def _find(self, skill: Installed, records: list[Record]) -> Record:
        if isinstance(skill, str):
            found = [record for record in records if slug(record.name) == slug(skill)]
        else:
            slot = skill.slot if isinstance(skill, Record) else self._slot(skill)
            found = [record for record in records if record.slot == slot]
        name = skill if isinstance(skill, str) else skill.name
        if len(found) > 1:
            raise SkillError(f"Several installed skills are called {name}. Pick one from the list.")
        if not found:
            raise SkillError(
                f"{name} is not an installed skill. Check the name; a bundled skill or one from "
                "the operator's sources can only be disabled."
            )
        return found[0]


def _folder_name(name: str) -> str:
    return slug(name)[:60] or "skill"


def _new_slot(version: Version) -> str:
    # The library tells namesakes apart by this path, so it should say where each came from.
    source = slug("-".join(version.origin.place.split("/")[-2:]) or version.origin.kind)
    return f"{source[:30]}-{token_hex(3)}/{_folder_name(version.name)}"


def _same_skill(records: list[Record], origin: Origin, scope: str | None) -> Record | None:
    same = (r for r in records if r.scope == scope and r.current.origin.is_same_skill(origin))
    return next(same, None)


def _replaced(records: list[Record], candidate: Candidate, scope: str | None) -> Record | None:
    if candidate.updates is None:
        return _same_skill(records, candidate.origin, scope)
    if not (found := [record for record in records if record.slot == candidate.updates]):
        raise SkillError(f"{candidate.name} was removed after this update was found. Add it again.")
    return found[0]


def _advance(manifest: Manifest, record: Record, version: Version) -> Record:
    # A second tap on Install must not cost the version that a rollback would bring back.
    previous = record.previous if version.content_hash == record.content_hash else record.current
    return _put(manifest, replace(record, current=version, previous=previous))


def _put(manifest: Manifest, record: Record) -> Record:
    manifest.skills = [*(r for r in manifest.skills if r.slot != record.slot), record]
    return record


def _drop(manifest: Manifest, *records: Record) -> None:
    manifest.skills = [record for record in manifest.skills if record not in records]
    manifest.disabled -= {record.slot for record in records}


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SkillError(
            f"A skill's files cannot be read or written: {error}. "
            "Check the path, its permissions and the free space."
        ) from error


async def _off_loop(function: Callable[..., T], *args: object) -> T:
    with _disk_errors():
        return await asyncio.to_thread(function, *args)
