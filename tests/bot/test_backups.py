"""Backups and restores of whatever commands can make, and when they are killed or stalled."""

import asyncio
import io
import itertools
import os
import sqlite3
import stat
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from skillwing import SkillwingError
from skillwing.sandbox import folders
from skillwing.skills.install import SkillStore
from skillwing_bot.backups import entries
from skillwing_bot.backups.packing import pack
from skillwing_bot.backups.unpacking import restore
from skillwing_bot.health import DATABASE_FAULT, HEARTBEAT, sole_instance
from skillwing_bot.messages import Address
from skillwing_bot.store import Database, chats
from tests.bot.test_operations import packed, sql, verdicts
from tests.standins.git import write_files
from tests.standins.shell import Shell

FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.fixture
async def shell(tmp_path, model, telegram):
    shell = Shell(tmp_path, model, telegram)
    async with Database(shell.data) as db:
        await db.run(chats.at, Address(7))
    write_files(shell.data, {"chats/1/workspace/note.txt": "milk"})
    yield shell
    folders.remove(tmp_path)  # pytest cannot delete very deep folders.


def create(path, data=b"", mode=0o600, size=None, at=0):
    with os.fdopen(folders.open_path(path, os.O_WRONLY | os.O_CREAT), "wb") as file:
        file.seek(at)
        file.write(data)
        file.truncate(size)
        os.fchmod(file.fileno(), mode)


def make_odd_files(workspace):
    long = workspace.joinpath(*["n" * 250] * 20)
    create(long / "long", b"long")
    create(long / os.fsdecode(b"sparse\xff"), b"middle", size=2**34, at=2**33)
    create(workspace.joinpath(*"d" * 3000, os.fsdecode(b"\xfe=deep\n")), b"deep", size=2**20)
    create(workspace / "shut/unreadable", b"shut", mode=0)
    create(workspace / "only a hole", size=2**30)
    create(workspace / "original", os.urandom(100_000))
    os.utime(workspace / "original", (2**40, 2**40))
    for number in range(50):
        (workspace / f"link {number}").hardlink_to(workspace / "original")
    (workspace / "loop").symlink_to(os.fsdecode(b"loop\xff"))
    (workspace / "shut").chmod(0)
    workspace.chmod(0)


def contents(root):
    def fail(_, error):
        raise error

    found = []
    for entry in folders.walk(root, fail):
        facts = [len(entry.parent_names), entry.name, stat.S_IFMT(entry.status.st_mode)]
        if stat.S_ISREG(entry.status.st_mode):
            with os.fdopen(entry.open_own(), "rb") as file:
                facts += [entry.status.st_size, entry.status.st_nlink, file.read(100_000)]
                facts.append(os.pread(file.fileno(), 10, 2**33))
            assert entry.status.st_blocks < 1000
        found.append(facts)
    return found


async def test_whatever_a_command_can_make_is_restored_whole(shell):
    make_odd_files(shell.data / "chats/1/workspace")

    backup, summary = packed(shell.data)
    restore(io.BytesIO(backup), shell.folder / "new", replace=False)

    assert summary.left_out == [] and len(backup) < 500_000
    assert contents(shell.folder / "new/chats") == contents(shell.data / "chats")


async def test_whatever_a_command_can_make_is_forgotten(user, bot):
    await user.sends("/forget")
    await user.sees("This erases")
    make_odd_files(bot.workspace(user))

    await user.taps("Erase everything")
    await user.sees("Erased.")

    assert list(bot.workspace(user).iterdir()) == []


async def test_a_backup_by_the_first_release_is_restored(shell):
    with tarfile.open(fileobj=(backup := io.BytesIO()), mode="w|gz") as archive:
        for name in ("skillwing.db", "skills", "chats"):
            archive.add(FIXTURES / "format-0001" / name, name)

    restore(io.BytesIO(backup.getvalue()), shell.data, replace=True)

    assert (shell.data / "chats/1/workspace/note").exists()
    assert (await shell.here("doctor")).code == 0
    assert (await shell.here("backup", "b.tgz")).code == 0


async def test_a_file_that_shrinks_while_it_is_read_is_named(shell, monkeypatch):
    extents = entries._extents

    def truncating(descriptor, size):
        found = list(extents(descriptor, size))
        (shell.data / "chats/1/workspace/note.txt").write_text("")
        return found

    monkeypatch.setattr(entries, "_extents", truncating)

    assert "note.txt" in (await shell.here("backup", "b.tgz")).out
    assert (await shell.here("restore", "--replace", "b.tgz")).code == 0


