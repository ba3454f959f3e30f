"""Restoring a backup. It is unpacked and checked in full before anything in use is touched.

The exchange of old for new takes several renames. While it lasts, a marker keeps every command off
the data, and the old state gathers in one folder, so that a second run can go on from any point.
"""

import os
import tempfile
import time
from pathlib import Path
from secrets import token_hex
from typing import IO

from skillwing.sandbox import folders
from skillwing_bot.backups import FOLDERS, BackupError, remove_leftovers
from skillwing_bot.backups.extracting import NotABackup, extract
from skillwing_bot.chat.folders import PACKAGES
from skillwing_bot.health import (
    DATABASE_FAULT,
    TERMINAL_LOCK,
    UNFINISHED_RESTORE,
    Damaged,
    sole_instance,
)
from skillwing_bot.settings import DATABASE_FILE
from skillwing_bot.store import migrate

# A harness conversation that stayed would know of turns that the restored database does not.
_STATE = (DATABASE_FILE, f"{DATABASE_FILE}-wal", f"{DATABASE_FILE}-shm", *FOLDERS, "harness")
_GATHERING = "replaced-unfinished"


def restore(backup: IO[bytes], data_dir: Path, *, replace: bool) -> Path | None:
    """Returns the folder that the earlier state was moved to, if there was any."""
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    marker = data_dir / UNFINISHED_RESTORE
    with sole_instance(data_dir), sole_instance(data_dir, TERMINAL_LOCK):
        _require_replaceable(data_dir, replace or marker.exists())
        remove_leftovers(data_dir)
        try:
            work = Path(tempfile.mkdtemp(dir=data_dir, prefix=".restore-"))
            staged = extract(backup, work)
            _check_database(staged / DATABASE_FILE)
            # Some of these are filed under chats' ids, which the backup may give to other chats.
            folders.remove((data_dir / PACKAGES).resolve())
            marker.touch()
            aside = _move_aside(data_dir)
            for name in (*FOLDERS, DATABASE_FILE):
                if (staged / name).exists():
                    (staged / name).rename(data_dir / name)
            (data_dir / DATABASE_FAULT).unlink(missing_ok=True)
        finally:
            remove_leftovers(data_dir)
        marker.unlink()
    return aside


def _require_replaceable(data_dir: Path, replace: bool) -> None:
    if (data_dir / DATABASE_FILE).exists() and not replace:
        raise BackupError(
            f"{data_dir} already holds a database. Add --replace to move it aside, or set "
            "SKILLWING_DATA_DIR to an empty folder."
        )
    for name in _STATE:
        if (data_dir / name).is_mount():
            raise BackupError(
                f"{data_dir / name} is a mount point, which cannot be moved aside. Set "
                "SKILLWING_DATA_DIR to an empty folder, restore there, and copy the files over."
            )


def _check_database(path: Path) -> None:
    try:
        if not path.is_file() or not migrate.verify(path):
            raise NotABackup("it has no database")
    except Damaged as error:
        raise NotABackup(f"its database is damaged ({error.cause})") from error


def _move_aside(data_dir: Path) -> Path | None:
    gathering = data_dir / _GATHERING
    for path in [*(data_dir / name for name in _STATE), *migrate.copies_before_upgrades(data_dir)]:
        if os.path.lexists(path):
            gathering.mkdir(mode=0o700, exist_ok=True)
            # A start that was refused between two runs has made another, empty database.
            taken = os.path.lexists(gathering / path.name)
            path.rename(gathering / (f"{path.name}.{token_hex(4)}" if taken else path.name))
    if not gathering.exists():
        return None
    return gathering.rename(data_dir / time.strftime(f"replaced-%Y-%m-%d-{token_hex(4)}"))
