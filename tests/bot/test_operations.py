import io
import os
import sqlite3
import tarfile
import time
from contextlib import closing

import pytest

from skillwing import SkillwingError
from skillwing.testing import says
from skillwing_bot.backups.packing import pack
from skillwing_bot.backups.unpacking import restore
from skillwing_bot.health import HEARTBEAT, sole_instance
from skillwing_bot.messages import TERMINAL, Address, Outgoing
from skillwing_bot.store import Database, chats, outbox
from skillwing_bot.store.tables import Secret
from tests.standins.agy import AgyStandIn
from tests.standins.git import write_files
from tests.standins.shell import Shell


@pytest.fixture
def shell(tmp_path, model, telegram):
    return Shell(tmp_path, model, telegram)


@pytest.fixture
async def db(shell):
    async with Database(shell.data) as db:
        await db.run(chats.at, Address(7))
        write_files(shell.data, {"chats/1/workspace/note.txt": "milk", "cache/big": "rebuildable"})
        yield db


def packed(folder):
    summary = pack(folder, backup := io.BytesIO())
    return backup.getvalue(), summary


def sql(folder, statement):
    with closing(sqlite3.connect(folder / "skillwing.db")) as database, database:
        return database.execute(statement).fetchall()


def verdicts(done):
    lines = [line.split(None, 2) for line in done.out.splitlines() if line[:1].isalpha()]
    return {name: f"{verdict} {detail}" for verdict, name, detail in lines if name != "to"}


async def test_doctor_passes_a_good_set_up_without_calling_the_model(shell, model, db):
    agy = AgyStandIn(shell.folder / "bin")

    done = await shell.here("doctor", SKILLWING_RUNTIME="agy", SKILLWING_AGY_PATH=str(agy.path))

    assert done.code == 0, done.out
    checks = "settings token key model disk database harness sandbox git skills agy"
    assert {name: line[:2] for name, line in verdicts(done).items()} == dict.fromkeys(
        checks.split(), "ok"
    )
    assert model.requests == []


async def test_doctor_names_the_fix_for_each_fault(shell):
    write_files(
        shell.folder, {".env": "", "mine/bad/SKILL.md": "No.", "data/skillwing.db": "x" * 999}
    )
    (shell.folder / ".env").chmod(0o644)

    done = await shell(
        "doctor",
        TELEGRAM_BOT_TOKEN="1:hunter2",
        GEMINI_API_KEY="hunter2",
        ANTIGRAVITY_HARNESS_PATH="gone",
        TELEGRAM_SKILLS="./mine",
        SKILLWING_RUNTIME="agy",
        PATH=str(shell.folder),
    )

    found = verdicts(done)
    fixes = {
        "settings": "chmod 600",
        "token": "@BotFather",
        "key": "GEMINI_API_KEY",
        "database": "skillwing restore",
        "harness": "ANTIGRAVITY_HARNESS_PATH",
        "git": "Install git",
        "skills": "TELEGRAM_SKILLS",
        "agy": "SKILLWING_AGY_PATH",
    }
    for name, fix in fixes.items():
        assert found[name].startswith("FAIL") and fix in found[name]
    assert found["model"].startswith("skip")
    assert done.code == 1 and "bad/SKILL.md" in done.out and "hunter2" not in done.out + done.err


async def test_doctor_suggests_a_model_and_reports_an_unusable_folder(shell):
    shell.data.touch()

    done = await shell.here("doctor", GEMINI_MODEL="gemini-3.8-flsh", TELEGRAM_BOT_TOKEN="")

    found = verdicts(done)
    assert "GEMINI_MODEL: gemini-3.8-flash" in found["model"]
    assert "/newbot" in found["token"] and "SKILLWING_DATA_DIR" in found["disk"]


async def test_health_fails_when_polling_or_delivery_is_stuck(shell, db):
    def post(session, address):
        outbox.add(session, chats.at(session, address), Outgoing(text="Hello"))

    async def health():
        done = await shell.here("health")
        return done.code, done.out + done.err

    with sole_instance(shell.data):
        (beat := shell.data / HEARTBEAT).touch()
        await db.run(post, TERMINAL)
        sql(shell.data, "update outbox set at = at - 3600")
        await db.run(post, Address(7))
        assert (await health())[0] == 0

        sql(shell.data, "update outbox set at = at - 3600")
        code, said = await health()
        assert code == 1 and "undelivered for 60 minutes" in said

        os.utime(beat, (0, time.time() - 300))
        code, said = await health()
        assert code == 1 and "not heard from Telegram" in said


async def test_a_running_bot_is_healthy_and_its_backup_works_elsewhere(shell, model, bot, user):
    model.script(says("Noted."), says("It is Pip."))
    await user.sends("My cat is Pip")
    await user.sees("Noted.")
    await bot.telegram.confirmed()

    health = await shell("health", PYTHONPROFILEIMPORTTIME="1")
    backup = await shell("backup", "b.tgz")
    assert "sqlalchemy" not in health.err
    refused = await shell.here("restore", "b.tgz", "--replace")
    await bot.stop()

    assert health.code == 0
    assert "no stored secrets" in backup.out and "already running" in refused.err
    assert (shell.folder / "b.tgz").stat().st_mode & 0o777 == 0o600
    assert "No bot is running" in (await shell.here("health")).err

    shell.data.rename(shell.folder / "lost")
    elsewhere = {"SKILLWING_DATA_DIR": str(shell.folder / "elsewhere")}
    restored = await shell("restore", "-", typed=(shell.folder / "b.tgz").read_bytes(), **elsewhere)
    assert restored.code == 0
    await bot.start(**elsewhere)
    await user.sends("Who is my cat?")
    await user.sees("It is Pip.")
    assert "My cat is Pip" in model.requests[-1].text


