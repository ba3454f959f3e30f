import ast
import asyncio
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from aiohttp import web

from skillwing.testing import LoopbackServer, calls, says, thinks
from tests.sdk.support import ROOT, output_of
from tests.standins import mcp_server
from tests.standins.git import Repository, skill_text

EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(monkeypatch, capsys):
    async def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        await asyncio.to_thread(runpy.run_path, str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


class Services(LoopbackServer):
    """Open-Meteo's forecast and GitHub's pull requests."""

    async def handle(self, request):
        if request.path == "/v1/forecast" and request.query["latitude"] == "41.9":
            values = {"temperature_2m": 14.5, "rain": 2.25}
            asked = request.query["current"].split(",")
            return web.json_response({"current": {name: values[name] for name in asked}})
        pull = re.fullmatch(r"/repos/owner/repo/pulls/(\d+)", request.path)
        if not pull or request.headers.get("Authorization") != "Bearer github-token":
            return web.Response(status=404)
        if request.headers["Accept"] == "application/vnd.github.diff":
            return web.Response(text=f"+change {pull[1]}")
        return web.json_response({"title": "Fix", "body": None, "additions": 1, "deletions": 0})


async def test_hello(model):
    model.script(says("Hello, ciao, hola."))
    assert await output_of(EXAMPLES / "hello.py") == "Hello, ciao, hola.\n"


async def test_weather(model, example, monkeypatch):
    model.script(
        calls("get_weather", latitude=41.9, longitude=12.5),
        calls("finish", result={"celsius": 14.5, "umbrella": True}),
    )
    async with Services() as services:
        monkeypatch.setenv("OPEN_METEO_URL", services.url)
        assert await example("weather.py") == "14.5 °C. Take an umbrella.\n"
    assert "2.25" in model.requests[-1].results[0]


async def test_streaming(model, example):
    model.script(thinks("Scattering.") + says("Short waves ", "scatter."))
    printed = await example("streaming.py")
    assert re.fullmatch(r"💭 Scattering.\nShort waves scatter.\n\(\d+ tokens\)\n", printed)


async def test_policies(model, example, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda question: "y")
    model.script(*(calls("refund", order=1, euros=n) for n in (5, 80, 900)), says("Two done."))
    assert re.findall(r"€(\d+)", await example("policies.py")) == ["5", "80"]
    assert "manager" in model.requests[-1].results[-1]


async def test_skill_sources(model, example, tmp_path):
    repository = Repository(tmp_path / "repository", {"todo/SKILL.md": skill_text("todo")})
    model.script(calls("load_skill", name="haiku"), says("Leaves fall."))
    skills, *rest = (await example("skill_sources.py", repository.url)).splitlines()
    assert {"haiku", "review-pull-request", "todo"} <= set(re.split("[:,] ", skills))
    assert rest == ["Leaves fall.", "Loaded: haiku"]


async def test_multi_turn(model, example):
    for item in ("basil", "pine nuts"):
        model.script(calls("add_to_cart", item=item), says("Added."))
    model.script(says("Pesto."))
    assert (await example("multi_turn.py")).endswith("Pesto.\nCart: basil, pine nuts\n")
    assert "making pesto" in model.requests[-1].text


async def test_capabilities(model, example):
    model.script(calls("run_command", command="sort fruit.txt > sorted.txt"), says("Sorted."))
    assert "sorted.txt ['apple', 'fig', 'pear']" in await example("capabilities.py")


async def test_hooks(model, example):
    model.script(calls("find_customer", name="Ada"), says("Gold."))
    assert await example("hooks.py") == "find_customer → Ada, gold tier, card [hidden]\nGold.\n"
    assert "4242" not in model.requests[-1].text


async def test_compare_pull_requests(model, example, monkeypatch):
    def review(number):
        return calls("invoke_subagent", name="reviewer", task=f"Review #{number}")

    def reply(request):
        if asked := re.search(r"Review #(\d)", request.prompt):
            reads = calls("pull_request", number=asked[1]) + calls("diff", number=asked[1])
            return says(request.results[-1]) if request.results else reads
        if len(request.results) == 1:
            return review(1) + review(2)
        return calls("finish", result={"merge_first": 2, "reasons": ["It is a fix."]})

    model.script(calls("load_skill", name="review-pull-request"))
    model.reply = reply
    async with Services() as services:
        monkeypatch.setenv("GITHUB_API_URL", services.url)
        monkeypatch.setenv("GITHUB_TOKEN", "github-token")
        printed = await example("compare_pull_requests.py", "owner/repo", "1", "2")

    assert printed.endswith("Merge #2 first:\n- It is a fix.\n")
    assert len(re.findall(r"(?m)^audit: .* ok$", printed)) == 7
    _, first, second = model.requests[-1].results
    assert ("+change 1" in first, "+change 2" in second) == (True, True)
    assert not any("github-token" in request.text for request in model.requests)


async def test_every_snippet_of_the_manual_runs(model, monkeypatch, tmp_path, capsys):
    def reply(request):
        if "add_to_cart" in request.tools and not request.results:
            return calls("add_to_cart", item="caviar" if "caviar" in request.prompt else "basil")
        return calls("finish", result={"items": ["x"]}) if "finish" in request.tools else says("OK")

    model.reply, asked = reply, []
    monkeypatch.setattr("builtins.input", asked.append)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLES / "skills", "skills")
    shutil.copy(mcp_server.__file__, "notes_server.py")
    names = {"__name__": __name__}

    for snippet in re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/sdk.md").read_text()):
        code = compile(snippet, "sdk.md", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if coroutine := await asyncio.to_thread(eval, code, names):
            await coroutine

    printed = capsys.readouterr().out
    assert ("['x']" in printed, "add_to_cart ok" in printed, len(asked)) == (True, True, 1)
    assert any("mcp_notes_add" in request.tools for request in model.requests)
