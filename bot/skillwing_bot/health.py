"""Signs of life that another process can read."""

import asyncio
import fcntl
import logging
import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from skillwing import SkillwingError
from skillwing_bot.settings import DATABASE_FILE

log = logging.getLogger(__name__)
HEARTBEAT = "heartbeat"
LOCK = "running.lock"
TERMINAL_LOCK = "terminal.lock"
DATABASE_FAULT = "database.fault"
"""Holds a sentence about a database error that a running bot met, and its fix."""
UNFINISHED_RESTORE = "restore.unfinished"
"""Exists while a restore is exchanging the old state for the new."""
_QUICK_CHECK_SECONDS = 0.5


class AlreadyRunning(SkillwingError):
    def __init__(self, data_dir: Path) -> None:
        super().__init__(
            f"Another Skillwing is already running on {data_dir}. Stop it first, or give this "
            "one its own SKILLWING_DATA_DIR and token."
        )


class DatabaseFault(SkillwingError):
    pass


class Damaged(DatabaseFault):
    def __init__(self, path: Path, cause: str) -> None:
        self.cause = cause
        super().__init__(
            f"The database {path} is damaged: {cause}. Stop the bot, and bring back a good backup "
            "with `skillwing restore --replace FILE`."
        )


@contextmanager
def sole_instance(data_dir: Path, name: str = LOCK) -> Iterator[None]:
    try:
        # Not at once, because `is_running` holds the lock for a moment.
        held = FileLock(data_dir / name, timeout=0.2, mode=0o600).acquire()
    except Timeout:
        raise AlreadyRunning(data_dir) from None
    with held:
        yield


def is_running(data_dir: Path, name: str = LOCK) -> bool:
    """Unlike `sole_instance`, this creates and changes no file."""
    try:
        with (data_dir / name).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def require_finished_restore(data_dir: Path) -> None:
    if (data_dir / UNFINISHED_RESTORE).exists():
        raise DatabaseFault(
            f"A restore into {data_dir} was cut short. Nothing is lost. Run "
            "`skillwing restore FILE` again."
        )


def require_no_reported_fault(data_dir: Path) -> None:
    try:
        sentence = (data_dir / DATABASE_FAULT).read_text(errors="replace").strip()
    except FileNotFoundError, NotADirectoryError:
        return
    # On a full disk the file can be made, but not written.
    raise DatabaseFault(sentence or "The bot's database failed. Its log names the cause and fix.")


def glance_at_database(data_dir: Path) -> None:
    """Raise for the damage that shows in half a second, which is all of it in a small database."""
    path, deadline = data_dir / DATABASE_FILE, time.monotonic() + _QUICK_CHECK_SECONDS
    if not path.exists():
        raise Damaged(path, "the file is gone")
    try:
        with _reading(data_dir) as db:
            db.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
            (verdict,) = db.execute("pragma quick_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            raise Damaged(path, str(error)) from error
        if error.sqlite_errorname != "SQLITE_INTERRUPT":
            raise
    else:
        if verdict != "ok":
            raise Damaged(path, " ".join(verdict.split()))


def is_damage(error: sqlite3.Error) -> bool:
    """As opposed to a file that is busy, out of room or not this user's."""
    kinds = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")  # The last is a missing table.
    return getattr(error, "sqlite_errorname", "").startswith(kinds)


def undelivered_since(data_dir: Path) -> float | None:
    """Not in `store`, whose imports would double the cost of a check that runs every minute."""
    oldest = "select min(outbox.at) from outbox join chat on chat.id = chat_id where peer != 0"
    with _reading(data_dir) as db:
        at: float | None = db.execute(oldest).fetchone()[0]
    return at


def _reading(data_dir: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{(data_dir / DATABASE_FILE).as_uri()}?mode=ro", uri=True))


class Heartbeat:
    """A file whose time says when updates last came in and were stored: every 30 s, at least."""

    def __init__(self, data_dir: Path) -> None:
        self._file = data_dir / HEARTBEAT
        self._last = -math.inf

    async def beat(self) -> None:
        if time.monotonic() - self._last > 5:
            self._last = time.monotonic()
            try:
                await asyncio.to_thread(self._file.touch, 0o600)
            except OSError as error:
                log.error("Cannot write %s: %s. Free some disk space", self._file, error.strerror)
