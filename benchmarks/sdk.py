"""Skillwing beside google-antigravity's own SDK: python benchmarks/sdk.py

Each SDK runs with its defaults in a fresh process, against the same scripted model, which answers
at once. Memory is the PSS of that process and its harnesses, so this needs Linux.
"""

import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from importlib import import_module
from typing import Any

AGENTS, FURTHER, IMPORTS = 20, 10, 7
SDKS = ("skillwing", "google.antigravity")
ANSWER = "Hello."
TARGETS = {"import, ms": 1 / 2, f"memory at {AGENTS} agents, MB": 1 / 5, "further agent, ms": 1 / 4}


async def open_and_ask(sdk: Any, agents: AsyncExitStack) -> float:
    began = time.perf_counter()
    if sdk.__name__ == "skillwing":
        agent = await agents.enter_async_context(sdk.Agent())
        text = (await agent.ask("hi")).text
    else:
        endpoint = sdk.GeminiAPIEndpoint(base_url=os.environ["GOOGLE_GEMINI_BASE_URL"])
        endpoint.api_key = os.environ["GEMINI_API_KEY"]
        model = sdk.ModelTarget(name="gemini-3.8-flash", endpoint=endpoint)
        agent = await agents.enter_async_context(sdk.Agent(sdk.LocalAgentConfig(model=model)))
        text = await (await agent.chat("hi")).text()
    assert text == ANSWER, text
    return (time.perf_counter() - began) * 1000


async def measure_agents(name: str) -> None:
    """In the child: print the memory with all agents open, and the median time for one more."""
    import psutil

    sdk, me = import_module(name), psutil.Process()
    async with AsyncExitStack() as agents:
        for _ in range(AGENTS):
            await open_and_ask(sdk, agents)
        memory = sum(p.memory_full_info().pss for p in (me, *me.children(recursive=True))) / 1e6
        further = [await open_and_ask(sdk, agents) for _ in range(FURTHER)]
    print(json.dumps([memory, statistics.median(further)]))


async def python(env: dict[str, str], *arguments: str) -> Any:
    child = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, stdout=asyncio.subprocess.PIPE, env=env, cwd=env["HOME"]
    )
    output, _ = await child.communicate()
    if child.returncode:
        sys.exit(f"python {' '.join(arguments)} failed.")
    return json.loads(output)


async def measure(name: str, env: dict[str, str]) -> list[float]:
    timed = f"from time import perf_counter as t; a = t(); from {name} import Agent; print(t() - a)"
    imports = [await python(env, "-c", timed) for _ in range(IMPORTS)]
    return [statistics.median(imports) * 1000, *await python(env, __file__, name)]


async def main() -> None:
    from skillwing.testing import ScriptedModel, says

    with tempfile.TemporaryDirectory() as home:
        async with ScriptedModel() as model:
            model.reply = lambda request: says(ANSWER)
            env = model.env | {"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home}
            ours, theirs = [await measure(name, env) for name in SDKS]
    print(f"{'':26}{SDKS[0]:>10}{SDKS[1]:>20}{'ratio':>8}{'target':>8}")
    for (what, target), a, b in zip(TARGETS.items(), ours, theirs, strict=True):
        verdict = "met" if a / b <= target else "missed"
        print(f"{what:26}{a:10.0f}{b:20.0f}{a / b:8.2f}{target:8.2f}  {verdict}")


if __name__ == "__main__":
    asyncio.run(measure_agents(sys.argv[1]) if sys.argv[1:] else main())
