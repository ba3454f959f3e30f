"""Commands, scripts and secrets in a chat."""

import psutil

from skillwing.testing import calls, empty, says
from skillwing_bot.chat import assistant
from tests.standins.bot import FRIEND
from tests.standins.git import skill_text, write_files
from tests.standins.site import Site
from tests.standins.user import User


async def test_a_denied_command_never_runs(user, model):
    async with Site() as site:
        command = f"python3 -c \"import urllib.request as u; u.urlopen('{site.url}')\""
        model.script(
            calls("run_command", command=command),
            calls("run_command", command=command, network=True),
            says("Left."),
        )
        await user.sends("Is the site up?")
        await user.sees(command, buttons=["Allow", "Deny"])
        await user.taps("Deny")
        await user.sees("Left.")
    assert site.requests == []
    assert user.screen[0].endswith("▸ Deny")


async def test_stop_ends_the_process_tree(user, bot, model):
    model.script(
        calls("run_command", command="setsid bash -c 'echo $$ > p; mv p pid; sleep 99' & wait")
    )
    await user.sends("go")
    await model.request()
    pid = bot.workspace(user) / "pid"
    await bot.until(pid.exists)

    await user.sends("/stop")
    await user.sees("Stopped.")

    assert not psutil.pid_exists(int(pid.read_text()))


async def test_where_the_sandbox_cannot_hold_the_owner_approves_each_command(
    bot, owner, telegram, model, monkeypatch
):
    async def failing():
        return "There is no Landlock."

    monkeypatch.setattr(assistant, "probe", failing)
    await bot.start()
    model.script(calls("run_command", command="echo $((6 * 7))"), says("Ran."))

    await (friend := User(telegram, FRIEND)).sends("go")
    await owner.sees("no sandbox")
    await owner.taps("Allow")
    await friend.sees("Ran.")
    await owner.sends("/status")

    await owner.sees("Sandbox: off")
    assert '"42"' in model.requests[-1].results[0]


async def test_a_model_that_goes_silent_is_tried_again_then_bypassed(user, model):
    model.script(calls("load_skill", name="todo"))
    model.reply = lambda request: empty()

    await user.sends("show my list")
    await user.sees("empty answer", buttons=["Run scripts/todo.py", "Retry"])
    assert "scripts/todo.py" in model.requests[-1].turns[0].text  # The second try had the skill.
    await user.taps("Run scripts/todo.py")
    await user.sees("TODO.md")


async def test_run_needs_no_model_and_its_arguments_stay_text(user, model):
    await user.sends("/run todo add “mum's $(cake)”")
    await user.sees("mum's $(cake)")
    await user.sends("/run tood")
    await user.sees("Did you mean: todo")
    assert model.requests == []


async def test_the_owners_workspace_and_granted_folders(bot, owner, model, tmp_path):
    write_files(tmp_path, {"mine/a": "from-mine ", "library/b": "from-library"})
    await bot.start(
        TELEGRAM_WORKSPACE=str(tmp_path / "mine"),
        SKILLWING_READABLE_FOLDERS=str(tmp_path / "library"),
    )
    model.script(calls("run_command", command="cat a ../library/b"), says("Read."))
    await owner.sends("read")
    await owner.sees("Read.")
    assert "from-mine from-library" in model.requests[-1].results[0]


async def test_what_a_helper_file_needs_counts_and_undeclared_packages_ask(bot, owner, model):
    helper = "import os\nfrom urllib.request import urlopen\nprint(len(os.environ['SEA_API_KEY']))"
    write_files(
        bot.skills, {"a/SKILL.md": skill_text("a"), "a/run.py": "import util", "a/util.py": helper}
    )
    await bot.start()
    run = {"skill": "a", "script": "run.py"}
    model.script(
        calls("run_skill_script", **run, packages=["tiny"]),
        calls("run_skill_script", **run),
        says("Ran."),
    )

    await owner.sends("go")
    await owner.sees("Install these Python packages")
    await owner.taps("Deny")
    await owner.sees("needs SEA_API_KEY")
    await owner.sends("SEA_API_KEY=123456789")
    await owner.taps("Run offline")
    await owner.sees("Ran.")

    assert '"9"' in model.requests[-1].results[-1]
