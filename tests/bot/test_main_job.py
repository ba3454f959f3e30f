import zipfile

from tests.demo import play
from tests.test_packaging import ROOT, build


async def test_from_a_wheel_pair_find_load_speak_and_survive_a_kill(bot, telegram, model, tmp_path):
    with zipfile.ZipFile(build(ROOT, "wheel", tmp_path / "dist")) as wheel:
        wheel.extractall(installed := tmp_path / "installed")
    bot.env["PYTHONPATH"] = str(installed)

    await play(bot, telegram, model)

    assert any(f"{installed}/skillwing/bundled/todo" in r.text for r in model.requests)
    assert not telegram.refused
    assert "Traceback" not in bot.output
    assert telegram.token not in bot.output
