"""Writing a backup while the bot, and the commands of its chats, keep changing the files."""

import gzip
import os
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from filelock import FileLock

from skillwing_bot.backups import FOLDERS, BackupError, may_be_link
from skillwing_bot.settings import DATABASE_FILE
from skillwing_bot.store import migrate, secrets

MAX_DEPTH = 100


@dataclass(slots=True)
class Summary:
    secrets: int
    files: int = 0
    left_out: list[str] = field(default_factory=list)


def pack(data_dir: Path, output: IO[bytes]) -> Summary:
    if not (live := data_dir / DATABASE_FILE).is_file():
        raise BackupError(f"There is no database in {data_dir}. Check SKILLWING_DATA_DIR.")
    with (
        tempfile.TemporaryDirectory(dir=data_dir, prefix=".backup-") as work,
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=output) as compressed,
        tarfile.open(fileobj=compressed, mode="w|") as archive,
    ):
        if not migrate.verify(live):
            raise BackupError(f"{live} is empty. Start the bot once, then back it up.")
        migrate.copy(live, snapshot := Path(work, live.name))
        packer = _Packer(archive, Path(work), Summary(secrets.count_in(snapshot)))
        archive.add(snapshot, live.name)
        for name in FOLDERS:
            if os.path.lexists(data_dir / name):
                # The skill store changes its manifest and its folders under this lock.
                with FileLock(data_dir / name / "lock") if name == "skills" else nullcontext():
                    packer.add_folder(data_dir / name)
    return packer.summary


def pack_into(data_dir: Path, file_name: str) -> Summary:
    """An older backup of that name is replaced once the new one is whole."""
    target = Path(file_name).resolve()
    if target.is_relative_to(data_dir):
        raise BackupError(f"{target} is inside the data folder. Keep the backup somewhere else.")
    if target.exists() and not target.is_file():
        raise BackupError(f"{target} is not a file. Name one, such as skillwing.tar.gz.")
    if target.exists() and target.stat().st_size and not _is_backup(target):
        raise BackupError(f"{target} exists and is no backup, so I left it. Name another file.")
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            summary = pack(data_dir, file)
            file.flush()
            os.fsync(descriptor)
        Path(name).replace(target)
    finally:
        Path(name).unlink(missing_ok=True)
    return summary


def _is_backup(path: Path) -> bool:
    try:
        with tarfile.open(path) as archive:
            return getattr(archive.next(), "name", None) == DATABASE_FILE
    except tarfile.TarError, EOFError:
        return False


@dataclass(slots=True)
class _Packer:
    """A model writes the workspaces, and can put a link in a name's place at any moment.

    So each name is opened within its parent's descriptor, and never through a link.
    """

    archive: tarfile.TarFile
    work: Path
    summary: Summary

    def add_folder(self, folder: Path) -> None:
        """Only the operator can make one of these a link, such as to a larger disk."""
        if not (folder.is_dir() and os.access(folder, os.R_OK | os.X_OK)):
            raise BackupError(f"{folder} is not a readable folder. Check it, or where it leads.")
        with _opened(str(folder.resolve()), None) as descriptor:
            self._add_open(descriptor, tarfile.TarInfo(folder.name))

    def add(self, parent: int, path: str) -> None:
        entry, name = tarfile.TarInfo(path), path.rpartition("/")[2]
        try:
            mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
            if stat.S_ISLNK(mode) and may_be_link(path):
                entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(name, dir_fd=parent)
                self.archive.addfile(entry)
            elif not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
                self.summary.left_out.append(f"{path}: it is neither a file nor a folder")
            elif path.count("/") > MAX_DEPTH:
                self.summary.left_out.append(f"{path}: it is over {MAX_DEPTH} folders deep")
            else:
                with _opened(name, parent) as descriptor:
                    self._add_open(descriptor, entry)
        except OSError as error:
            if error.filename != name:  # Then it is the backup that cannot be written.
                raise
            self.summary.left_out.append(f"{path}: {error.strerror}")

    def _add_open(self, descriptor: int, entry: tarfile.TarInfo) -> None:
        status = os.fstat(descriptor)
        entry.mode, entry.mtime = status.st_mode & 0o700, int(status.st_mtime)
        if stat.S_ISDIR(status.st_mode):
            entry.type = tarfile.DIRTYPE
            self.archive.addfile(entry)
            for name in sorted(os.listdir(descriptor)):
                self.add(descriptor, f"{entry.name}/{name}")
        elif stat.S_ISREG(status.st_mode):
            # An entry states its size first, and the file may shrink while it is read.
            with (
                open(descriptor, "rb", closefd=False) as source,
                tempfile.SpooledTemporaryFile(2**24, dir=str(self.work)) as copy,
            ):
                shutil.copyfileobj(source, copy)
                entry.size = copy.tell()
                copy.seek(0)
                self.archive.addfile(entry, copy)
            self.summary.files += 1


@contextmanager
def _opened(name: str, parent: int | None) -> Iterator[int]:
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
