from tests.demo import play


async def test_pair_find_load_speak_and_survive_a_kill(bot, telegram, model):
    await play(bot, telegram, model)

    assert not telegram.refused
    assert "Traceback" not in bot.output
    assert telegram.token not in bot.output
