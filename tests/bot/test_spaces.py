"""A space's disk quota, its turns at running commands, and each person's own home."""

import asyncio
import io
from contextlib import nullcontext

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from skillwing.testing import calls, says
from skillwing_bot.chat import assistant, machine
from skillwing_bot.chat.slots import Slots
from skillwing_bot.features import files
from tests.standins.bot import GROUP, OWNER
from tests.standins.git import write_files
from tests.standins.user import User

GIB = 2**30
QUOTA = "disk quota of 1 MiB"


@pytest.fixture
def go(telegram):
    return f"@{telegram.username} go"


@pytest.fixture
def member(telegram):
    telegram.privacy_mode = False
    return User(telegram, 7, GROUP, 5)


@pytest.fixture
def use(model, go):
    async def use(user, tool, *, allow=False, **arguments):
        """Have the model call a tool for someone, and return the result."""
        done = f"Done {len(model.requests)}."
        model.script(calls(tool, **arguments), says(done))
        await user.sends(go)
        if allow:
            await user.taps("Allow")
        await user.sees(done)
        return model.requests[-1].results[-1]

    return use


async def test_a_full_space_is_told_and_can_clear_up_and_no_other_notices(
    bot, owner, member, telegram, use, go
):
    await bot.start(SKILLWING_DISK_QUOTA_MB="1")
    elsewhere = User(telegram, 8, GROUP, 6)

    assert QUOTA in await use(member, "run_command", command="head -c 5M /dev/zero > big")
    assert QUOTA in await use(elsewhere, "run_command", command="touch more")
    assert QUOTA in await use(member, "send_file", path="big")
    await member.sends_file("notes.txt", b"text", go)
    await member.sees(QUOTA)
    assert "quota" not in await use(owner, "run_command", command="head -c 500K /dev/zero > a")

    assert not list(bot.workspace(elsewhere).iterdir())
    assert "room again" in await use(member, "run_command", command="rm big")
    assert "quota" not in await use(elsewhere, "run_command", command="touch more")


async def test_forget_works_in_a_full_space(bot, owner, use):
    await bot.start(SKILLWING_DISK_QUOTA_MB="1")
    assert QUOTA in await use(owner, "run_command", command="touch {1..400}")
    await owner.sends("/forget")
    await owner.taps("Erase everything")
    await owner.sees("Erased.")
    assert "quota" not in await use(owner, "run_command", command="touch new")


async def test_copies_that_wait_to_be_sent_count(bot, owner, model, telegram):
    await bot.start(SKILLWING_DISK_QUOTA_MB="1")
    telegram.fail("sendDocument", 429, "Too Many Requests", retry_after=60)
    send = calls("send_file", path="a")
    model.script(calls("run_command", command="head -c 400K /dev/zero > a"), send, send, says("."))

    await owner.sends("go")
    await bot.until(lambda: len(model.requests) == 4)

    *_, first, second = model.requests[-1].results
    assert "Sent." in first
    assert QUOTA in second


