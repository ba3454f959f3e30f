import asyncio

from skillwing.testing import says, waits
from tests.standins.bot import GROUP, OWNER
from tests.standins.user import User


async def test_it_answers_when_addressed_and_knows_who_speaks(user, telegram, model):
    first, second = User(telegram, 7, GROUP, name="First"), User(telegram, 8, GROUP, name="Second")
    model.script(says("One."), says("Two."))

    await first.sends("just chatting")
    await first.sends("/help@other_bot")
    await first.sends("@wing_bot hello")
    await second.sends("and me?", reply_to=await first.sees("One."))
    await second.sees("Two.")

    assert "[First] @wing_bot hello" in model.requests[0].prompt
    assert "[Second]" in model.requests[1].prompt
    assert "chatting" not in model.requests[1].text
    assert first.screen == ["One.", "Two."]


async def test_each_topic_is_its_own_chat_and_general_has_no_thread(user, telegram, model):
    places = [User(telegram, OWNER, GROUP, topic) for topic in (1, 5)]
    places += [user, User(telegram, OWNER, topic=9)]
    model.reply = lambda request: says(f"Heard {request.text.count('marker')}")

    for place in places:
        await place.sends("@wing_bot marker")
        await place.sees("Heard 1")

    assert not telegram.refused


async def test_a_group_streams_by_editing_and_ends_with_one_message(user, telegram, model):
    member, rest = User(telegram, 7, GROUP), asyncio.Event()
    model.script(says("First half") + waits(rest) + says(", second half."))

    await member.sends("@wing_bot go")
    await member.sees("First half")
    telegram.fail("editMessageText", 429)
    rest.set()
    await member.sees("second half.")

    assert member.screen == ["First half, second half."]
    assert not telegram.called("sendMessageDraft")


async def test_the_owner_is_told_of_a_new_group_and_of_privacy_mode(bot, owner, telegram, model):
    telegram.privacy_mode = True
    await bot.start()
    there = User(telegram, OWNER, -2002)

    await there.adds_bot()
    await owner.sees("Privacy mode is on")
    await owner.taps("Allow this group")
    await owner.sees("is let in")
    await User(telegram, 7, -2002).sends("/status")

    await there.sees("Idle")


async def test_allow_in_a_group_lets_it_in(user, telegram):
    there = User(telegram, OWNER, -2002)
    await User(telegram, 7, -2002).sends("/allow")
    await there.sends("/allow")
    await there.sees("The group is let in")
    assert len(there.screen) == 1


async def test_a_group_that_migrates_keeps_access_and_history(user, bot, telegram, model):
    member = User(telegram, 7, GROUP)
    model.script(says("Noted."), says("Still here."))
    await member.sends("@wing_bot the word is quince")
    await member.sees("Noted.")

    await member.migrates_group(-1009)
    await telegram.confirmed()
    await bot.restart()
    await member.sends("@wing_bot and now?")
    await member.sees("Still here.")

    assert "quince" in model.requests[-1].text


async def test_a_migration_in_mid_turn_leaves_just_the_answer(user, bot, telegram, model):
    member, go = User(telegram, 7, GROUP), asyncio.Event()
    model.script(waits(go) + says("The answer."))
    await member.sends("@wing_bot go")
    await member.sees("Thinking")

    await member.migrates_group(-1009)
    await telegram.confirmed()
    go.set()
    await member.sees("The answer.")
    await bot.stop()

    assert (member.screen, telegram.refused) == (["The answer."], [])
