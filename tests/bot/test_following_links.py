from string import ascii_lowercase

import pytest

from skillwing.testing import calls, says
from skillwing_bot.chat import addresses
from skillwing_bot.chat.addresses import UNASKED
from tests.standins.bot import GROUP
from tests.standins.site import Site
from tests.standins.user import User


@pytest.fixture
async def site(bot):
    """Its front page has a link for each letter."""
    pages = {f"/{letter}": f"<p>{letter}" for letter in ascii_lowercase}
    pages["/"] = " ".join(f'<a href="{path}">link</a>' for path in pages)
    pages["/long"] = "<p>word " * 30_000
    await bot.start(SKILLWING_WEB_NETWORKS="127.0.0.1/32")
    async with Site(pages) as site:
        yield site


def reads(site, paths):
    return [calls("read_page", url=f"{site.url}/{path}") for path in paths]


async def test_it_asks_after_a_few_links_and_one_allow_buys_a_stretch(
    site, owner, model, monkeypatch
):
    monkeypatch.setattr(addresses, "AFTER_ALLOW", 3)
    letters = ascii_lowercase[: UNASKED + 5]
    model.script(*reads(site, ["", *letters]), says("Stopped."))

    await owner.sends(f"Look at {site.url}/")
    await owner.sees("Keep reading?", buttons=["Allow", "Deny"])
    assert len(site.requests) == 1 + UNASKED
    await owner.taps("Allow")
    await owner.sees(f"opened {UNASKED + 3} links", buttons=["Allow", "Deny"])
    await owner.taps("Deny")
    await owner.sees("Stopped.")

    assert len(site.requests) == 1 + UNASKED + 3


async def test_each_message_may_follow_a_few_links_again(site, owner, model):
    few = reads(site, ascii_lowercase[:UNASKED])
    model.script(*reads(site, [""]), *few, says("First."), *few, says("Second."))

    await owner.sends(f"Look at {site.url}/")
    await owner.sees("First.")
    await owner.sends("again")
    await owner.sees("Second.")

    assert len(site.requests) == 1 + 2 * UNASKED


async def test_the_parts_of_a_page_take_one_visit(site, owner, model):
    parts = [calls("read_page", url=f"{site.url}/long", part=part) for part in range(1, 13)]
    model.script(*parts, says("Read."))

    await owner.sends(f"Read {site.url}/long")
    await owner.sees("Read.")

    assert "[Part 12 of" in model.requests[-1].results[-1]
    assert len(site.requests) == 1


async def test_addresses_that_the_sender_typed_are_not_counted(site, owner, model):
    letters = ascii_lowercase[: UNASKED + 2]
    model.script(*reads(site, letters), says("Read."))

    await owner.sends(" ".join(f"{site.url}/{letter}" for letter in letters))
    await owner.sees("Read.")

    assert len(site.requests) == len(letters)


async def test_those_in_a_forward_are(site, owner, model):
    model.script(*reads(site, ascii_lowercase[: UNASKED + 1]), says("Stopped."))

    await owner.forwards(" ".join(f"{site.url}/{letter}" for letter in ascii_lowercase))
    await owner.sees("Keep reading?")
    await owner.taps("Deny")
    await owner.sees("Stopped.")

    assert len(site.requests) == UNASKED


async def test_repeats_and_other_spellings_of_one_address_count(site, owner, model):
    spellings = ["a", "a/", "a.git", "a.", "a#secret", "a \t\u2003", "a", "a/", "a", "a"]
    model.script(*reads(site, spellings), says("Stopped."))

    await owner.sends(f"Look at {site.url}/a.")
    await owner.sees("Keep reading?")
    await owner.taps("Deny")
    await owner.sees("Stopped.")

    assert len(site.requests) == 1 + UNASKED
    assert {request.raw_path for request in site.requests} == {"/a", "/a/", "/a.git", "/a."}


async def test_subagents_and_skill_sources_share_the_count(site, owner, model):
    model.script(
        *reads(site, ["", "a"]),
        calls("invoke_subagent", task="Read on."),
        *reads(site, "b" * (UNASKED - 2)),
        says("The subagent is done."),
        calls("install_skill", source=f"{site.url}/c"),
        calls("install_skill", source=f"{site.url}/d"),
        says("Stopped."),
    )

    await owner.sends(f"Look at {site.url}/")
    question = await owner.sees("Look for skills here?")
    await owner.taps("Deny")
    await owner.sees("Stopped.")

    assert question.text.endswith("/d")


async def test_a_member_is_refused_with_the_reason(site, telegram, model):
    member = User(telegram, 7, GROUP)
    model.script(*reads(site, ["", *ascii_lowercase[: UNASKED + 1], "made-up"]), says("So far."))

    await member.sends(f"@wing_bot look at {site.url}/")
    await member.sees("So far.")

    too_many, made_up = model.requests[-1].results[-2:]
    assert "cannot approve more" in too_many
    assert "send the address in a message" in made_up
    assert len(site.requests) == 1 + UNASKED


async def test_the_card_shows_a_mark_that_telegram_would_delete(site, owner, model):
    model.script(
        calls("run_command", command="echo \u030a#; touch ran", network=True), says("Stopped.")
    )

    await owner.sends("run it")

    await owner.sees(r"echo \u030a#; touch ran", buttons=["Allow", "Deny"])
    await owner.taps("Deny")
    await owner.sees("Stopped.")
