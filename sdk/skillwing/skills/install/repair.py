"""Mending a damaged store from what is left of it. Nothing is deleted. All of it blocks."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from skillwing.skills.install.records import Manifest, Origin, Record, Version
from skillwing.skills.install.shelf import Shelf, StoreDamaged, hash_of

_NOBODY = "unknown"
"""The scope of a taught skill whose chat is no longer on record."""


class Repair:
    """Whatever cannot be used is moved into the folder `aside`."""

    def __init__(self, shelf: Shelf, aside: Path) -> None:
        self._shelf, self._aside = shelf, aside
        self._done: list[str] = []

    def run(self) -> list[str]:
        """Returns a sentence for each thing that it did."""
        shelf = self._shelf
        with shelf.locked():
            manifest = self._best_manifest()
            self._list_the_unlisted(manifest)
            mended = [self._mend(record, manifest) for record in manifest.skills]
            manifest.skills = [record for record in mended if record]
            for path in [*shelf.unlisted(manifest), *shelf.unnamed_versions(manifest)]:
                self._set_aside(path)
            shelf.commit(manifest)
        return self._done

    def _best_manifest(self) -> Manifest:
        shelf = self._shelf
        try:
            return shelf.read()
        except StoreDamaged:
            self._set_aside(shelf.manifest_file)
        if spare := shelf.spare():
            self._done.append("Brought back the manifest from its spare copy.")
            return spare
        self._done.append("Started a new manifest. Any skill that was disabled is now enabled.")
        return Manifest.empty()

    def _list_the_unlisted(self, manifest: Manifest) -> None:
        spare = self._shelf.spare() or Manifest.empty()
        for lost in self._shelf.lost_records(manifest):
            manifest.put(lost)
            manifest.disabled |= spare.disabled
            self._done.append(f"Listed {lost.name} again.")
        for folder in self._shelf.unlisted(manifest):
            if record := self._record_from_files(folder):
                manifest.put(record)
                if record.scope:
                    caveat = "Its chat is not known, so it is hidden until the owner shares it."
                else:
                    caveat = "Its source is not known, so it gets no updates."
                self._done.append(f"Listed {record.name} again. {caveat}")

    def _record_from_files(self, folder: Path) -> Record | None:
        """Only for files that match a saved version, since only those were ever approved."""
        for skill in folder.glob("*/"):
            content_hash = hash_of(skill)
            if content_hash and self._shelf.has_version(content_hash):
                taught = folder.name.startswith("draft-")
                origin = Origin("draft" if taught else "file", path=skill.name)
                version = Version(skill.name, origin, content_hash)
                return Record(f"{folder.name}/{skill.name}", _NOBODY if taught else None, version)
        return None

    def _mend(self, record: Record, manifest: Manifest) -> Record | None:
        """Each of a skill's two copies mends the other. None if neither is whole."""
        shelf = self._shelf
        if not shelf.has_version(record.content_hash):
            if hash_of(shelf.folder / record.slot) != record.content_hash:
                manifest.pending.discard(record.slot)
                self._done.append(f"No whole copy of {record.name} is left. Add it again.")
                return None
            self._set_aside(shelf.versions / record.content_hash)
            shelf.keep(shelf.installed(record))
            self._done.append(f"Saved {record.name} again from its installed files.")
        if not shelf.is_usable(record):
            self._set_aside(shelf.folder / record.slot)
            manifest.pending.add(record.slot)
            self._done.append(f"Installed {record.name} again from its saved copy.")
        if record.previous and not shelf.has_version(record.previous.content_hash):
            self._done.append(f"The previous version of {record.name} is lost.")
            return replace(record, previous=None)
        return record

    def _set_aside(self, path: Path) -> None:
        if os.path.lexists(path):
            inside = path.relative_to(self._shelf.root)
            (self._aside / inside).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, self._aside / inside)
            self._done.append(f"Moved {inside} into {self._aside}.")
