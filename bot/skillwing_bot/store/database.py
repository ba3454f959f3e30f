"""One SQLite connection on one thread, so that transactions run in the order they were asked."""

import asyncio
import os
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Concatenate, Self

from sqlalchemy import StaticPool, create_engine
from sqlalchemy.exc import DatabaseError, IntegrityError, ProgrammingError
from sqlmodel import Session

from skillwing import SkillwingError
from skillwing_bot.health import Damaged, is_damage
from skillwing_bot.settings import DATABASE_FILE
from skillwing_bot.store import migrate
from skillwing_bot.store.quick import DRIVER

_UNDO = "undo"
_OUR_FAULTS = (IntegrityError, ProgrammingError, sqlite3.IntegrityError, sqlite3.ProgrammingError)


def on_rollback(session: Session, undo: Callable[[], object]) -> None:
    """For a change in memory that must not outlive a failed transaction, which may run again."""
    session.info[_UNDO].callback(undo)


class StoreError(SkillwingError):
    """Nothing of the transaction was stored."""


class DatabaseDamaged(Damaged, StoreError):
    """Trying again will not help."""


_CLOSE_OTHERS = "Close any other program that has it open."
_ADVICE = {
    sqlite3.SQLITE_BUSY: _CLOSE_OTHERS,
    sqlite3.SQLITE_LOCKED: _CLOSE_OTHERS,
    sqlite3.SQLITE_NOMEM: "Free some memory.",
    sqlite3.SQLITE_READONLY: "Let the bot's user write it, or check the disk.",
}


class Database:
    def __init__(self, folder: Path) -> None:
        self.path = folder / DATABASE_FILE
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="database")
        self._engine = create_engine(
            "sqlite://", creator=lambda: self._driver, poolclass=StaticPool, hide_parameters=True
        )

    async def __aenter__(self) -> Self:
        """Create the data folder, private to this user, and bring the schema up to date."""
        try:
            await self._call(self._prepare)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._call(self._engine.dispose)
        self._thread.shutdown(wait=False)

    async def run[**P, T](
        self, function: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `function` in a transaction that is on disk when this returns."""

        def transaction() -> T:
            session = Session(self._engine, expire_on_commit=False, info={DRIVER: self._driver})
            # The command line writes too, and a read that turns into a write would not wait for it.
            self._driver.execute("begin immediate")
            with ExitStack() as undo:
                session.info[_UNDO] = undo
                with self._driver, session, session.begin():
                    result = function(session, *args, **kwargs)
                undo.pop_all()
            return result

        return await self._call(transaction)

    async def scrub(self) -> None:
        """Empty the write-ahead log, where deleted rows linger."""
        await self._call(lambda: self._driver.execute("pragma wal_checkpoint(truncate)").close())

    @cached_property
    def _driver(self) -> sqlite3.Connection:
        driver = sqlite3.connect(self.path, isolation_level=None, timeout=10)
        # FULL, because Telegram forgets an update once we confirm it, power cut or not.
        for pragma in (
            "journal_mode=wal",
            "synchronous=full",
            "foreign_keys=on",
            "secure_delete=on",
        ):
            driver.execute(f"pragma {pragma}")
        return driver

    async def _call[T](self, function: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, function)
        except _OUR_FAULTS:
            raise  # A fault of ours, which no operator can mend and no retry gets past.
        except (DatabaseError, sqlite3.DatabaseError) as error:
            # SQLAlchemy's error holds the statement's values, which are people's messages.
            cause: Any = getattr(error, "orig", error)
            raise self._explained(cause) from None

    def _explained(self, error: sqlite3.Error) -> StoreError:
        code = getattr(error, "sqlite_errorcode", None)
        if code is None or is_damage(error):  # With no code, a stored value could not be read.
            return DatabaseDamaged(self.path, str(error).partition(" with text")[0])
        advice = _ADVICE.get(code & 0xFF, "Free some disk space, or check the disk.")
        return StoreError(f"The database {self.path} failed: {error}. {advice}")

    def _prepare(self) -> None:
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.path.parent.stat().st_mode & 0o077 and not self.path.exists():
                _make_private(self.path.parent)
            self.path.open("ab").close()
            self.path.chmod(0o600)
        except OSError as error:
            raise StoreError(
                f"The data folder {self.path.parent} is not writable: {error.strerror}. Give it "
                "to the user who runs the bot (chown -R), or set SKILLWING_DATA_DIR to another."
            ) from error
        migrate.upgrade(self._engine, self.path)
        self._engine.connect().close()  # Its first use rolls back, so not inside a transaction.


def _make_private(folder: Path) -> None:
    # A mounted volume may belong to someone else. What we put in it is private all the same.
    if folder.stat().st_uid == os.geteuid():
        folder.chmod(0o700)
