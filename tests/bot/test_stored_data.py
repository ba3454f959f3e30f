"""Whose the stored files are, and what erases them: /forget, the sweeps, and nothing else."""

import asyncio
import os
import shutil
import time
from contextlib import AsyncExitStack
from pathlib import Path
from unittest import mock

import pytest

from skillwing import SkillwingError
from skillwing.skills.install import SkillStore
from skillwing.testing import calls, says
from skillwing_bot import env_file, logs
from skillwing_bot.features import everything, housekeeping
from skillwing_bot.health import LOCK, TERMINAL_LOCK, sole_instance
from skillwing_bot.store import migrate
from skillwing_bot.terminal.channel import Terminal
from tests.standins.bot import FRIEND, GROUP, OWNER
from tests.standins.git import skill_text, write_files
from tests.standins.shell import Shell
from tests.standins.user import User

RELEASED = Path(__file__).parent.parent / "fixtures/format-0001"
DAY, YEAR = 86_400, 365 * 86_400


@pytest.fixture
def friend(telegram):
    return User(telegram, FRIEND)


@pytest.fixture
def shell(tmp_path, model, telegram):
    return Shell(tmp_path, model, telegram)


@pytest.fixture(autouse=True)
def swept(monkeypatch):
    """Awaits a start and the end of its sweep. No other start sweeps."""
    sweep, ended = housekeeping.sweep, asyncio.Queue()

    async def watched(*arguments):
        await sweep(*arguments)
        ended.put_nowait(None)

    monkeypatch.setattr(housekeeping, "sweep", watched)

    async def by(start):
        with monkeypatch.context() as patch:
            patch.setattr(housekeeping, "FIRST_AFTER_SECONDS", 0)
            await start
            await asyncio.wait_for(ended.get(), 30)

    monkeypatch.setattr(housekeeping, "FIRST_AFTER_SECONDS", 3600)
    return by


async def talk(user, model, text="hello"):
    model.script(says(answer := f"Answer {len(model.requests)}."))
    await user.sends(text)
    await user.sees(answer)


async def offer(user, model, name, text):
    teach = calls("create_skill", name=name, description=f"About {text}.", instructions=text)
    model.script(teach, says(f"Done with {name}."))
    await user.sends("Learn this")


async def teach(user, model, name="tea", text="Steep.", choice="Install"):
    await offer(user, model, name, text)
    await user.taps(choice)
    await user.sees(f"Done with {name}.")


def lose_database(bot):
    for file in bot.data.glob("skillwing.db*"):
        file.unlink()


async def test_a_lost_database_is_refused_however_often_a_fresh_one_is_made(
    user, bot, model, shell
):
    await talk(user, model)
    await bot.stop()
    lose_database(bot)
    await shell.here("pair")

    for _ in range(2):
        with pytest.raises(SkillwingError, match="skillwing restore --replace"):
            await bot.start()
    assert "empty or lost" in (await shell("ask", "hello")).err
    assert "empty or lost" in (await shell.here("backup", "b.tgz")).err


async def test_a_fresh_start_gives_taught_skills_only_to_their_own_chat(user, friend, bot, model):
    await teach(user, model)
    await bot.stop()
    lose_database(bot)
    (bot.data / "chats").rename(bot.folder / "aside")

    await bot.start()

    await friend.sends("/tea")
    await friend.sees("There is no command /tea")
    await talk(user, model, "/tea")
    assert "Steep." in model.requests[-1].text


@pytest.mark.parametrize("brought_back", ["chats", "skills"])
async def test_files_from_another_database_are_refused(user, friend, bot, model, brought_back):
    await teach(user, model)
    await bot.stop()
    old = bot.data.rename(bot.folder / "old")
    await bot.start()
    await talk(friend, model)
    await bot.stop()

    shutil.copytree(old / brought_back, bot.data / brought_back, dirs_exist_ok=True)

    with pytest.raises(SkillwingError, match=f"move {brought_back}"):
        await bot.start()


