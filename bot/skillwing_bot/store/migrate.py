"""Bringing a database up to this release's schema. Alembic is imported only if there is work."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import IO

from filelock import FileLock
from sqlalchemy import Connection, Engine, StaticPool, create_engine

from skillwing import SkillwingError
from skillwing_bot.health import (
    Damaged,
    DatabaseFault,
    is_damage,
    is_running,
    require_finished_restore,
)

MIGRATIONS = Path(__file__).parent.parent / "migrations"


class NewerDatabase(SkillwingError):
    def __init__(self, path: Path, version: str) -> None:
        super().__init__(
            f"{path} has format {version}, which a newer Skillwing wrote. It was left untouched. "
            "Upgrade Skillwing, or restore a backup from this release."
        )


def known_versions() -> list[str]:
    """Oldest first. A migration's file name starts with its revision."""
    return sorted(file.name.partition("_")[0] for file in MIGRATIONS.glob("versions/[0-9]*.py"))


def version_of(path: Path) -> str | None:
    """The format of a database, None if it is empty. Raises if we do not know it."""
    with closing(sqlite3.connect(path)) as database:
        if not database.execute("select 1 from sqlite_master").fetchone():
            return None
        found = None
        if database.execute("pragma table_info(alembic_version)").fetchall():
            found = database.execute("select version_num from alembic_version").fetchone()
    if not found:
        raise Damaged(path, "it does not state its format")
    if found[0] not in known_versions():
        raise NewerDatabase(path, found[0])
    return str(found[0])


def verify(path: Path) -> str | None:
    """As `version_of`, and it also raises if the file is damaged or lacks a part of its schema."""
    try:
        with closing(sqlite3.connect(path)) as database:
            (verdict,) = database.execute("pragma quick_check(1)").fetchone()
            if verdict != "ok":
                raise Damaged(path, " ".join(verdict.split()))
            version = version_of(path)
            if version and (missing := _schema_of(version) - _schema(database)):
                raise Damaged(path, f"the {min(missing, key=len)} is missing")
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            raise Damaged(path, str(error)) from error
        raise DatabaseFault(
            f"The database {path} cannot be read: {error}. Check that it is this user's, and that "
            "the disk has room."
        ) from error
    return version


def copy(path: Path, to: Path) -> None:
    """A consistent, private copy, also while the database is in use."""
    to.touch(mode=0o600)
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(to)) as target:
        source.backup(target)


@contextmanager
def nameless_copy(path: Path) -> Iterator[IO[bytes]]:
    """As `copy`, to a file that is in no folder, so that not even a kill leaves it behind."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".backup-")
    with os.fdopen(descriptor, "rb") as file:
        with closing(sqlite3.connect(name)) as target, closing(sqlite3.connect(path)) as source:
            try:
                target.execute("pragma journal_mode=off")  # A journal would need the name.
            finally:
                Path(name).unlink()
            source.backup(target)
        yield file


def copies_before_upgrades(data_dir: Path) -> list[Path]:
    return sorted(data_dir.glob("*.before-upgrade-from-*.db"))


def upgrade(engine: Engine, path: Path) -> None:
    require_finished_restore(path.parent)
    if version_of(path) == known_versions()[-1]:
        return
    with FileLock(path.with_suffix(".migrating")):
        version = version_of(path)
        if version == known_versions()[-1]:  # Another process has done it meanwhile.
            return
        if version:
            if is_running(path.parent):  # A bot of this release would have upgraded it.
                raise DatabaseFault(
                    f"An older Skillwing is running on {path.parent}, and could not use the "
                    "database after an upgrade. Stop that bot, and then run this again."
                )
            copy(path, path.with_suffix(f".before-upgrade-from-{version}.db"))
        with engine.begin() as connection:
            connection.exec_driver_sql("begin immediate")
            _migrate(connection, "head")


def _migrate(connection: Connection, version: str) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    config.attributes["connection"] = connection
    command.upgrade(config, version)


@cache
def _schema_of(version: str) -> set[str]:
    with closing(sqlite3.connect(":memory:")) as database:
        engine = create_engine("sqlite://", creator=lambda: database, poolclass=StaticPool)
        with engine.begin() as connection:
            _migrate(connection, version)
        return _schema(database)


def _schema(database: sqlite3.Connection) -> set[str]:
    """Such as "table fact" and "column text of table fact"."""
    parts = """
        select type || ' ' || name from sqlite_master where type != 'index'
        union select 'column ' || field.name || ' of table ' || part.name
        from sqlite_master as part, pragma_table_info(part.name) as field
    """
    return {part for (part,) in database.execute(parts)}