async def test_a_piped_backup_that_failed_cannot_pass_for_a_whole_one(shell):
    (shell.data / "chats/2").symlink_to("unplugged")

    with pytest.raises(SkillwingError, match="not a readable folder"):
        pack(shell.data, backup := io.BytesIO())

    with pytest.raises(SkillwingError, match="not a whole Skillwing backup"):
        restore(io.BytesIO(backup.getvalue()), shell.folder / "new", replace=False)


async def test_a_stalled_backup_blocks_nothing_and_a_killed_one_leaves_nothing(shell):
    store = SkillStore(shell.data / "skills")
    large = os.urandom(2**19).hex()
    record = await store.install(await store.sources.draft("tea", "Makes tea.", large))
    before = {*shell.data.iterdir()}

    async with shell.started("backup", "-") as backup:
        await backup.stdout.readexactly(50_000)
        await asyncio.wait_for(store.remove(record), 30)
        assert sql(shell.data, "pragma wal_checkpoint(truncate)")[0][0] == 0
        backup.kill()
        await backup.communicate()

    assert {*shell.data.iterdir()} <= before


async def test_a_backup_has_no_name_until_it_is_whole(shell, monkeypatch):
    seen = []
    monkeypatch.setattr(os, "fsync", lambda _: seen.extend(shell.folder.iterdir()))

    await shell.here("backup", "b.tgz")

    assert seen == [shell.data]


class Killed(BaseException):
    pass


async def test_a_restore_killed_at_any_point_loses_nothing_and_runs_again(shell, monkeypatch):
    backup, _ = packed(shell.data)
    old = {"skillwing.db": "db", "skillwing.db-wal": "wal", "chats/9/a": "a", "skills/b": "b"}
    rename = os.rename

    for renames in itertools.count():
        target, left = write_files(shell.folder / f"{renames}", old), iter(range(renames))

        def dying(*paths, left=left):
            if next(left, None) is None:
                raise Killed
            rename(*paths)

        try:
            with monkeypatch.context() as patch:
                patch.setattr(os, "rename", dying)
                restore(io.BytesIO(backup), target, replace=True)
            break
        except Killed:
            pass
        with pytest.raises(SkillwingError, match="`skillwing restore FILE` again"):
            await Database(target).__aenter__()

        restore(io.BytesIO(backup), target, replace=False)

        assert sql(target, "select peer from chat") == [(7,)]
        assert (target / "chats/1/workspace/note.txt").read_text() == "milk"
        [aside] = [path.parent for path in target.glob("replaced-*/skillwing.db-wal")]
        assert {name: (aside / name).read_text() for name in old} == old
    assert renames > len(old)


def overwrite_a_page(data):
    with closing(sqlite3.connect(data / "skillwing.db")) as database:
        [(page,)] = database.execute("select rootpage from sqlite_master where name = 'fact'")
    with (data / "skillwing.db").open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


DAMAGE = {
    "garbled": lambda data: (data / "skillwing.db").write_text("x" * 999),
    "cut": lambda data: os.truncate(data / "skillwing.db", 20_000),
    "emptied": lambda data: os.truncate(data / "skillwing.db", 0),
    "gone": lambda data: (data / "skillwing.db").unlink(),
    "a bad page": overwrite_a_page,
    "reported": lambda data: (data / DATABASE_FAULT).write_text("Run skillwing restore."),
}


@pytest.mark.parametrize("damage", DAMAGE)
async def test_health_and_doctor_name_a_damaged_database_until_a_restore(shell, damage):
    await shell.here("backup", "b.tgz")
    DAMAGE[damage](shell.data)
    (shell.data / HEARTBEAT).touch()

    with sole_instance(shell.data):
        assert "skillwing restore" in (await shell.here("health")).err
    assert "skillwing restore" in verdicts(await shell.here("doctor"))["database"]

    await shell.here("restore", "--replace", "b.tgz")
    with sole_instance(shell.data):
        assert (await shell.here("health")).code == 0


@pytest.mark.parametrize("table", ["fact", "alembic_version"])
async def test_a_missing_table_fails_doctor_and_backup(shell, table):
    sql(shell.data, f"drop table {table}")

    assert "is damaged" in verdicts(await shell.here("doctor"))["database"]
    assert "is damaged" in (await shell.here("backup", "b.tgz")).err
    assert not (shell.folder / "b.tgz").exists()