async def test_an_older_database_gives_each_folder_back_to_its_chat(user, friend, bot, model):
    await talk(user, model)
    migrate.copy(bot.data / "skillwing.db", older := bot.folder / "older.db")
    await talk(friend, model)
    write_files(bot.workspace(friend), {"diary": "mine"})
    await bot.stop()
    lose_database(bot)
    older.rename(bot.data / "skillwing.db")

    await bot.start()
    await talk(group := User(bot.telegram, OWNER, GROUP), model, "@wing_bot hello")

    assert not (bot.workspace(group) / "diary").exists()
    assert (bot.workspace(friend) / "diary").exists()


async def test_a_group_with_a_new_id_keeps_its_folder(user, bot, model):
    await talk(group := User(bot.telegram, OWNER, GROUP), model, "@wing_bot hello")
    before = bot.workspace(group)
    await group.migrates_group(-1009)
    await bot.telegram.confirmed()

    await bot.restart()

    assert bot.workspace(User(bot.telegram, OWNER, -1009)) == before


async def test_a_new_chat_gets_no_packages_of_a_lost_one(bot):
    write_files(bot.data, {"cache/packages/chat-1/theirs.py": ""})

    await bot.start()

    assert not (bot.data / "cache/packages/chat-1").exists()


async def test_released_folders_are_adopted(bot, owner, model):
    shutil.copytree(RELEASED, bot.data)
    model.script(says("Recovered."))

    await bot.start()
    await owner.sees("Recovered.")

    assert (bot.data / f"chats/1/owner_{OWNER}_0").exists()


async def test_the_database_is_not_upgraded_beneath_an_older_bot(bot, shell):
    shutil.copytree(RELEASED, bot.data)

    with sole_instance(bot.data):
        assert "Stop that bot" in (await shell.here("pair")).err

    assert migrate.version_of(bot.data / "skillwing.db") == "0001"


async def test_forget_leaves_no_word_of_a_taught_skill(user, bot, model):
    await teach(user, model, "quokka", "zebrafish")
    await teach(user, model, "quokka", "narwhal", "Update")
    await teach(user, model, "jam", "axolotl", "Cancel")
    await user.sends_file("SKILL.md", skill_text("toast", "pangolin").encode())
    await user.taps("Cancel")
    await user.sees("was not approved")
    await offer(user, model, "soup", "capybara")
    await user.sees("capybara")
    await user.sends("/stop")
    await user.sees("Stopped.")
    migrate.copy(bot.data / "skillwing.db", bot.data / "skillwing.before-upgrade-from-0001.db")
    write_files(bot.data, {".backup-killed/skillwing.db": "zebrafish"})

    await user.sends("/forget")
    await user.taps("Erase everything")
    await user.sees("Erased.")

    stored = b"".join(path.read_bytes() for path in bot.data.rglob("*") if path.is_file())
    for word in (b"quokka", b"zebrafish", b"narwhal", b"axolotl", b"pangolin", b"capybara"):
        assert word not in stored


async def test_forget_leaves_another_chats_open_offer(user, friend, model):
    await user.sends_file("SKILL.md", skill_text("toast").encode())
    card = await user.sees("toast")

    await friend.sends("/forget")
    await friend.taps("Erase everything")
    await friend.sees("Erased.")

    await user.taps("Install", on=card)
    await user.sees("Installed toast")


