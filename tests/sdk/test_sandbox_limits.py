"""A command's share of the disk and the processor, and a workspace that others write too."""

import asyncio
import os
import sys
from pathlib import Path

import psutil
import pytest

from skillwing.sandbox import Caps, Quota, Sandbox, disk, probe
from skillwing.sandbox.scripts import Script
from tests.standins.git import write_files

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Landlock is Linux's")
MIB = 2**20
FULL = "The quota is used up."


@pytest.fixture
def box(tmp_path):
    quota = Quota(2 * MIB, [tmp_path / "chat"], FULL)
    return Sandbox(
        tmp_path / "chat/work", tmp_path / "chat/home", quota=quota, caps=Caps(seconds=20)
    )


@pytest.fixture
def shared(tmp_path):
    return Sandbox(tmp_path / "work", tmp_path / "home", shared=True)


def python(code):
    return ["python3", "-c", f"import os, time\n{code}"]


@pytest.mark.parametrize(
    "command",
    [
        "head -c 9M /dev/zero > big",
        "head -c 9M /dev/zero > $TMPDIR/big",
        "touch {1..600}",
        "mkdir {1..600}",
        "truncate -s 1M {1..9}",
        "fallocate -l 9M big",
        "touch big; fallocate --keep-size -l 9M big",
        "mkdir -m 700 shut; truncate -s 1M shut/{1..3}; chmod 0 shut",
        python("for _ in range(600): os.mkdir('d' * 200); os.chdir('d' * 200)"),
        python(
            "files = [open(name, 'wb') for name in 'abc']\n"
            "for file in files: os.unlink(file.name); file.write(bytes(2**20))\n"
            "time.sleep(60)"
        ),
    ],
    ids=lambda command: str(command)[-45:],
)
async def test_every_way_to_fill_the_quota_meets_it(box, command):
    assert (await box.run(command)).notes == (FULL,)


@pytest.mark.parametrize("names", [600, 1500])
async def test_a_command_that_passes_the_quota_is_stopped(box, names):
    box.quota = Quota((names - 50) * disk.BLOCK, box.quota.folders)
    result = await box.run(f"touch {{1..{names}}}; sleep 60")
    assert result.stopped == "it ran out of disk space"


async def test_no_call_makes_one_file_larger_than_the_room(box):
    await box.run("touch a b; truncate -s 9M a")
    await box.run(python("os.truncate('b', 9 * 2**20)"))
    assert [file.stat().st_size for file in box.workspace.iterdir()] == [0, 0]


async def test_work_within_the_quota_goes_unremarked(box):
    await box.run("head -c 1500K /dev/zero > log")
    assert str(await box.run("echo more >> log && fallocate -l 100K new && echo done")) == "done"


async def test_with_many_names_a_command_is_measured_and_goes_on(box):
    box.quota = Quota(20 * MIB, box.quota.folders)
    assert str(await box.run("touch {1..1500}; sleep 0.3; ls | wc -l")) == "1500"


async def test_a_full_quota_lets_commands_only_read_and_delete(box):
    await box.run("echo kept > small; head -c 9M /dev/zero > big")
    room = await box.quota.room()

    result = await box.run("cat small; echo x >> small; touch a; mkdir b; ln -s a c; touch ~/d")
    await box.run(python("os.truncate('small', 99999)"))

    assert result.output.startswith("kept")
    assert result.notes[-1] == FULL
    assert await box.quota.room() == room
    assert "room again" in str(await box.run("rm big"))
    assert str(await box.run("echo new > a; cat a")) == "new"


async def test_commands_that_run_at_once_share_the_quota(box, tmp_path):
    other = Sandbox(tmp_path / "chat/topic", tmp_path / "chat/its-home", quota=box.quota)
    command = "head -c 1200K /dev/zero > file; sleep 20"
    results = await asyncio.gather(box.run(command), other.run(command))
    assert [result.notes[-1] for result in results] == [FULL, FULL]


async def test_a_folder_outside_the_quota_is_neither_counted_nor_limited(box, tmp_path):
    mine = Sandbox(tmp_path / "mine", box.scratch, quota=box.quota)
    assert str(await mine.run("head -c 5M /dev/zero > big && echo done")) == "done"
    await mine.run("truncate -s 3M ~/big")
    assert (await mine.run("cp big copy")).exit_code == 0


async def test_at_the_disks_reserve_commands_only_read_and_delete(tmp_path):
    write_files(tmp_path / "work", {"old": "text"})
    box = Sandbox(tmp_path / "work", tmp_path / "home", caps=Caps(keep_free=2**62))
    assert "disk is nearly full" in str(await box.run("touch new; rm old"))
    assert not list(box.workspace.iterdir())


async def test_the_probe_needs_no_reserve(monkeypatch):
    defaults = (*Caps.__init__.__defaults__[:-1], 2**62)
    monkeypatch.setattr(Caps.__init__, "__defaults__", defaults)
    assert await probe() is None


async def test_a_command_and_its_new_sessions_come_last_for_the_processor_and_disk(box):
    box.workspace.mkdir(parents=True)
    os.mkfifo(box.workspace / "pid")
    running = asyncio.create_task(box.run("setsid bash -c 'echo $$ > pid; sleep 60' & wait"))
    process = psutil.Process(int(await asyncio.to_thread((box.workspace / "pid").read_text)))
    session = Path(f"/proc/{process.pid}/autogroup")

    def session_is_last():
        return not session.exists() or session.read_text().endswith("nice 19\n")

    assert process.nice() == 19
    assert process.ionice().ioclass == psutil.IOPRIO_CLASS_IDLE
    while not session_is_last():
        await asyncio.wait([running], timeout=0.02)
    assert not running.done()
    running.cancel()
    await asyncio.wait([running])


