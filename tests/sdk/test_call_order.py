"""Calls that the model makes together run in order."""

import asyncio
import itertools

from skillwing import Capability, Tool, ToolEnded, ToolStarted
from skillwing.testing import calls, says, wire
from tests.sdk.support import CALCULATOR, new_agent_fixture, seen  # noqa: F401


def step() -> None:
    pass


async def test_the_harness_has_leave_for_one_call_at_a_time(new_agent, model):
    """With leave for two it sometimes swaps them, but too seldom for a test to wait for that."""
    sent, second_announced = [], asyncio.Event()

    async def first() -> None:
        await second_announced.wait()

    def on_frame(frame):
        if "preToolArgs" in frame.data and '"second"' in frame.data:
            second_announced.set()
        if frame.direction == "sent":
            sent.extend(word for word in ("ALLOW", "toolResponse") if word in frame.data)

    model.script(calls("first") + calls("second") + calls("step"), says("Done."))
    agent = new_agent(tools=[first, Tool(step, name="second", concurrent=True), step])
    agent.on("ws_message", on_frame)

    await agent.ask("Go")

    assert sent == ["ALLOW", "toolResponse"] * 3
    assert [event.call.name for event in seen(agent, ToolEnded)] == ["first", "second", "step"]


async def test_own_and_built_in_calls_take_turns_even_if_some_fail(new_agent, model, tmp_path):
    theirs = [
        calls("list_dir", DirectoryPath=str(tmp_path)),
        calls("list_dir", DirectoryPath=str(tmp_path / "missing")),
        calls("list_dir", DirectoryPath="/"),
        calls("read_resource", ServerName="calc", Uri="calc://pi"),
        calls("mcp_calc_add", a=1, b=2),
        calls("mcp_calc_fail"),
    ]
    model.script(sum((call + calls("step") for call in theirs), calls("step")), says("Done."))
    built_in = [Capability.LIST_FILES, CALCULATOR]
    agent = new_agent(tools=[step], capabilities=built_in, workspace=tmp_path)

    assert (await agent.ask("Go")).text == "Done."

    assert len(model.requests[-1].results) == 13
    events = seen(agent, ToolStarted | ToolEnded)
    by_call = [id for id, _ in itertools.groupby(event.call.id for event in events)]
    assert len(by_call) == len(set(by_call))
    assert [event.call.name for event in seen(agent, ToolEnded)][::2] == ["step"] * 7


async def test_a_call_behind_the_structured_answer_does_not_stall_the_turn(new_agent, model):
    model.script(calls("finish", result=4) + calls("step"))

    assert (await new_agent(tools=[step]).ask("Twice 2?", output=int)).output == 4


async def test_a_server_that_gives_every_call_one_id_does_not_stall_the_turn(
    new_agent, model, monkeypatch
):
    def with_one_id(call, part=wire._gemini_part):
        written = part(call)
        written.get("functionCall", {})["id"] = "call_0"
        return written

    monkeypatch.setattr(wire, "_gemini_part", with_one_id)
    together = calls("step") + calls("step") + calls("step")
    model.script(together, together, says("Done."))

    assert (await new_agent(tools=[step]).ask("Go")).text == "Done."
