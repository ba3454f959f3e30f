"""The store's files, kept true to its manifest across crashes and processes. All of it blocks.

manifest.json        the truth
manifest.spare.json  a copy, which stands in while the manifest is damaged
versions/<hash>/     each approved version that a record names, never changed
installed/<slot>/    a copy of each current version, for the library to read
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import rmtree

from skillwing.skills.disk import load, save, scratch
from skillwing.skills.document import read_document
from skillwing.skills.errors import SkillError
from skillwing.skills.install.content import Content, digest, gather, is_skill_file, write
from skillwing.skills.install.records import FORMAT, Format, Manifest, Record, Version, top_folder
from skillwing.skills.parse import parse_skill


class StoreDamaged(SkillError):
    def __init__(self, root: Path, cause: str) -> None:
        super().__init__(
            f"The skill store at {root} is damaged: {cause}. Nothing was deleted. "
            "Run `skillwing skills repair`."
        )


class Shelf:
    def __init__(self, root: Path) -> None:
        self.root, self.folder, self.versions = root, root / "installed", root / "versions"
        self.manifest_file, self._spare_file = root / "manifest.json", root / "manifest.spare.json"
        self.records: dict[str, Record] = {}
        self.disabled: frozenset[str] = frozenset()
        self.removed: frozenset[str] = frozenset()
        self._seen: tuple[int, ...] | None = None
        self._turn = threading.Lock()

    def is_stale(self) -> bool:
        """Whether another process has changed the manifest. One `stat`."""
        return self._stamp() != self._seen

    def reload(self) -> None:
        """Take up the manifest. If that raises, the last good records stay in use."""
        stamp = self._stamp()
        try:
            with self.editing():
                pass
        except SkillError, OSError:
            with self._turn:
                if fallback := self.spare() or _load_if_good(self.manifest_file):
                    self._use(fallback)
                self._seen = stamp
            raise

    @contextmanager
    def locked(self) -> Iterator[None]:
        from filelock import FileLock

        self.folder.mkdir(parents=True, exist_ok=True)
        with self._turn, FileLock(self.root / "lock"):
            yield

    @contextmanager
    def editing(self) -> Iterator[Manifest]:
        """The newest manifest, to change in place. The folders follow when the block ends.

        That also finishes any change that a crash cut short. A damaged manifest is refused.
        """
        with self.locked():
            before = self.read()
            self._finish_pending(before)
            self._require_complete(before)
            if not self.manifest_file.exists():  # Ahead of any version, or it would seem lost.
                save(before, self.manifest_file)
            after = before.copy()
            yield after
            if after != before:
                after.pending |= {slot for slot, _ in _held(before.skills) ^ _held(after.skills)}
                self.commit(after)
            elif self.spare() != after:
                save(after, self._spare_file)
            self._use(after)
            self._seen = self._stamp()

    def commit(self, manifest: Manifest) -> None:
        """Save a manifest, and make the folders of its pending slots agree. Hold the lock."""
        save(manifest, self.manifest_file)
        self._finish_pending(manifest)
        save(manifest, self._spare_file)
        for version in self.unnamed_versions(manifest):
            rmtree(version, ignore_errors=True)
        for half_written in self.root.glob("tmp-*"):
            half_written.unlink()

    def keep(self, content: Content) -> None:
        """Store a version. Call it while editing, before a record names it."""
        if not self.has_version(content_hash := digest(content)):
            self._put(content, self.versions / content_hash)

    def verify(self, version: Version) -> None:
        if not self.has_version(version.content_hash):
            cause = f"the saved copy of {version.name} is missing or was changed"
            raise StoreDamaged(self.root, cause)

    def check(self) -> None:
        """Read every saved version, and raise if anything is damaged. It writes nothing."""
        self.between_changes(self._check)

    def between_changes[T](self, read: Callable[[], T]) -> T:
        """Call `read` until no change falls within it. With no lock, it can hold nobody up."""
        while True:
            stamp = self._stamp()
            try:
                result = read()
            except SkillError, OSError:
                if self._stamp() == stamp:
                    raise
            else:
                if self._stamp() == stamp:
                    return result

    def installed(self, record: Record) -> Content:
        """The files in use, with any edits made by hand."""
        folder = self.folder / record.slot
        return gather(folder)[0] if folder.is_dir() else {}

    def has_version(self, content_hash: str) -> bool:
        return hash_of(self.versions / content_hash) == content_hash

    def is_usable(self, record: Record) -> bool:
        """Whether its folder has every file of the saved version, and the skill there loads.

        An edit is no damage: the operator can make one, and so can a script with no sandbox.
        """
        folder, saved = self.folder / record.slot, self.versions / record.content_hash
        names, _ = gather(saved)
        if not all((folder / name).is_file() for name in names):
            return False
        main = folder / min(filter(is_skill_file, names))
        try:
            parse_skill(read_document(main), main, record.source)
        except SkillError:
            return False
        return True

    def unlisted(self, manifest: Manifest) -> list[Path]:
        """The installed folders that a manifest knows nothing of."""
        slots = [*manifest.pending, *(record.slot for record in manifest.skills)]
        listed = set(map(top_folder, slots))
        return sorted(path for path in self.folder.glob("*/") if path.name not in listed)

    def lost_records(self, manifest: Manifest) -> list[Record]:
        """Those of the spare copy that a manifest lacks, though nobody removed them."""
        known = manifest.removed | {top_folder(record.slot) for record in manifest.skills}
        spare = self.spare() or Manifest.empty()
        return [record for record in spare.skills if top_folder(record.slot) not in known]

    def unnamed_versions(self, manifest: Manifest) -> list[Path]:
        named = {version.content_hash for record in manifest.skills for version in record.versions}
        return [path for path in self.versions.glob("*") if path.name not in named]

    def read(self) -> Manifest:
        name = self.manifest_file.name
        try:
            if load(Format, self.manifest_file).format > FORMAT:
                raise SkillError(
                    f"{self.manifest_file} is from a newer Skillwing. Upgrade to use it."
                )
            return load(Manifest, self.manifest_file)
        except FileNotFoundError:
            spare = self.spare() or Manifest.empty()
            if self.records or spare != Manifest.empty() or any(self.versions.glob("*")):
                raise StoreDamaged(self.root, f"{name} is missing") from None
            return Manifest.empty()
        except (ValueError, IsADirectoryError) as error:
            cause = f"{name} is garbled, or from a newer Skillwing"
            raise StoreDamaged(self.root, cause) from error

    def spare(self) -> Manifest | None:
        return _load_if_good(self._spare_file)

    def _finish_pending(self, manifest: Manifest) -> None:
        if not manifest.pending:
            return
        current = {record.slot: record.current for record in manifest.skills}
        for slot in manifest.pending:
            if slot in current:
                self.verify(current[slot])
                content, _ = gather(self.versions / current[slot].content_hash)
                self._put(content, self.folder / slot)
            else:
                with suppress(FileNotFoundError):
                    rmtree(self.folder / top_folder(slot))
        manifest.pending.clear()
        save(manifest, self.manifest_file)

    def _require_complete(self, manifest: Manifest) -> None:
        lacking = [record.slot for record in self.lost_records(manifest)]
        lacking += [folder.name for folder in self.unlisted(manifest)]
        if lacking:
            cause = f"{self.manifest_file.name} does not list installed/{lacking[0]}"
            raise StoreDamaged(self.root, cause)

    def _check(self) -> None:
        self._require_complete(manifest := self.read())
        for record in manifest.skills:
            for version in record.versions:
                self.verify(version)
            if record.slot not in manifest.pending and not self.is_usable(record):
                cause = f"the installed files of {record.name} are missing or garbled"
                raise StoreDamaged(self.root, cause)

    def _use(self, manifest: Manifest) -> None:
        self.records = {record.slot: record for record in manifest.skills}
        self.disabled, self.removed = frozenset(manifest.disabled), frozenset(manifest.removed)

    def _put(self, content: Content, target: Path) -> None:
        # Built among the versions, so that the next change sweeps away what a crash leaves.
        with scratch(self.versions) as work:
            write(content, work / "new", durable=True)
            target.parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):
                target.rename(work / "old")
            (work / "new").rename(target)

    def _stamp(self) -> tuple[int, ...]:
        try:
            status = self.manifest_file.stat()
        except OSError:  # Reading the manifest says why, unless there is none yet.
            return ()
        return (status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size)


def hash_of(folder: Path) -> str | None:
    """None if the folder is missing, or is too large to be a skill."""
    try:
        return digest(gather(folder)[0])
    except FileNotFoundError, NotADirectoryError, SkillError:
        return None


def _load_if_good(file: Path) -> Manifest | None:
    try:
        return load(Manifest, file)
    except OSError, ValueError:
        return None


def _held(records: list[Record]) -> set[tuple[str, str]]:
    return {(record.slot, record.content_hash) for record in records}
