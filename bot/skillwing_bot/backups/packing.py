"""Writing a backup beside the running bot. It takes no lock, so however slow, it blocks nothing."""

import glob
import gzip
import os
import shutil
import sqlite3
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import IO

from skillwing.skills import SkillError
from skillwing.skills.install import SkillStore
from skillwing_bot.backups import BackupError
from skillwing_bot.backups.entries import FolderPacker, Summary, add_folder_entry
from skillwing_bot.chat.folders import CHATS, Labels, of_every_chat
from skillwing_bot.health import require_finished_restore
from skillwing_bot.settings import DATABASE_FILE
from skillwing_bot.skills import SKILLS
from skillwing_bot.store import chats, migrate, secrets


def pack(data_dir: Path, output: IO[bytes]) -> Summary:
    """Damage to the database or to the skills is found before anything is written."""
    _check_database(data_dir)
    with ExitStack() as stack:
        # What must agree with the database is copied first, however long the output then takes.
        try:
            database = stack.enter_context(migrate.nameless_copy(data_dir / DATABASE_FILE))
        except sqlite3.Error as error:
            raise BackupError(
                f"The database could not be copied: {error}. Make room for it in {data_dir}."
            ) from error
        unsent = stack.enter_context(tempfile.TemporaryFile(dir=data_dir))
        skills = stack.enter_context(tempfile.TemporaryFile(dir=data_dir))
        parts = [_copy_folder(data_dir / "outbox", unsent), _copy_skills(data_dir / SKILLS, skills)]
        summary = Summary(
            secrets=secrets.count_in(data_dir / DATABASE_FILE),
            files=sum(part.files for part in parts),
            left_out=[line for part in parts for line in part.left_out],
        )
        compressed = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=1, fileobj=output))
        archive = stack.enter_context(tarfile.TarFile(fileobj=compressed, mode="w", stream=True))
        member = tarfile.TarInfo(DATABASE_FILE)
        status = os.fstat(database.fileno())
        member.size, member.mode, member.mtime = status.st_size, 0o600, int(status.st_mtime)
        archive.addfile(member, database)
        for copy in (unsent, skills):
            copy.seek(0)
            shutil.copyfileobj(copy, compressed)
            archive.offset += copy.tell()
        _add_chats(archive, data_dir, summary)
    output.flush()
    return summary


def pack_into(data_dir: Path, file_name: str, *, replace: bool = False) -> Summary:
    """The file appears, or is replaced, only once it is whole."""
    target = Path(file_name).resolve()
    if target.is_relative_to(data_dir):
        raise BackupError(f"{target} is inside the data folder. Keep the backup somewhere else.")
    if target.exists() and not target.is_file():
        raise BackupError(f"{target} is not a file. Name one, such as skillwing.tar.gz.")
    _require_vacant(target, replace)
    with _whole_or_nothing(target) as file:
        summary = pack(data_dir, file)
        os.fsync(file.fileno())
        _require_vacant(target, replace)
    return summary


def _require_vacant(target: Path, replace: bool) -> None:
    if target.exists() and not replace:
        raise BackupError(f"{target} exists, so I left it. Name another file, or add --replace.")


@contextmanager
def _whole_or_nothing(target: Path) -> Iterator[IO[bytes]]:
    """A private file with no name, which not even a kill leaves behind, until the block ends well.

    Where the file system has no such files it is a hidden one, which the next backup deletes.
    """
    for stale in target.parent.glob(f".{glob.escape(target.name)}.*.partial"):
        stale.unlink(missing_ok=True)
    partial = target.with_name(f".{target.name}.{token_hex(4)}.partial")
    nameless = None
    with suppress(OSError, AttributeError):  # Any other fault comes again from the open below.
        nameless = os.open(target.parent, os.O_TMPFILE | os.O_WRONLY, 0o600)
    descriptor = nameless or os.open(partial, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            if nameless:
                os.link(f"/proc/self/fd/{nameless}", partial, follow_symlinks=True)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _check_database(data_dir: Path) -> None:
    require_finished_restore(data_dir)
    if not (live := data_dir / DATABASE_FILE).is_file():
        raise BackupError(f"There is no database in {data_dir}. Check SKILLWING_DATA_DIR.")
    labels, version = Labels.read(data_dir), migrate.verify(live)
    labels.check_not_lost(chats.addresses_in(live) if version else {})
    if not version:
        raise BackupError(f"{live} is empty. Start the bot once, then back it up.")


def _copy_skills(folder: Path, to: IO[bytes]) -> Summary:
    try:
        return SkillStore(folder).back_up(lambda: _copy_folder(folder, to))
    except SkillError as error:
        raise BackupError(f"No backup was made. {error}") from error


def _copy_folder(folder: Path, to: IO[bytes]) -> Summary:
    """Fill a file with a folder's entries, and no end mark, so that an archive can take them in."""
    summary = Summary()
    to.seek(0)
    with tarfile.TarFile(fileobj=to, mode="w", stream=True) as archive:
        if os.path.lexists(folder):
            FolderPacker(archive, summary, folder.name).add(folder)
        end = to.tell()
    to.truncate(end)
    return summary


def _add_chats(archive: tarfile.TarFile, data_dir: Path, summary: Summary) -> None:
    if not os.path.lexists(data_dir / CHATS):
        return
    add_folder_entry(archive, data_dir / CHATS, CHATS)
    folders = of_every_chat(data_dir)
    for id, folder in sorted(folders.items()):
        FolderPacker(archive, summary, f"{CHATS}/{id}").add(folder)
    for other in sorted({*(data_dir / CHATS).iterdir()} - {*folders.values()}):
        summary.left_out.append(f"{CHATS}/{other.name}: it was no chat's folder")
