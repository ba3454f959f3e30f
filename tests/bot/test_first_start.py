import pytest

from tests.standins.shell import Shell

UNSET = {"TELEGRAM_BOT_TOKEN": "", "GEMINI_API_KEY": ""}


@pytest.fixture
def shell(tmp_path, model, telegram):
    return Shell(tmp_path, model, telegram)


async def test_it_asks_checks_saves_privately_and_runs(shell, model, telegram):
    file = shell.folder / ".env"
    file.write_text("\ufeffTELEGRAM_BOT_TOKEN=\r\n# Mine\r\nSKILLWING_VOICE=Puck")

    async with shell.terminal("run", **UNSET) as terminal:
        await terminal.enters("1:wrong")
        await terminal.shows("Telegram rejected")
        await terminal.enters(f" {telegram.token} ")
        await terminal.shows("GEMINI_API_KEY is not set")
        await terminal.enters("wrong-key")
        await terminal.shows("Gemini rejected that key")
        await terminal.enters(model.key)
        await terminal.shows("https://t.me/wing_bot?start=")
        terminal.types("\x03")
        assert await terminal.process.wait() == 0

    assert not any(s.encode() in terminal.raw for s in (telegram.token, model.key, "wrong"))
    assert file.stat().st_mode & 0o777 == 0o600
    assert file.read_text().splitlines() == [
        f"TELEGRAM_BOT_TOKEN={telegram.token}",
        "# Mine",
        "SKILLWING_VOICE=Puck",
        f"GEMINI_API_KEY={model.key}",
    ]


@pytest.mark.parametrize("key", ["\x03", "\x04"])
async def test_leaving_at_the_question_saves_nothing(shell, key):
    async with shell.terminal("run", **UNSET) as terminal:
        await terminal.shows("Paste it here")
        terminal.types(key)
        assert await terminal.process.wait() == 130

    assert b"Traceback" not in terminal.raw
    assert not (shell.folder / ".env").exists()


async def test_without_a_terminal_it_lists_what_is_missing(shell):
    done = await shell("run", **UNSET)

    assert done.code == 1
    assert all(name in done.err for name in UNSET)