async def test_damaged_skills_are_named_cost_nothing_and_can_be_repaired(
    user, friend, bot, model, shell, swept
):
    await teach(user, model)
    [slot] = [path.relative_to(path.parent.parent) for path in bot.data.glob("skills/inst*/*/*")]
    bot.sql(
        "insert into secret (chat_id, skill, name, value, at) values (1, ?, 'KEY', 'v', 0)",
        f"installed/{slot}",
    )
    (bot.data / "skills/manifest.json").write_text("{}")

    await talk(user, model)
    await user.sees("skillwing skills repair")
    await swept(bot.restart())
    await user.sends("/status")
    assert "manifest.json" in (await user.sees("Skills:")).text
    await friend.sends("/status")
    assert str(bot.data) not in (await friend.sees("skill store is damaged")).text
    for command in (["health"], ["doctor"], ["backup", "b.tgz"]):
        done = await shell.here(*command)
        assert done.code == 1 and "skillwing skills repair" in done.out + done.err
    await friend.sends("/forget")
    await friend.taps("Erase everything")
    await friend.sees("not all of this chat's own skills")

    assert (await shell.here("skills", "repair")).code == 0
    assert (await shell.here("health")).code == 0
    await talk(user, model, "/tea")
    assert bot.sql("select count(*) from secret") == [(1,)]

    assert (await shell.here("skills", "remove", "tea")).err == ""
    await swept(bot.restart())
    assert bot.sql("select count(*) from secret") == [(0,)]


@pytest.mark.parametrize("error", [YEAR, -YEAR])
async def test_a_wrong_clock_for_one_start_deletes_nothing(
    user, bot, model, monkeypatch, swept, error
):
    model.script(says("Saved."))
    await user.sends_file("a.bin", b"new")
    await user.sees("Saved.")
    await teach(user, model, choice="Cancel")
    await user.sends("/forget")
    await user.sees("This erases")
    await bot.stop()
    write_files(bot.workspace(user).parent, {"scratch/file": ""})

    def stored():
        places = ("chats/*/*/**/*", "harness/conversations/*.db", "cache/staging/*")
        files = {
            path for place in places for path in bot.data.glob(place) if path.suffix != ".json"
        }
        return files, bot.sql("select id from inbox"), bot.sql("select token from menu")

    before, real = stored(), time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: real() + error)
        await swept(bot.start())
        await bot.stop()
    await swept(bot.start())

    assert stored() == before


async def test_after_a_wrong_clock_the_sweeps_are_back_to_normal(
    user, bot, model, monkeypatch, swept
):
    await talk(user, model)
    await bot.stop()
    real = time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: real() + YEAR)
        await bot.start()
        await talk(user, model)
        await bot.stop()
    [conversation] = bot.data.glob("harness/conversations/*.db")
    os.utime(conversation, (real() + YEAR,) * 2)
    bot.sql("update inbox set at = at - ? where at < ?", 8 * DAY, real() + DAY)

    await swept(bot.start())

    [(at,)] = bot.sql("select at from inbox")
    assert max(at, conversation.stat().st_mtime) <= real()


async def test_the_bot_and_a_terminal_leave_each_others_conversations(bot, monkeypatch, swept):
    monkeypatch.chdir(bot.folder)
    monkeypatch.setattr(logs, "configure", lambda *_: None)
    with mock.patch.dict(os.environ, bot.env, clear=True):
        settings = env_file.load()
    running = f"harness/conversations/{'a' * 32}.db"
    write_files(bot.data, {running: ""})
    os.utime(bot.data / running, (0, 0))

    with sole_instance(bot.data, TERMINAL_LOCK):
        await swept(bot.start())
        await bot.stop()
    with sole_instance(bot.data, LOCK):
        async with AsyncExitStack() as stack:
            terminal = Terminal(present=None).running(settings, everything())
            await swept(stack.enter_async_context(terminal))
    assert (bot.data / running).exists()

    await swept(bot.start())
    assert not (bot.data / running).exists()


async def test_one_chats_folder_or_one_failing_step_stops_no_other(
    user, friend, bot, model, monkeypatch, swept, caplog
):
    await talk(user, model)
    await talk(friend, model)
    await bot.stop()
    (bot.workspace(user) / "uploads").symlink_to("uploads")
    write_files(bot.workspace(friend), {"uploads/1-old.bin": ""})
    monkeypatch.setattr(housekeeping, "DAY", -1)
    monkeypatch.setattr(SkillStore, "clean", None)

    await swept(bot.start())

    assert not list(bot.workspace(friend).glob("uploads/*"))
    assert bot.sql("select * from inbox") == []
    assert "passed over something" in caplog.text and "offers of skills failed" in caplog.text
