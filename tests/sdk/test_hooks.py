import json
from dataclasses import replace

import pytest

from skillwing import Refused, TextDelta, TurnEnded, TurnFailed, WsMessage, deny, errors
from skillwing.testing import calls, fails, says
from tests.sdk.support import new_agent_fixture, seen  # noqa: F401


def echo(text: str) -> str:
    return f"echo {text}"


async def test_observers_by_class_or_name_survive_one_that_fails(new_agent, model, caplog):
    model.script(says("Hi."))
    agent, heard = new_agent(), []
    agent.on(TextDelta, lambda event: 1 / 0)
    agent.on("text_delta", heard.append)

    @agent.on(TurnEnded)
    async def ended(event):
        await agent.emit("audit", event.reply.text)

    agent.on("audit", heard.append)

    assert (await agent.ask("hi")).text == "Hi."
    assert heard == [TextDelta("Hi."), "Hi."]
    assert "ZeroDivisionError" in caplog.text


async def test_raw_frames_go_both_ways_without_the_key(new_agent, model):
    model.script(says("Hi."))
    agent = new_agent()
    await agent.ask("hi")

    frames = seen(agent, WsMessage)
    received = [json.loads(frame.data) for frame in frames if frame.direction == "received"]
    assert [int(frame["seqNum"]) for frame in received] == list(range(1, len(received) + 1))
    assert "config" in json.loads(frames[0].data)
    assert not any(model.key in frame.data for frame in frames)


async def test_hooks_change_the_prompt_the_call_the_result_and_the_reply(new_agent, model):
    model.script(calls("echo", text="a"), says("done"))
    agent = new_agent(tools=[echo])
    agent.before_prompt(lambda parts: (*parts, " Please."))
    agent.before_tool(lambda call: None)
    agent.before_tool(lambda call: replace(call, arguments={"text": "b"}))
    agent.after_tool(lambda ended: replace(ended, output=ended.output.upper()))
    agent.after_prompt(lambda reply: replace(reply, text=reply.text + "!"))

    assert (await agent.ask("Echo.")).text == "done!"
    assert "Please." in model.requests[0].prompt
    assert "ECHO B" in model.requests[1].results[0]


async def test_a_hook_changes_the_arguments_of_a_built_in(new_agent, model, tmp_path):
    target = tmp_path / "a.txt"
    write = calls("write_to_file", TargetFile=str(target), CodeContent="x", Overwrite=False)
    model.script(write, says("Done."))
    agent = new_agent(capabilities=["write_to_file"], workspace=tmp_path)
    agent.before_tool(lambda call: replace(call, arguments={**call.arguments, "CodeContent": "y"}))

    await agent.ask("Write")

    assert target.read_text().strip() == "y"


async def test_a_hook_that_refuses_or_fails_stops_the_call(new_agent, model):
    model.script(*(calls("echo", text=text) for text in ("no", "bug", "swap")), says("Oh."))
    agent = new_agent(tools=[echo], policies=[deny("*", when=lambda a: a["text"] == "bad")])

    @agent.before_tool
    async def guard(call):
        if call.arguments["text"] == "no":
            raise Refused("Not today.")
        return replace(call, arguments={"text": {"swap": "bad"}[call.arguments["text"]]})

    await agent.ask("Echo")

    refused, failed, swapped = model.requests[-1].results
    assert "Not today." in refused
    assert "hook failed" in failed
    assert "not allowed" in swapped  # Policies judge the call as the hooks left it.


async def test_a_hook_that_returns_the_wrong_thing_refuses(new_agent, model, caplog):
    model.script(calls("echo", text="private"), says("Oh."))
    agent = new_agent(tools=[echo])
    agent.after_tool(lambda ended: False)

    await agent.ask("Echo")

    assert "hook failed" in model.requests[-1].results[0]
    assert "must return a ToolEnded" in caplog.text


async def test_a_refused_prompt_never_reaches_the_model_and_failures_are_heard(new_agent, model):
    model.script(fails(404))
    agent = new_agent()

    @agent.before_prompt
    def guard(parts):
        if "password" in parts[0]:
            raise Refused("Keep that to yourself.")

    with pytest.raises(Refused, match="Keep that"):
        await agent.ask("My password is x")
    assert model.requests == []
    with pytest.raises(errors.ModelNotFound):
        await agent.ask("hi")
    assert [type(e.error) for e in seen(agent, TurnFailed)] == [Refused, errors.ModelNotFound]
