"""One fault stops one thing, and is named."""

import asyncio

import pytest

from skillwing import SkillwingError
from skillwing.testing import calls, fails, says, waits
from skillwing_bot.chat import holding
from skillwing_bot.features import basics
from skillwing_bot.telegram import updates
from tests.standins.bot import FRIEND
from tests.standins.user import User

pytestmark = pytest.mark.usefixtures("unpaced")


async def test_background_work_that_raises_is_logged_and_started_again(bot, monkeypatch, caplog):
    starts, running = [], asyncio.Event()

    async def service(_):
        starts.append(1)
        if len(starts) == 1:
            raise ValueError("a private word")
        running.set()

    monkeypatch.setattr(basics.feature, "service", [service])
    await bot.start()

    await running.wait()
    [logged] = [record for record in caplog.records if "will start again" in record.getMessage()]
    assert "a private word" not in logged.getMessage()


@pytest.mark.parametrize(("module", "step"), [(holding, "judge"), (updates, "incoming")])
async def test_a_message_that_cannot_be_taken_in_is_set_aside(
    bot, owner, telegram, model, monkeypatch, module, step
):
    real = getattr(module, step)

    def choking(*arguments, **options):
        if "poison" in repr(arguments):
            raise RuntimeError
        return real(*arguments, **options)

    monkeypatch.setattr(module, step, choking)
    model.reply = lambda request: says("Fine.")
    await owner.sends("before")
    poison = await owner.sends("poison")
    await owner.sends("after")
    await bot.start()

    assert (await owner.sees("set it aside")).reply_to == poison
    await model.request("after")
    await telegram.confirmed()
    assert "before" in model.requests[-1].text and "poison" not in model.requests[-1].text


async def test_a_stored_message_that_cannot_be_read_stops_no_start(user, bot, model):
    model.reply = lambda request: says("Fine.")
    await user.sends("one")
    await user.sees("Fine.")
    await bot.stop()
    bot.sql("update inbox set done = 0, payload = '{'")

    await bot.start()
    await user.sees("can no longer be read")
    await user.sends("two")
    await user.sees("Fine.")


async def test_damage_is_named_in_the_chat_and_loses_no_message(user, bot, telegram, model):
    friend, go = User(telegram, FRIEND), asyncio.Event()
    model.script(waits(go) + says("Lost."), says("Recovered."))
    await friend.sends("hello")
    await model.request()
    bot.sql("alter table entry rename to gone")
    go.set()

    for person in (friend, user):
        await person.sees("My database is damaged")
    assert "no such table: entry" in (bot.data / "database.fault").read_text()

    await bot.stop()
    bot.sql("alter table gone rename to entry")
    await bot.start()
    await friend.sees("Recovered.")
    assert not (bot.data / "database.fault").exists()


async def test_a_message_that_meets_damage_stays_with_telegram(user, bot, telegram, model):
    model.script(says("Recovered."))
    bot.sql("alter table inbox rename to gone")
    await (friend := User(telegram, FRIEND)).sends("hello")
    await friend.sees("My database is damaged")

    bot.sql("alter table gone rename to inbox")
    await friend.sees("Recovered.")
    assert len(friend.screen) == 2


async def test_the_owner_hears_once_that_the_bot_cannot_start(bot, owner):
    bot.data.mkdir()
    (bot.data / "skillwing.db").write_bytes(b"not a database" * 100)
    for _ in range(2):
        with pytest.raises(SkillwingError, match="skillwing restore"):
            await bot.start()

    await owner.sees("My database is damaged")
    assert len(owner.screen) == 1


async def test_a_resumed_turn_keeps_its_effects_when_an_older_message_waits(
    user, bot, telegram, model
):
    model.script(calls("run_command", command="echo one"), fails(400))
    model.script(waits(go := asyncio.Event()) + says("Slow."))
    model.script(calls("run_command", command="touch paid; sleep 99"))
    model.reply = lambda request: says("Fine.")
    await user.sends("pay")
    await user.sees("already started")
    await user.sends("slow")
    await model.request("slow")
    await user.taps("Resume")
    await user.sends("older")  # It is stored before the copy of "pay" that Resume makes.
    await telegram.confirmed()
    go.set()
    await bot.until((bot.workspace(user) / "paid").exists)

    await user.sends("newer")
    await telegram.confirmed()
    await bot.restart()

    await user.sees("touch paid", buttons=["Resume", "Discard"])
