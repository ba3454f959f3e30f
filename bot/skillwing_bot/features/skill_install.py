"""Learning a skill in the chat: from a repository, a directory, a file or the conversation."""

import asyncio
import re
from collections.abc import Sequence

import regex

from skillwing import Agent, Refused, Skill
from skillwing.skills import SkillError
from skillwing.skills.install import MAX_BYTES, Offer, Offers, is_local
from skillwing.text import one_line, revealed
from skillwing_bot.chat import paging
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.grants import Grants
from skillwing_bot.chat.request import Context, Request
from skillwing_bot.chat.session import ChatSession
from skillwing_bot.messages import Button, Outgoing, Role

feature = Feature()
_ARCHIVES = (".zip", ".skill")
# A zip's names are not packed. Unlike `re`, `regex` lets the event loop run while it searches.
_NAMES_A_SKILL = regex.compile(rb"(?i)(?<![a-z_-])skill\.md")


@feature.tool()
async def install_skill(context: Context, source: str) -> str:
    """Offer a skill for the owner's approval, then load it. `source` is owner/repo[@skill], a
    git address, a directory result or a file in the workspace."""
    request = context.state
    request.require(Role.USER)
    offered = await _fetch(request, source.strip())
    skill = await _install(request, await _choose(request, offered))
    return f"Installed. Go on with the user's request.\n\n{await _start(request, skill)}"


@feature.tool()
async def create_skill(context: Context, name: str, description: str, instructions: str) -> str:
    """Save a procedure as a skill, or rewrite one. The description says when to use it."""
    request = context.state
    request.require(Role.USER)
    draft = await request.assistant.skill_store.sources.draft(name, description, instructions)
    return f"Saved as {(await _install(request, draft, str(request.chat.id))).id}, for this chat."


@feature.on_agent
def search_the_directories(chat: ChatSession, agent: Agent) -> None:
    async def elsewhere(keywords: list[str]) -> str:
        listings = await chat.assistant.skill_store.sources.directories.search(" ".join(keywords))
        chat.addresses.saw(
            " ".join(listing.source.rpartition("@")[0] or listing.source for listing in listings)
        )
        lines = [f"- {each.source}: {each.summary or each.name}" for each in listings[:8]]
        title = (
            "Not installed; offer one with install_skill:" if lines else "No public skill matches."
        )
        return "\n".join([title, *lines, *listings.outages])

    if chat.assistant.settings.skill_directories:
        chat.skills.elsewhere = elsewhere


@feature.claim
async def sent_as_a_file(request: Request) -> bool:
    """A SKILL.md, or a zip that holds one, needs no model to be offered."""
    file = request.incoming.attachment
    if not file or len(request.rows) > 1 or request.role < Role.USER or request.incoming.quote:
        return False
    is_archive = file.name.lower().endswith(_ARCHIVES)
    if not (is_archive or re.fullmatch(r"(?i)skill( ?\(?\d+\)?)?\.md", file.name)):
        return False
    data = await request.assistant.channel.download(file)
    if is_archive and not await asyncio.to_thread(_NAMES_A_SKILL.search, data, concurrent=True):
        return False
    try:
        offered = await request.assistant.skill_store.sources.from_bytes(data)
        skill = await _install(request, await _choose(request, offered))
    except (SkillError, Refused) as error:
        if not request.text:
            raise
        await request.say(f"{error} I will treat it as an ordinary file.")
        return False
    if request.text:
        request.starts = skill, ""
        await request.chat.note(
            f"The skill in the next message's file is now installed: {skill.id}"
        )
    else:
        await request.say(f"Installed {skill.id}. Ask for what it does, or see /skills.")
    return not request.text


@feature.action("skill.update", role=Role.OWNER)
async def update(request: Request) -> None:
    skill, store = await request.chat.skill(request.text), request.assistant.skill_store
    await store.reload()
    if not (offer := await store.update_for(store.find(skill))):
        await request.say(f"{skill.id} is up to date.")
        return
    skill = await _install(request, offer)
    undo = Button(label="Roll back", action="skill.rollback", argument=skill.id)
    await request.say(f"Updated {skill.id}.", [[undo]])


