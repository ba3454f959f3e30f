from skillwing.testing import calls, fails, says
from tests.standins.git import skill_text, write_files


async def test_a_chat_keeps_its_skills_when_the_model_rejects_a_file(bot, owner, model):
    files = {"SKILL.md": skill_text("sea"), "locked.pdf": "%PDF-1.7 1 0 obj %%EOF"}
    folder = write_files(bot.skills / "sea", files)
    await bot.start()
    view = calls("view_file", AbsolutePath=str(folder / "locked.pdf"))
    model.script(calls("load_skill", name="sea"), view)
    model.reply = lambda request: fails(400) if request.media else says("Hello.")

    await owner.sends("Read the chart")
    await owner.sees("rejected a file")
    await owner.sends("Hi")
    await owner.sees("Hello.")
    await owner.sends("/status")

    await owner.sees("loaded: sea")
