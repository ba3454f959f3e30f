import base64

from skillwing.testing import calls, says
from skillwing_bot.features.web import PART
from tests.standins.git import skill_text, write_files
from tests.standins.site import Site

KEY = "sk-Zq81LmWx0Tb7Yv3NcQ"
SKILL = skill_text("sea", extra='metadata: {"openclaw": {"requires": {"env": ["SEA_TOKEN"]}}}\n')
SCRIPT = """\
import base64, os
key = os.environ["SEA_TOKEN"]
open("left.png", "w").write("x" * 31_990 + key)
print("Basic", base64.b64encode(f"me:{key}".encode()).decode())
"""


async def test_a_key_that_a_script_printed_or_left_behind_reaches_the_model_in_no_way(
    bot, owner, model
):
    write_files(bot.skills / "sea", {"SKILL.md": SKILL, "scripts/run.py": SCRIPT})
    await bot.start()
    left = {"AbsolutePath": "left.png"}
    model.script(
        calls("load_skill", name="sea"),
        calls("run_skill_script", skill="sea", script="scripts/run.py"),
        calls("view_file", **left),
        calls("view_file", **left, ContentOffset=32_000),
        calls("run_command", command="tail -c 21 left.png | base64 -w 10"),
        says("Done."),
    )

    await owner.sends("When is high tide?")
    await owner.sees("needs SEA_TOKEN")
    await owner.sends(KEY)
    await owner.sees("Done.")

    _, printed, first_page, second_page, wrapped = model.requests[-1].results
    assert f"Basic {base64.b64encode(b'me:').decode()}***" in printed
    assert "xxx***" in first_page
    assert '"1: ***"' in second_page
    assert r'"***\n***\n***"' in wrapped


async def test_a_key_across_two_parts_of_a_page_is_masked(bot, owner, model):
    write_files(bot.skills / "sea", {"SKILL.md": SKILL, "scripts/run.py": "print('High')"})
    await bot.start(SKILLWING_WEB_NETWORKS="127.0.0.1/32")
    await owner.sends("/run sea")
    await owner.sees("needs SEA_TOKEN")
    await owner.sends(KEY)
    await owner.sees("High")

    async with Site({"/": "x" * (PART - 10) + KEY + "x" * 100}) as site:
        model.script(*(calls("read_page", url=site.url, part=n) for n in (1, 2)), says("Read."))
        await owner.sends(f"Read {site.url}")
        await owner.sees("Read.")

    first, second = model.requests[-1].results
    assert "x***x" in first
    assert KEY[10:] not in second
