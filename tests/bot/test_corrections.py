import asyncio

from skillwing.testing import calls, says, waits


async def test_editing_the_last_message_redoes_its_answer(user, model):
    model.script(says("Paris."), says("Rome."), says("Roma."))
    message = await user.sends("Capital of France?")
    await user.sees("Paris.")

    await user.edits(message, "Capital of Italy?")
    await user.sees("Rome.")
    await user.sends("/retry")
    await user.sees("Roma.")

    last = model.requests[-1].text
    assert ("Italy" in last, "France" in last, "Rome." in last) == (True, False, False)


async def test_an_edited_command_or_older_message_runs_nothing(user, telegram, model):
    model.script(says("One."), says("Two."), says("Three."))
    reset = await user.sends("/reset")
    old = await user.sends("the word is quince")
    await user.sees("One.")
    await user.sends("second")
    await user.sees("Two.")

    await user.edits(reset, "/reset now")
    await user.edits(old, "changed")
    await user.sees("Only an edit of the last message")
    await user.sends("third")
    await user.sees("Three.")

    assert "quince" in model.requests[-1].text


async def test_a_redo_asks_before_it_could_repeat_a_side_effect(user, model):
    model.script(calls("run_command", command="echo paid >> ledger"), says("Paid."))
    model.script(says("Meanwhile."), says("Redone."))
    message = await user.sends("pay 5")
    await user.sees("Paid.")

    await user.edits(message, "pay 6")
    await user.sees("echo paid", buttons=["Redo", "Leave it"])
    await user.sends("never mind")
    await user.sees("Meanwhile.")
    assert len(model.requests) == 3

    await user.taps("Redo")
    await user.sees("Redone.")
    assert "pay 6" in model.requests[-1].prompt
    assert "Do not repeat" in model.requests[-1].prompt


async def test_corrections_keep_their_place_in_the_queue(user, bot, telegram, model):
    model.script(says("Older."), waits(go := asyncio.Event()) + says("First."))
    model.reply = lambda request: says("Last." if "cancel" in request.prompt else "Again.")
    await user.sends("older")
    await user.sees("Older.")
    message = await user.sends("book for 1")
    await model.request("book")

    await user.edits(message, "book for 2")
    await user.edits(message, "book for 3")
    await user.sends("/retry")
    await user.sends("cancel that")
    await telegram.confirmed()
    go.set()
    await user.sees("Last.")

    said = bot.sql("select text from entry where speaker = 'user'")
    assert said == [("older",), ("book for 3",), ("cancel that",)]


async def test_an_edit_of_a_waiting_message_replaces_it(user, telegram, model):
    model.script(waits(go := asyncio.Event()) + says("Slow."), says("Shown."))
    await user.sends("slow")
    await model.request("slow")
    await user.edits(await user.sends("wipe notes"), "show notes")
    await user.sends("/status")
    await user.sees("1 waiting")

    go.set()
    await user.sees("Shown.")

    assert "show notes" in model.requests[1].prompt
    assert "wipe notes" not in model.requests[1].text