@feature.action("skill.read", role=Role.OWNER)
async def read(request: Request) -> None:
    store = request.assistant.skill_store
    offer = await store.reviewed(request.text)
    text = (await store.review(offer)).text
    if len(text) <= 8000:
        await request.say(text)
        return
    file = await request.chat.spool(lambda path: path.write_text(text, "utf-8"))
    await request.chat.post(Outgoing(file=file, file_name=f"{offer.name}.txt"))


async def _fetch(request: Request, source: str) -> Offers:
    chat, sources = request.chat, request.assistant.skill_store.sources

    def in_workspace() -> bytes | None:
        sandbox = chat.sandbox()
        if len(source) > 1000 or not sandbox.can_write(path := sandbox.workspace / source):
            return None
        if not path.exists():
            return None
        with sandbox.open(path) as file:
            return file.read(MAX_BYTES + 1)

    if (data := await asyncio.to_thread(in_workspace)) is not None:
        return await sources.from_bytes(data)
    await _require_consent(request, source)
    return await sources.fetch(source)


async def _require_consent(request: Request, source: str) -> None:
    """Ask about a source that the model made up. Only the owner vouches for local files."""
    chat, local = request.chat, await asyncio.to_thread(is_local, source)
    # What follows a last @ picks a skill, and is sent nowhere.
    forms = {source, re.sub(r"(?<!/)(/[^/@]+)@[^/@:#]+$", r"\1", source)}
    if local:
        owner = request.assistant.access.owner
        senders = [sender.id for form in forms for sender in await chat.addresses.senders(form)]
        trusted = bool(senders) and (chat.is_owners or owner in senders)
    else:
        trusted = await chat.addresses.may_visit(request, *forms)
    if not trusted:
        question = f"Look for skills here? The address did not come from you.\n\n{revealed(source)}"
        if await request.ask(question, role=Role.OWNER if local else Role.USER) != 0:
            raise Refused("The user did not allow that source to be contacted.")


async def _choose(request: Request, offered: Sequence[Offer]) -> Offer:
    start = 0
    while len(offered) > 1:
        page = offered[start : start + paging.SIZE]
        lines = [f"• {one_line(each.name, 64)}: {one_line(each.description, 90)}" for each in page]
        more = ["More…"] * (len(offered) > len(page))
        choices = [*(each.name for each in page), *more, "Cancel"]
        title = f"That has {len(offered)} skills. Which one?"
        picked = await request.ask("\n".join([title, *lines]), choices)
        if picked is None or picked == len(choices) - 1:
            names = ", ".join(each.name for each in offered[:100])
            raise Refused(f"No skill was chosen. That source has: {names}.")
        if picked < len(page):
            return page[picked]
        start = start + paging.SIZE if start + paging.SIZE < len(offered) else 0
    return offered[0]


async def _install(request: Request, offer: Offer, scope: str | None = None) -> Skill:
    """Show the card, and install exactly what it describes if the owner approves."""
    assistant, store = request.assistant, request.assistant.skill_store
    review = await store.review(offer, scope=scope)
    choices = ["Update" if review.replaces else "Install", "Cancel"]
    read = Button(label="Read it", action="skill.read", argument=offer.token, closes=False)
    if review.replaces and review.changes_nothing:
        record = review.replaces
    elif await request.ask(str(review), choices, role=Role.OWNER, extra=[read]) == 0:
        await request.will(f"installing the skill {offer.name}")
        record = await store.install(offer, scope=scope)
    else:
        raise Refused(f"{offer.name} was not approved, so nothing changed.")
    await assistant.skills_changed()
    installed = await asyncio.to_thread(
        lambda: [s for s in assistant.library if store.record(s) == record]
    )
    if not installed:
        raise SkillError(f"{offer.name} was installed but does not load. /why says more.")
    if review.replaces and not review.changes_nothing and request.role is Role.OWNER:
        await Grants(request, installed[0]).accept_scripts()
    return installed[0]


async def _start(request: Request, skill: Skill) -> str:
    if not request.chat.skills.visible(skill):
        return f"{skill.id} is disabled. The owner can enable it in /skills."
    if not skill.model_invocable:
        return f"Only the user can start {skill.id}, as a command."
    request.skill = skill
    return await request.chat.skills.load(skill)