async def test_a_piped_backup_says_that_it_holds_secrets(shell, db):
    await db.run(lambda session: session.add(Secret(chat_id=1, skill="s", name="N", value="v")))

    done = await shell("backup", "-")

    assert "1 of your skills' secrets" in done.err
    with tarfile.open(fileobj=io.BytesIO(done.raw)) as archive:
        files = [entry.name for entry in archive if entry.isfile()]
    assert files == ["skillwing.db", "chats/1/workspace/note.txt"]


async def test_a_failed_backup_keeps_the_older_one(shell):
    (older := shell.folder / "b.tgz").write_text("older")

    done = await shell.here("backup", "--replace", "b.tgz")

    assert done.code == 1 and "no database" in done.err
    assert [*shell.folder.iterdir()] == [older] and older.read_text() == "older"


@pytest.mark.parametrize("nameless_files", [True, False])
async def test_a_backup_replaces_a_file_only_when_told(shell, db, monkeypatch, nameless_files):
    if not nameless_files:
        monkeypatch.setattr(os, "O_TMPFILE", 0)
    await shell.here("backup", "b.tgz")
    first = (shell.folder / "b.tgz").read_bytes()
    write_files(shell.folder, {"data/chats/1/workspace/new": "tea", ".b.tgz.0a.partial": "half"})

    assert "add --replace" in (await shell.here("backup", "b.tgz")).err
    assert (shell.folder / "b.tgz").read_bytes() == first

    assert (await shell.here("backup", "--replace", "b.tgz")).code == 0
    assert (shell.folder / "b.tgz").read_bytes() != first
    assert sorted(path.name for path in shell.folder.iterdir()) == ["b.tgz", "data"]


async def test_links_are_kept_but_never_followed(shell, db):
    outside = write_files(shell.folder / "outside", {"key": "hunter2"})
    workspace = shell.data / "chats/1/workspace"
    (workspace / "file").symlink_to(outside / "key")
    (workspace / "folder").symlink_to(outside)
    (workspace / "note.txt").chmod(0o755)
    os.mkfifo(workspace / "pipe")

    backup, summary = packed(shell.data)
    restore(io.BytesIO(backup), shell.folder / "new", replace=False)

    restored = shell.folder / "new/chats/1/workspace"
    assert summary.files == 1 and len(summary.left_out) == 1
    assert (restored / "file").readlink() == outside / "key"
    assert (restored / "folder").readlink() == outside
    assert (restored / "note.txt").stat().st_mode & 0o777 == 0o700


async def test_restore_replaces_only_when_told_and_keeps_what_was_there(shell, db):
    backup, _ = packed(shell.data)
    target = write_files(shell.folder / "new", {"skillwing.db": "old", "harness/later": "turn"})

    with pytest.raises(SkillwingError, match="--replace"):
        restore(io.BytesIO(backup), target, replace=False)
    aside = restore(io.BytesIO(backup), target, replace=True)

    assert sql(target, "select peer from chat") == [(7,)]
    assert (aside / "skillwing.db").read_text() == "old" and not (target / "harness").exists()


def archive_of(*entries):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, kind in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = kind, "../../../../.."
            archive.addfile(entry)
    return data.getvalue()


async def test_a_bad_backup_changes_nothing(shell, db):
    good, _ = packed(shell.data)
    folders = [(name, tarfile.DIRTYPE) for name in ("chats", "chats/1", "chats/1/w")]
    link, through = ("chats/1/w/l", tarfile.SYMTYPE), ("chats/1/w/l/escaped", tarfile.REGTYPE)
    bad = [
        b"",
        b"not an archive",
        good[: len(good) // 2],
        good[:-8] + bytes(8),
        archive_of(*folders),
        archive_of(("../../escaped", tarfile.REGTYPE)),
        archive_of((str(shell.folder / "escaped"), tarfile.REGTYPE)),
        archive_of(("skillwing.db", tarfile.SYMTYPE)),
        archive_of(*folders, link, through),
        archive_of(*folders, link, (link[0], tarfile.REGTYPE)),
    ]
    target = write_files(shell.folder / "new", {"skillwing.db": "old"})

    for backup in bad:
        with pytest.raises(SkillwingError, match="not a whole Skillwing backup"):
            restore(io.BytesIO(backup), target, replace=True)

    assert [p.name for p in target.iterdir() if p.suffix != ".lock"] == ["skillwing.db"]
    assert (target / "skillwing.db").read_text() == "old"
    assert not (shell.folder / "escaped").exists()


async def test_a_backup_from_a_newer_release_is_refused(shell, db):
    sql(shell.data, "update alembic_version set version_num = '9999'")
    sql(shell.data, "pragma wal_checkpoint")
    with tarfile.open(fileobj=(backup := io.BytesIO()), mode="w:gz") as archive:
        archive.add(db.path, db.path.name)

    with pytest.raises(SkillwingError, match="newer Skillwing"):
        restore(io.BytesIO(backup.getvalue()), shell.folder / "new", replace=False)

    assert not (shell.folder / "new/skillwing.db").exists()


async def test_a_backup_follows_the_operators_links_and_fails_on_a_broken_one(shell, db):
    (shell.data / "chats").rename(disk := shell.folder / "disk")
    (shell.data / "chats").symlink_to(disk)
    (linked := shell.folder / "linked").symlink_to(shell.data)

    restore(io.BytesIO(packed(linked)[0]), shell.folder / "new", replace=False)
    assert (shell.folder / "new/chats/1/workspace/note.txt").read_text() == "milk"

    disk.rename(shell.folder / "unplugged")
    with pytest.raises(SkillwingError, match="chats is not a readable folder"):
        packed(linked)
