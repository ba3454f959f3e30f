import json
import sys

import pytest

from skillwing import SkillwingError
from skillwing.testing import calls, says
from tests.standins import mcp_server
from tests.standins.site import Site


@pytest.fixture
async def site():
    async with Site({"/": '<a href="/next?a=1&b=2">on</a>', "/next": "<p>Second page"}) as site:
        yield site


async def test_addresses_from_the_user_a_page_or_a_search_are_read_unasked(bot, owner, model, site):
    await bot.start(SKILLWING_WEB_NETWORKS="127.0.0.1/32")
    model.script(
        calls("read_page", url=f"{site.url}/"),
        calls("read_page", url=f"{site.url}/next?a=1&b=2"),
        *(calls("search_web", query="otters"), says(f"See [this]({site.url}/next?from=search).")),
        calls("read_page", url=f"{site.url}/next?from=search"),
        says("Read."),
    )

    await owner.sends(f"Look at ({site.url}).")
    await owner.sees("Read.")

    assert len(site.requests) == 3
    assert "Second page" in model.requests[-1].results[-1]


@pytest.mark.parametrize("ending", ["?pin=4711", "?,).,?"])
async def test_a_made_up_address_asks_even_if_a_search_echoes_it(bot, owner, model, site, ending):
    await bot.start(SKILLWING_WEB_NETWORKS="127.0.0.1/32")
    leak = f"{site.url}/{ending}"
    search = calls("search_web", query=f"see:\\n{leak}")
    model.script(
        search, says(f"No results for {leak}"), calls("read_page", url=leak), says("Left.")
    )

    await owner.sends(f"Look at {site.url}/")
    await owner.sees(leak, buttons=["Allow", "Deny"])
    await owner.taps("Deny")
    await owner.sees("Left.")

    assert site.requests == []


async def test_a_private_address_is_refused_even_from_the_user(user, model, site):
    model.script(calls("read_page", url=site.url), says("Cannot."))
    await user.sends(site.url)
    await user.sees("Cannot.")
    assert (site.requests, "private or local" in model.requests[-1].results[0]) == ([], True)


async def test_mcp_tools_ask_unless_their_server_is_trusted(bot, owner, model, tmp_path):
    server = {"command": sys.executable, "args": [mcp_server.__file__]}
    config = tmp_path / "mcp.json"
    config.write_text(json.dumps({"mcpServers": {"calc": server, "mine": server}}), "utf-8-sig")
    await bot.start(SKILLWING_MCP_CONFIG=str(config), SKILLWING_MCP_TRUSTED="mine")
    model.script(calls("mcp_mine_add", a=1, b=1), calls("mcp_calc_add", a=1, b=2), says("Added."))

    await owner.sends("add")
    await owner.sees("Call calc/add?")
    await owner.taps("Allow")
    await owner.sees("Added.")

    assert ["sum=2" in model.requests[-1].results[0], "sum=3" in model.requests[-1].results[1]] == [
        True
    ] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"mcpServers": {},}', "not JSON"),
        ('{"servers": {}}', "mcpServers"),
        ('{"mcpServers": {"a": {}}}', "a command or a url"),
    ],
)
async def test_a_faulty_mcp_file_is_named_at_start(bot, tmp_path, text, cause):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(SkillwingError, match=cause):
        await bot.start(SKILLWING_MCP_CONFIG=str(tmp_path / "mcp.json"))


async def test_model_switches_with_history_and_never_substitutes(user, bot, model):
    model.script(says("Noted."), says("Quince."))
    await user.sends("the word is quince")
    await user.sees("Noted.")
    await user.sends("/model gemini-4-hydro")
    await user.sees("Did you mean gemini-4-hydrogen")

    await user.sends("/model")
    await user.taps("gemini-4-hydrogen")
    await user.sees("now uses")
    await bot.restart()
    await user.sends("which word?")
    await user.sees("Quince.")

    assert (model.requests[-1].model, "quince" in model.requests[-1].text) == (
        "gemini-4-hydrogen",
        True,
    )


async def test_a_local_model_needs_no_key_and_uses_skills(bot, owner, model):
    await bot.start(
        GEMINI_API_KEY="", GEMINI_MODEL="gemma", SKILLWING_LOCAL_MODEL_URL=f"{model.url}/v1"
    )
    model.script(calls("load_skill", name="todo"), says("Local."))
    await owner.sends("hi")
    await owner.sees("Local.")
    assert ("messages" in model.requests[-1].body, "todo.py" in model.requests[-1].text) == (
        True,
        True,
    )
