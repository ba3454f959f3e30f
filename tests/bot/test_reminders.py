import time
from datetime import UTC, datetime

from skillwing.testing import calls, says
from skillwing_bot.chat.schedule import following
from tests.standins.site import Site


async def sets(user, model, **arguments):
    model.script(calls("set_reminder", **arguments), says("Set."))
    await user.sends("remind me")
    await user.sees("Set.")
    return model.requests[-1].results[-1]


def test_nine_in_rome_stays_nine_across_a_clock_change():
    friday = datetime(2027, 3, 26, 12, tzinfo=UTC).timestamp()
    saturday = following("0 9 * * *", "Europe/Rome", friday)
    sunday = following("0 9 * * *", "Europe/Rome", saturday)
    assert [datetime.fromtimestamp(t, UTC).hour for t in (saturday, sunday)] == [8, 7]


async def test_the_zone_is_asked_once_and_reminders_can_be_cancelled(user, bot, model):
    assert "Ask the user" in await sets(user, model, text="Pills", at="2099-07-01T09:00")
    await sets(user, model, text="Pills", at="2099-07-01T09:00", zone="rome")
    assert "09:00 Europe/Rome" in await sets(user, model, text="Gym", cron="0 9 * * 1")
    assert "Europe/Rome" in model.requests[-1].prompt
    [(due,)] = bot.sql("select due from reminder where text = 'Pills'")
    assert datetime.fromtimestamp(due, UTC).hour == 7

    await user.sends("/reminders")
    await user.taps("Cancel 2")
    await user.sees("Gym", buttons=["Cancel 1"])

    assert bot.sql("select text from reminder") == [("Gym",)]


async def test_a_plain_reminder_costs_no_model_call(user, model):
    await sets(user, model, text="Tea is ready", in_minutes=0.01)
    assert (await user.sees("⏰")).text == "⏰ Tea is ready"
    assert len(model.requests) == 2


async def test_one_missed_while_down_fires_once_marked_late(user, bot, model):
    await sets(user, model, text="Stretch", cron="0 9 1 * *", zone="UTC")
    await bot.stop()
    bot.sql("update reminder set due = ?", time.time() - 99 * 86400)

    await bot.start()
    await user.sees("⏰ Stretch (late")
    await bot.restart()
    await user.sends("/reminders")
    await user.sees("1. ")

    assert sum("⏰" in text for text in user.screen) == 1


async def test_a_routine_runs_under_the_chats_policy(user, bot, model):
    async with Site() as site:
        await sets(user, model, text=f"Read {site.url}/x", in_minutes=99, routine=True)
        await bot.stop()
        bot.sql("update reminder set due = ?", time.time())
        model.script(calls("read_page", url=f"{site.url}/x"), says("Skipped."))

        await bot.start()
        await user.sees("did not come from you")  # The model wrote it, albeit earlier.
        await user.taps("Deny")
        await user.sees("Skipped.")
