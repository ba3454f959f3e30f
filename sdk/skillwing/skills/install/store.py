"""The skills that the owner has approved, and every change to them."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from secrets import token_hex

from skillwing.skills.disk import off_loop
from skillwing.skills.errors import SkillError
from skillwing.skills.install.content import gather, write_zip
from skillwing.skills.install.directories import Directories
from skillwing.skills.install.records import FORMAT, Manifest, Record, Version, top_folder
from skillwing.skills.install.repair import Repair
from skillwing.skills.install.review import Review, review
from skillwing.skills.install.shelf import Shelf
from skillwing.skills.install.sources import Offers, Sources
from skillwing.skills.install.staging import Offer, Staging
from skillwing.skills.skill import Skill
from skillwing.text import slug

log = logging.getLogger(__name__)


class SkillStore:
    """Give `folder` to a SkillLibrary as a source, and show only what `visible` allows.

    A skill comes from `sources` as an offer, which goes to `review` and then to `install`.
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
        self.sources = Sources(self._staging, directories or Directories(), tokens)
        self.folder = self._shelf.folder

    async def reload(self) -> bool:
        """Notice other processes' changes, and say if there were any.

        Damage is logged and not raised: the last good records stay in use, and changes are refused.
        """
        # On the loop: every turn asks, and one stat costs far less than a trip to a thread.
        if not self._shelf.is_stale():
            return False
        try:
            await off_loop(self._shelf.reload)
        except SkillError as error:
            log.error("%s", error)
        return True

    async def damage(self) -> str | None:
        """Say what is wrong with the store and how to mend that. It reads every saved version."""
        try:
            await off_loop(self._shelf.check)
        except SkillError as error:
            return str(error)
        return None

    async def repair(self, aside: Path) -> list[str]:
        """Mend what can be, move the rest into a new folder `aside`, and say what was done."""
        done = await off_loop(Repair(self._shelf, aside).run)
        await self.reload()
        return done

    def back_up[T](self, copy: Callable[[], T]) -> T:
        """Call `copy` until no change falls within it. Raises if the store is damaged. Blocks."""
        self._shelf.check()
        return self._shelf.between_changes(copy)

    def was_removed(self, slot: str) -> bool:
        """Whether a skill was removed on purpose. One that is only missing may come back."""
        return top_folder(slot) in self._shelf.removed

    def records(self) -> list[Record]:
        return list(self._shelf.records.values())

    def record(self, skill: Skill) -> Record | None:
        """None for a skill that was not installed here, such as a bundled one."""
        return self._shelf.records.get(self._slot(skill) or "")

    def disabled(self, skill: Skill) -> bool:
        return self._key(skill) in self._shelf.disabled

    def in_scope(self, skill: Skill, scope: str | None) -> bool:
        """Whether this chat may know of the skill, disabled or not."""
        record = self.record(skill)
        return record.scope in (None, scope) if record else self._slot(skill) is None

    def visible(self, skill: Skill, scope: str | None) -> bool:
        return self.in_scope(skill, scope) and not self.disabled(skill)

    def find(self, skill: Skill | str) -> Record:
        """The record of a skill, or of the only one with a name. Raises SkillError if none."""
        if isinstance(skill, str):
            name, found = skill, [r for r in self.records() if slug(r.name) == slug(skill)]
        else:
            name, found = skill.name, [record] if (record := self.record(skill)) else []
        if len(found) > 1:
            raise SkillError(f"Several installed skills are called {name}. Pick one from the list.")
        if not found:
            raise SkillError(
                f"{name} is not an installed skill. Check the name; a bundled skill or one from "
                "the operator's sources can only be disabled."
            )
        return found[0]

    async def review(self, offer: Offer, *, scope: str | None = None) -> Review:
        """Pin the offer's bytes and describe them. Give the scope that `install` will get."""
        await self.reload()
        manifest = Manifest(FORMAT, self.records())

        def describe() -> Review:
            pinned, old = self._staging.pin(offer, scope), _replaced(manifest, offer, scope)
            others = [r for r in manifest.skills if r is not old and r.scope in (None, scope)]
            name = slug(pinned.skill.name)
            namesakes = [r for r in others if slug(r.name) == name]
            return review(offer, pinned, old, self._shelf.installed(old) if old else {}, namesakes)

        return await off_loop(describe)

    async def reviewed(self, token: str) -> Offer:
        return await off_loop(self._staging.pinned_offer, token)

    async def install(self, offer: Offer, *, scope: str | None = None) -> Record:
        """Install the pinned bytes. An update keeps the scope of the skill that it replaces."""
        return (await self.install_all([offer], scope=scope))[0]

    async def install_all(
        self, offers: Sequence[Offer], *, scope: str | None = None
    ) -> list[Record]:
        """All or none, and for many far quicker than one by one."""

        def add(manifest: Manifest, offer: Offer) -> Record:
            pinned = self._staging.pin(offer, scope)
            version = Version(pinned.skill.name, offer.origin, pinned.content_hash)
            old = _replaced(manifest, offer, scope) or Record(_new_slot(version), scope, version)
            self._shelf.keep(pinned.content)
            manifest.pending.add(old.slot)  # Even the same version again repairs a damaged folder.
            return manifest.advance(old, version)

        return await self._edit(lambda manifest: [add(manifest, offer) for offer in offers])

    async def update_for(
        self, record: Record, fetched: dict[object, Offers] | None = None
    ) -> Offer | None:
        """What the skill's source holds now, if that differs. Nothing changes until `install`.

        To check many skills, give every call the same `fetched`, empty at first, so that each
        source is fetched once.
        """
        origin = record.current.origin
        fetched, key = {} if fetched is None else fetched, (origin.kind, origin.place, origin.ref)
        if key not in fetched:
            fetched[key] = await self.sources.fetch_again(origin)
        if not (offers := fetched[key]):
            return None
        same = [offer for offer in offers if offer.origin.path == origin.path]
        same = same or [offer for offer in offers if slug(offer.name) == slug(record.name)]
        if not same:
            raise SkillError(
                f"{record.name} is gone from {origin.label}, or no longer loads. "
                "Keep the installed version, or remove it."
            )
        update = replace(same[0], updates=record.slot)
        pinned = await off_loop(self._staging.pin, update)
        return None if pinned.content_hash == record.content_hash else update

    async def rollback(self, record: Record) -> Record:
        """Swap the current version with the one before it."""

        def change(manifest: Manifest) -> Record:
            now = manifest.at(record.slot)
            if now.previous is None:
                raise SkillError(f"{now.name} has no earlier version. Remove it instead.")
            self._shelf.verify(now.previous)
            return manifest.advance(now, now.previous)

        return await self._edit(change)

    async def share(self, record: Record) -> Record:
        """Show a chat's skill to everyone, as the next version of any shared copy of it."""

        def change(manifest: Manifest) -> Record:
            now = manifest.at(record.slot)
            shared = manifest.from_origin(now.current.origin, None)
            if shared and now.scope is not None:
                self._shelf.verify(now.current)
                manifest.drop(now)
                return manifest.advance(shared, now.current)
            return manifest.put(replace(now, scope=None))

        return await self._edit(change)

    async def remove(self, record: Record) -> None:
        await self._edit(lambda manifest: manifest.drop(manifest.at(record.slot)))

    async def forget(self, scope: str, *, in_use_since: float = math.inf) -> None:
        """Remove every skill that belongs to one chat, and what it offered without installing.

        An upload that was offered to everyone could be any chat's. Those go too, unless they came
        after the POSIX time `in_use_since`, since when others may have been waiting on theirs.
        """
        await off_loop(self._staging.forget, scope, in_use_since)
        await self._edit(lambda m: m.drop(*(r for r in m.skills if r.scope == scope)))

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

        return await off_loop(export)

    async def clean(self) -> None:
        """Delete offers and checkouts that have not been touched for a week."""
        await off_loop(self._staging.clean)

    async def _edit[T](self, change: Callable[[Manifest], T]) -> T:
        def edit() -> T:
            with self._shelf.editing() as manifest:
                return change(manifest)

        return await off_loop(edit)

    def _key(self, skill: Skill) -> str:
        # Not the id, which changes when a namesake arrives, nor the path, which holds a commit.
        return self._slot(skill) or f"{skill.source} {skill.name}"

    def _slot(self, skill: Skill) -> str | None:
        # Text, not Path methods: this runs for every skill that a search considers.
        before, inside, rest = str(skill.path).partition(f"{self.folder}/")
        return rest.rpartition("/")[0] if inside and not before else None


def _folder_name(name: str) -> str:
    # The format wants the whole name, of up to 64 characters; file systems count bytes.
    return slug(name)[:64].encode()[:240].decode(errors="ignore") or "skill"


def _new_slot(version: Version) -> str:
    # The library tells namesakes apart by this path, so it should say where each came from.
    source = slug("-".join(version.origin.place.split("/")[-2:]) or version.origin.kind)
    return f"{source[:30]}-{token_hex(3)}/{_folder_name(version.name)}"


def _replaced(manifest: Manifest, offer: Offer, scope: str | None) -> Record | None:
    return (
        manifest.at(offer.updates) if offer.updates else manifest.from_origin(offer.origin, scope)
    )