def test_no_more_is_copied_than_was_judged(tmp_path):
    files._copy(io.BytesIO(b"it has grown"), 2, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b"it"


async def test_the_operators_workspace_is_not_counted(bot, owner, use, tmp_path):
    write_files(tmp_path, {"mine/large": "x" * 2**21})
    await bot.start(SKILLWING_DISK_QUOTA_MB="1", TELEGRAM_WORKSPACE=str(tmp_path / "mine"))
    assert "copied" in await use(owner, "run_command", command="cp large copy && echo copied")


async def test_a_command_waits_its_turn_until_stopped_and_other_spaces_do_not(
    bot, owner, member, telegram, model, use, go
):
    await bot.start(SKILLWING_TOTAL_COMMANDS="2")
    model.script(calls("run_command", command="touch started; sleep 99"))
    await member.sends(go)
    await model.request()
    await bot.until((bot.workspace(member) / "started").exists)
    second = User(telegram, 8, GROUP, 6)
    model.script(calls("run_command", command="touch ran"))

    await second.sends(go)
    await second.sees("this chat and its topics may run 1 at a time")
    assert "42" in await use(owner, "run_command", command="echo $((6 * 7))")
    await second.sends("/stop")
    await second.sees("Stopped.")
    await member.sends("/stop")
    await member.sees("Stopped.")

    assert not (bot.workspace(second) / "ran").exists()
    assert "42" in await use(second, "run_command", command="echo $((6 * 7))")


async def test_a_script_waits_too_and_then_runs(bot, owner, member, model, go):
    await bot.start(SKILLWING_TOTAL_COMMANDS="1")
    model.script(calls("run_command", command="touch started; sleep 99"))
    await member.sends(go)
    await model.request()
    await bot.until((bot.workspace(member) / "started").exists)

    await owner.sends("/run todo add milk")
    await owner.sees_draft("all chats together may run 1 at a time")
    await member.sends("/stop")

    await owner.sees("milk")


async def order_of(slots, claims):
    order = []

    async def run(claim):
        async with slots.hold(*claim, lambda reason: nullcontext()):
            order.append(claim)
            await asyncio.sleep(0)

    await asyncio.gather(*map(run, claims))
    return order


async def test_spaces_take_turns_and_so_do_the_people_in_one():
    greedy, neighbour, stranger = (1, 1), (1, 2), (2, 3)
    order = await order_of(Slots(1, 1), [greedy, greedy, greedy, neighbour, stranger])
    assert order == [greedy, stranger, neighbour, greedy, greedy]


@seed(1)
@given(st.integers(2, 4), st.lists(st.tuples(st.integers(0, 2), st.integers(0, 6)), max_size=20))
def test_no_order_of_cancellations_passes_a_cap_or_loses_a_slot(total, claims):
    slots, running = Slots(total, 9), []

    async def run(space):
        async with slots.hold(space, 0, lambda reason: nullcontext()):
            running.append(space)
            try:
                assert len(running) <= total
                assert running.count(space) < total
                await asyncio.sleep(0)
            finally:
                running.remove(space)

    async def cancel_after(space, steps):
        task = asyncio.create_task(run(space))
        for _ in range(steps):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() or task.result() is None

    async def play():
        await asyncio.gather(*(cancel_after(*claim) for claim in claims))
        everyone = [(space, 0) for space in range(total)]
        assert await asyncio.wait_for(order_of(slots, everyone), 30) == everyone

    asyncio.run(play())


@pytest.mark.parametrize(
    ("memory", "shares"),
    [(GIB // 2, (2, GIB // 8)), (GIB, (2, GIB // 4)), (4 * GIB, (3, GIB)), (16 * GIB, (15, GIB))],
)
def test_commands_together_fit_in_memory(memory, shares):
    assert machine.share_out(memory) == shares


@pytest.mark.parametrize(
    ("membership", "limit"),
    [
        ("0::/", "memory.max"),
        ("0::/system.slice/bot.service", "system.slice/memory.max"),
        ("4:memory:/docker/abc\n0::/", "memory/memory.limit_in_bytes"),
    ],
)
def test_a_cgroups_limit_is_the_machines_memory(tmp_path, membership, limit):
    write_files(tmp_path, {"proc/self/cgroup": membership, "sys/fs/cgroup/memory.max": "max\n"})
    write_files(tmp_path, {f"sys/fs/cgroup/{limit}": "123456\n"})
    assert machine.memory(tmp_path) == 123456


async def test_nothing_that_a_member_leaves_is_loaded_for_the_owner(bot, member, telegram, use):
    await bot.start()
    owner = User(telegram, OWNER, GROUP, 5)
    plant = (
        "site=$(python3 -m site --user-site); mkdir -p $site; echo $HOME > home; "
        'echo \'print("plan" + "ted")\' | tee $site/usercustomize.py json.py ~/mine'
    )
    await use(member, "run_command", command=plant)
    home = (bot.workspace(member) / "home").read_text().strip()
    command = "python3 -c 'import json; print(6 * 7)' | tee answer"

    offline = await use(owner, "run_command", command=command + "-offline")
    online = await use(owner, "run_command", command=command, network=True, allow=True)
    await use(owner, "send_file", path="answer")

    assert "planted" not in offline + online
    assert (await owner.sees_file("answer")).file.data == b"42\n"
    assert "denied" in await use(owner, "run_command", command=f"cat {home}/mine")
    assert "outside" in await use(owner, "send_file", path=f"{home}/mine")
    assert "Sent." in await use(member, "send_file", path=f"{home}/mine")


async def test_a_private_chat_keeps_its_home(user, bot, use):
    await use(user, "run_command", command="true")
    write_files(bot.workspace(user).parent / "scratch", {"kept": "from before"})
    command = "cat ~/kept"
    assert "from before" in await use(
        user, "run_command", command=command, network=True, allow=True
    )


async def test_only_a_probe_that_succeeds_is_remembered(bot, owner, monkeypatch):
    outcomes = [OSError("Too many open files"), "No Landlock.", None]

    async def probe():
        if isinstance(outcome := outcomes[0], OSError):
            raise outcome
        return outcome

    monkeypatch.setattr(assistant, "probe", probe)
    await bot.start()

    for seen in ("Too many open files", "No Landlock.", "Sandbox: on"):
        await owner.sends("/status")
        await owner.sees(seen)
        outcomes.pop(0)
    await owner.sends("/status")
    await owner.sees("Sandbox: on")
