"""The main job, played with no accounts: `python -m tests.demo`. The tests play it too."""

import asyncio
import json
import tempfile
from pathlib import Path

from skillwing.testing import ScriptedModel, calls, says, waits
from tests.standins.bot import FRIEND, OWNER, Bot
from tests.standins.telegram import FakeTelegram
from tests.standins.user import User

SKILL_TEXT = "scripts/todo.py"  # Named only in the body of the skill.
ITALIAN = "Aggiungi il latte alla lista"


async def play(bot, telegram, model, show=lambda line: None):
    owner, friend = User(telegram, OWNER), User(telegram, FRIEND)

    async def sees(user, text):
        show(f"  Bot: {(await user.sees(text)).text}")

    async def sends(user, text, *replies):
        model.script(*replies)
        show(f"\n{'You' if user is owner else 'Friend'}: {text}")
        await user.sends(text)

    await bot.spawn(TELEGRAM_CHAT_ID="")
    link = await bot.printed("https://t.me/")
    show(f"[The bot starts and prints {link}]")
    await sends(owner, f"/start {link.partition('start=')[2]}")
    await sees(owner, "owner")

    search = calls("find_skills", query="todo", keywords=["tasks", "list"])
    await sends(owner, "Find the todo skill", search, says("I found **todo**. Shall I load it?"))
    await sees(owner, "I found todo")
    assert "- todo:" in model.requests[-1].results[-1]
    assert SKILL_TEXT not in model.requests[-1].text
    await sends(owner, "Load it", calls("load_skill", name="todo"), says("Loaded."))
    await sees(owner, "Loaded.")

    rest = asyncio.Event()
    streamed = says("Your list is in ") + waits(rest) + says("your workspace.")
    await sends(owner, "Where is my to-do file?", streamed)
    show(f"  Bot, still typing: {(await owner.sees_draft('Your list is in')).text}")
    rest.set()
    await sees(owner, "Your list is in your workspace.")
    assert SKILL_TEXT in model.requests[-1].results[-1]

    add = calls("run_skill_script", skill="todo", script="scripts/todo.py", args=["add", "latte"])
    model.script(says(json.dumps({"language": "it", "text": ITALIAN})), add, says("Fatto!"))
    show("\nYou: [a voice note in Italian]")
    await owner.sends_voice(b"OggS and then some Italian")
    await sees(owner, f"🇮🇹 {ITALIAN}")
    await sees(owner, "Fatto!")
    assert ITALIAN in model.requests[-1].prompt
    assert not model.requests[-1].media
    assert "latte" in (bot.workspace(owner) / "TODO.md").read_text()

    await sends(owner, f"/allow {FRIEND}")
    await sees(owner, "is let in")
    await bot.kill()
    await bot.spawn()
    show("\n[The bot is killed and started again]")
    await sends(owner, "What did I just add?", says("Milk, to your to-do list."))
    await sees(owner, "Milk")
    assert ITALIAN in model.requests[-1].text
    assert SKILL_TEXT in model.requests[-1].text

    await sends(friend, "What is on the list?", says("I know of no list in this chat."))
    await sees(friend, "no list")
    assert ITALIAN not in model.requests[-1].text
    assert SKILL_TEXT not in model.requests[-1].text


async def main():
    print("The bot, its harness, database and sandbox are real. Telegram is a stand-in, and")
    print("the model is SCRIPTED: its words and its choice of tools were written beforehand.\n")
    with tempfile.TemporaryDirectory() as folder:
        async with (
            FakeTelegram() as telegram,
            ScriptedModel() as model,
            Bot(Path(folder), telegram, model) as bot,
        ):
            await play(bot, telegram, model, print)


if __name__ == "__main__":
    asyncio.run(main())
