"""Reminders outlast a block, a wrong clock and a bad row."""

import time
from types import SimpleNamespace

import pytest

from skillwing.testing import says
from skillwing_bot.chat import schedule
from skillwing_bot.features import reminders
from tests.bot.test_reminders import sets
from tests.standins.bot import FRIEND, GROUP, OWNER
from tests.standins.user import User

HOUR, DAY, YEAR = 3600, 86_400, 365 * 86_400
NOON = 1_900_065_600  # 2030-03-18 12:00 UTC
DAILY, TOMORROW_AT_NINE = {"cron": "0 9 * * *", "zone": "UTC"}, NOON + 21 * HOUR
TOMORROW = {"at": "2030-03-19T09:00", "zone": "UTC"}


class Clock:
    """The scheduler's wall clock, which stands still until it is set."""

    def __init__(self, bot):
        self.bot, self.now, self.readings = bot, NOON, 0

    def read(self):
        self.readings += 1
        return self.now

    async def set(self, now, *, restart=False):
        """Returns once the scheduler has done all that it does at that time."""
        if restart:
            await self.bot.stop()
        self.now = now
        if restart:
            await self.bot.start()
        readings = self.readings
        await self.bot.until(lambda: self.readings > readings + 2)
        await self.bot.until(lambda: not self.bot.sql("select id from outbox"))


@pytest.fixture(autouse=True)
def clock(bot, monkeypatch):
    clock = Clock(bot)
    monkeypatch.setattr(
        schedule, "time", SimpleNamespace(time=clock.read, monotonic=time.monotonic)
    )
    monkeypatch.setattr(reminders, "time", SimpleNamespace(time=lambda: clock.now))
    monkeypatch.setattr(schedule, "_LOOK_AHEAD", 0.02)
    return clock


either_way = pytest.mark.parametrize("restart", [False, True], ids=["running", "restart"])


def fired(user):
    return [text for text in user.screen if "⏰" in text]


def dues(bot):
    return [due for (due,) in bot.sql("select due from reminder order by id")]


@either_way
async def test_a_clock_a_year_ahead_does_no_lasting_harm(user, bot, model, clock, restart):
    await sets(user, model, text="Daily", **DAILY)
    await sets(user, model, text="Once", **TOMORROW)
    await clock.set(NOON + YEAR, restart=restart)

    await clock.set(NOON + HOUR, restart=restart)
    assert dues(bot) == [TOMORROW_AT_NINE] * 2
    await clock.set(TOMORROW_AT_NINE)

    assert sorted(fired(user)[2:]) == ["⏰ Daily", "⏰ Once"]
    assert dues(bot) == [TOMORROW_AT_NINE + DAY]


@either_way
@pytest.mark.parametrize("behind", [2 * DAY, 50 * YEAR])
async def test_a_clock_far_behind_changes_nothing(user, bot, model, clock, restart, behind):
    await sets(user, model, text="Done", **TOMORROW)
    await clock.set(TOMORROW_AT_NINE)
    await clock.set(today := NOON + 2 * DAY)
    await sets(user, model, text="Daily", **DAILY)
    await sets(user, model, text="Next week", in_minutes=7 * 24 * 60)
    before = dues(bot)

    await clock.set(today - behind, restart=restart)
    await clock.set(today, restart=restart)

    assert dues(bot) == before
    assert fired(user) == ["⏰ Done"]


async def test_a_small_step_back_fires_nothing_twice(user, model, clock):
    await sets(user, model, text="Daily", **DAILY)
    await sets(user, model, text="Once", **TOMORROW)
    for now in (TOMORROW_AT_NINE, TOMORROW_AT_NINE - HOUR, TOMORROW_AT_NINE + 1):
        await clock.set(now)
    assert sorted(fired(user)) == ["⏰ Daily", "⏰ Once"]


async def test_minutes_counted_on_a_clock_that_is_ahead_stay_minutes(user, bot, model, clock):
    await clock.set(NOON + YEAR)
    await sets(user, model, text="Tea", in_minutes=10)
    await clock.set(NOON)
    assert dues(bot) == [NOON + 600]


async def test_one_cancelled_after_it_fired_early_stays_cancelled(user, bot, model, clock):
    await sets(user, model, text="Once", **TOMORROW)
    await clock.set(NOON + YEAR)
    await clock.set(NOON)
    await user.sends("/reminders")
    await user.taps("Cancel 1")
    await user.sees("no reminders")
    await clock.set(NOON, restart=True)
    assert dues(bot) == []


async def test_routines_pause_in_every_topic_while_the_bot_is_out(bot, telegram, model, clock):
    await bot.start()
    topic = User(telegram, OWNER, GROUP, 7)
    await topic.sends("/status")
    await topic.sees("Idle")
    bot.sql(
        "insert into reminder (chat_id, creator, creator_name, text, routine, due, repeat, zone) "
        "select id, ?, '', 'Report', 1, ?, '0 9 * * *', 'UTC' from chat where topic = 7",
        OWNER,
        TOMORROW_AT_NINE,
    )
    await User(telegram, OWNER, GROUP).blocks_bot()
    await telegram.confirmed()

    await clock.set(NOON + 3 * DAY, restart=True)
    assert dues(bot) == [TOMORROW_AT_NINE]
    assert model.requests == []

    model.script(says("Reported."))
    await topic.adds_bot()
    await topic.sees("Reported.")


async def test_a_reminder_that_meets_a_403_comes_late_and_once(user, bot, telegram, model, clock):
    await sets(user, model, text="Once", **TOMORROW)
    telegram.fail("sendMessage", 403)
    await clock.set(TOMORROW_AT_NINE)
    await clock.set(TOMORROW_AT_NINE + DAY, restart=True)
    assert (fired(user), dues(bot)) == ([], [TOMORROW_AT_NINE])

    await user.sends("/status")
    await user.sees("⏰ Once (late")
    await clock.set(clock.now, restart=True)
    assert (len(fired(user)), dues(bot)) == (1, [])


async def test_a_stranger_who_blocks_the_bot_leaves_no_trace(user, bot, telegram):
    await User(telegram, 999).blocks_bot()
    await telegram.confirmed()
    assert bot.sql("select key from setting where key like '%999'") == []


@either_way
@pytest.mark.parametrize("damage", ["repeat = 'often'", "zone = 'Mars/Base'", "due = -1e300"])
async def test_a_bad_row_is_set_aside_alone(user, bot, telegram, model, clock, damage, restart):
    friend = User(telegram, FRIEND)
    await sets(user, model, text="Broken", **DAILY)
    await sets(friend, model, text="Sound", **DAILY)
    await clock.set(TOMORROW_AT_NINE - 1)
    bot.sql(f"update reminder set {damage} where text = 'Broken'")

    await clock.set(TOMORROW_AT_NINE, restart=restart)
    await clock.set(TOMORROW_AT_NINE + DAY)

    assert fired(friend) == ["⏰ Sound"] * 2
    assert ["Broken" in text for text in user.screen if "aside" in text] == [True]
    await user.sends("/reminders")
    await user.sees("Set aside", buttons=["Cancel 1"])
