from skillwing.testing import calls, says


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
    message = await user.sends("pay 5")
    await user.sees("Paid.")

    await user.edits(message, "pay 6")
    await user.sees("echo paid", buttons=["Redo", "Leave it"])
    await user.taps("Leave it")
    await user.sees("left it")

    assert len(model.requests) == 2