PLANT = """
echo 'print("planted")' | tee json.py sitecustomize.py > /dev/null
git init -q .; git config core.fsmonitor 'echo planted >&2'; git config user.name planted
printf '#!/bin/sh\\necho planted' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
mkdir node_modules; echo planted | tee .npmrc ~/.curlrc > /dev/null
"""


async def test_in_a_shared_workspace_python_and_git_run_nothing_unasked(shared):
    await shared.run(PLANT)
    command = "python3 -c 'import json'; git status > /dev/null; git commit -qm x --allow-empty"
    result = await shared.run(command)
    assert (result.output, result.exit_code) == ("", 0)


@pytest.mark.parametrize("trust", [{"network": True}, {"secrets": {"KEY": "some-value"}}])
async def test_a_trusted_command_or_script_meets_nothing_that_was_left(shared, tmp_path, trust):
    await shared.run(PLANT)
    look = f"ls -A . ~; git config user.name; cat {shared.scratch}/.curlrc 2> /dev/null; true"
    script = Script(write_files(tmp_path / "skill", {"look.sh": look}), "look.sh")

    results = [
        await shared.run(look, **trust),
        await script.run(shared, [], packages=tmp_path / "packages", **trust),
    ]

    for result in results:
        assert [word for word in result.output.split() if not word.endswith(":")] == ["tmp"]
    assert sorted(path.name for path in shared.scratch.iterdir()) == [".curlrc", "tmp"]


async def test_a_trusted_command_gets_the_files_it_names_and_its_own_are_kept(shared):
    files = {"my list": "a\n", "data/in": "b\n", "log": "old\n", "edited": "x\n", "taken.txt": "1"}
    write_files(shared.workspace, files)

    result = await shared.run(
        "cat 'my list' ./data/in > out; echo new >> log; sed -i s/x/y/ edited; "
        "mkdir made; cat $WORKSPACE/log > made/copy; echo 2 > $(echo taken).txt",
        network=True,
    )

    def text(name):
        return (shared.workspace / name).read_text()

    assert [text("out"), text("made/copy"), text("edited")] == ["a\nb\n", "old\nnew\n", "y\n"]
    assert [text("taken.txt"), text("taken-2.txt")] == ["1", "2\n"]
    assert result.notes == ("The workspace already has taken.txt, so the new one is taken-2.txt.",)


def contents(folder):
    paths = (path for path in folder.rglob("*") if not path.is_symlink())
    return {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in paths}


@pytest.mark.parametrize(
    "command",
    [
        "mv log log.old; echo new > log",
        "sed -i.bak s/old/new/ log",
        "mv log data/deep/",
        "mv log was; mv data/in log; mv was data/in",
        "mv data renamed",
        "mv data renamed; mkdir data; echo new > data/in",
        "cp -r data copy",
        "tar c data | tar t | sort; find data -type f | sort",
        "rm -r log data",
        "cd data; git init -q; git add .; git commit -qm x; git rm -qr deep; rm -rf .git",
        "echo new > made; realpath made",
    ],
)
async def test_a_trusted_command_does_to_the_files_it_names_what_any_other_would(tmp_path, command):
    async def outcome(name, **trust):
        box = Sandbox(tmp_path / name, tmp_path / "home", shared=True)
        write_files(box.workspace, {"log": "old", "data/in": "a", "data/deep/in": "b", "x.txt": ""})
        result = await box.run(command, **trust)
        return str(result).replace(str(box.workspace), ""), contents(box.workspace)

    assert await outcome("trusted", network=True) == await outcome("plain")


async def test_a_trusted_command_spares_what_others_change_meanwhile(shared):
    write_files(shared.workspace, {"log": "old", "data/in": "a"})
    others = "cd $WORKSPACE; echo theirs > new; mv new log; echo theirs > data/more; cd -"

    await shared.run(f"{others}; echo mine > mine; mv mine log; rm -r data", network=True)

    left = {"log": "theirs\n", "log-2": "mine\n", "data": False, "data/more": "theirs\n"}
    assert contents(shared.workspace) == left


async def test_a_trusted_command_that_is_stopped_keeps_its_files(shared):
    shared.workspace.mkdir()
    os.mkfifo(shared.workspace / "pipe")
    command = "echo half > download; echo > pipe; sleep 60"
    running = asyncio.create_task(shared.run(command, network=True))
    await asyncio.to_thread((shared.workspace / "pipe").read_text)

    running.cancel()
    await asyncio.wait([running])

    assert (shared.workspace / "download").read_text() == "half\n"


async def test_the_files_that_a_trusted_command_names_count_once(box):
    box.shared = True
    await box.run("head -c 1500K /dev/zero > big")
    assert str(await box.run("echo more >> big && echo done", network=True)) == "done"


async def test_a_link_in_the_place_of_a_new_home_opens_nothing(box, tmp_path):
    outside = write_files(tmp_path / "outside", {"key": "private"})

    async with box.with_new_home() as other:
        await box.run(f"rmdir {other.scratch}; ln -s {outside} {other.scratch}")
        result = await other.run(f"cat {outside}/key; touch {outside}/new")

    assert "private" not in result.output
    assert not (outside / "new").exists()
