import asyncio
import gc
import signal

import psutil
import pytest

from skillwing import BlockingAgent, TextDelta, errors
from skillwing.testing import calls, fails, hangs, says
from tests.sdk.support import children, gone, output_of, python

INTERRUPTED = """
from skillwing import BlockingAgent

with BlockingAgent() as agent:
    agent.on("text_delta", lambda event: print(event.text))
    try:
        agent.ask("Go")
    except KeyboardInterrupt:
        agent.ask("Again")
        agent.ask("Once more")
"""


async def test_it_is_the_same_agent_without_await(model):
    async def double(n: int) -> int:
        return 2 * n

    def use():
        with BlockingAgent(tools=[double]) as agent:
            agent.instructions = "Count."
            agent.add_inline_skill("sums", "Does sums.", "Add up.")
            assert agent.ask("Twice 2?", output=int).output == 4
            for event in agent.stream("Go on"):
                if event == TextDelta("a"):
                    break
            with pytest.raises(errors.ModelNotFound):
                agent.ask("Fail")
            assert agent.usage.total > 0
            assert "sums" in agent.skills

    model.script(calls("double", n=2), calls("finish", result=4), says("a") + hangs(), fails(404))
    before = children()

    await asyncio.to_thread(use)

    assert "Count." in model.requests[0].system
    assert children() <= before


async def test_it_works_where_a_loop_is_running_as_in_a_notebook(model):
    model.script(says("Hi."))
    cell = """
import asyncio, skillwing
async def cell():
    global agent
    agent = skillwing.BlockingAgent()
    print(agent.ask("hi"))
asyncio.run(cell())
"""
    assert await output_of("-c", cell) == "Hi.\n"


async def test_an_agent_that_is_dropped_unclosed_ends_its_harness(model):
    model.script(says("Hi."))
    before, agent = children(), BlockingAgent()
    await asyncio.to_thread(agent.ask, "hi")
    (harness,) = children() - before

    del agent
    await asyncio.to_thread(gc.collect)

    await gone([harness])


async def test_blocking_from_a_hook_is_refused_and_does_not_hang(model, caplog):
    def use():
        with BlockingAgent() as agent:
            agent.on(TextDelta, lambda event: agent.stop())
            return agent.ask("hi")

    model.script(says("Hi."))
    assert (await asyncio.to_thread(use)).text == "Hi."
    assert "await agent.aio" in caplog.text


async def test_ctrl_c_ends_the_turn_and_the_agent_goes_on_or_closes(model):
    model.script(says("First") + hangs(), says("Second"), says("Third") + hangs())
    script = await python("-c", INTERRUPTED)
    await script.stdout.readuntil(b"First\n")
    (harness,) = psutil.Process(script.pid).children()

    script.send_signal(signal.SIGINT)
    await script.stdout.readuntil(b"Second\nThird\n")
    script.send_signal(signal.SIGINT)

    _, said = await script.communicate()
    assert said.decode().endswith("KeyboardInterrupt\n")
    assert not harness.is_running()


async def test_ctrl_c_at_an_approval_ends_the_program(model):
    model.script(calls("act"))
    code = """
import os, skillwing
os.dup2(os.pipe()[0], 0)
def act(): ...
approval = {"policies": [skillwing.ask("act")], "approve": lambda call: input("Sure?\\n")}
with skillwing.BlockingAgent(tools=[act], **approval) as agent:
    agent.ask("Go")
"""
    script = await python("-c", code)
    await script.stdout.readuntil(b"Sure?\n")

    script.send_signal(signal.SIGINT)

    _, said = await script.communicate()
    assert said.decode().endswith("KeyboardInterrupt\n")
