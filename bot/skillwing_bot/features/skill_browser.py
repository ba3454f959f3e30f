"""/skills: a paged browser, and what can be done with each skill."""

import asyncio
from collections.abc import Awaitable, Callable

from skillwing import Skill
from skillwing.text import one_line
from skillwing_bot.chat import paging
from skillwing_bot.chat.attachments import safe_name
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.grants import Grants
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Button, Outgoing, Role
from skillwing_bot.store import secrets

feature = Feature()
Change = Callable[[Request, Skill], Awaitable[str]]


@feature.command("skills", "Browse and search skills", role=Role.MEMBER)
async def browse(request: Request) -> None:
    await request.assistant.skill_store.reload()
    await request.assistant.skills_changed()
    await _show_page(request, f"0 {request.text}")


@feature.action("skills", role=Role.MEMBER)
async def turn_page(request: Request) -> None:
    await _show_page(request, request.text)


@feature.action("skill", role=Role.MEMBER)
async def details(request: Request) -> None:
    await _show_skill(request, await request.chat.skill(request.text))


def _button(name: str, role: Role, *, queued: bool = False) -> Callable[[Change], Change]:
    """A button under one skill. The function returns a line about what it did."""

    def add(change: Change) -> Change:
        @feature.action(f"skill.{name}", role=role, queued=queued)
        async def pressed(request: Request) -> None:
            done = await change(request, await request.chat.skill(request.text))
            await request.assistant.skills_changed()
            if skill := request.assistant.library.get(request.text, request.chat.knows):
                await _show_skill(request, skill, done)
            else:
                await request.show(done)

        return change

    return add


@_button("load", Role.MEMBER, queued=True)
async def load(request: Request, skill: Skill) -> str:
    request.chat.skills.loaded[skill.id] = skill
    await request.assistant.commit(request.chat.conversation.renew)
    return "Loaded."


@_button("unload", Role.MEMBER, queued=True)
async def unload(request: Request, skill: Skill) -> str:
    request.chat.skills.loaded.pop(skill.id, None)
    await request.assistant.commit(request.chat.conversation.renew)
    return "Unloaded."


@_button("disable", Role.OWNER)
async def disable(request: Request, skill: Skill) -> str:
    await request.assistant.skill_store.disable(skill)
    return "Disabled in every chat."


@_button("enable", Role.OWNER)
async def enable(request: Request, skill: Skill) -> str:
    await request.assistant.skill_store.enable(skill)
    return "Enabled."


@_button("share", Role.OWNER)
async def share(request: Request, skill: Skill) -> str:
    store = request.assistant.skill_store
    await store.share(store.find(skill))
    return "Shared with every chat."


@_button("rollback", Role.OWNER)
async def rollback(request: Request, skill: Skill) -> str:
    store = request.assistant.skill_store
    record = await store.rollback(store.find(skill))
    return f"Rolled back to {record.revision}."


@_button("revoke", Role.USER)
async def revoke(request: Request, skill: Skill) -> str:
    await Grants(request, skill).revoke()
    return "Its secrets and network access in this chat are gone."


@_button("export", Role.USER)
async def export(request: Request, skill: Skill) -> str:
    path = await request.assistant.skill_store.export(skill, await request.chat.spool_path())
    await request.chat.post(Outgoing(file=path.name, file_name=f"{safe_name(skill.name)}.zip"))
    return "Exported."


@_button("remove", Role.OWNER)
async def remove(request: Request, skill: Skill) -> str:
    if await request.ask(f"Remove {skill.id} and its secrets?", ["Remove it", "Keep it"]) != 0:
        return "Kept."
    store, grants = request.assistant.skill_store, Grants(request, skill)
    record = store.find(skill)
    await request.assistant.commit(secrets.remove, None, grants.key)
    await grants.revoke()
    await store.remove(record)
    return f"Removed {skill.id}."


async def _show_page(request: Request, argument: str) -> None:
    chat, library = request.chat, request.assistant.library
    query, loaded = argument.partition(" ")[2].strip(), set(request.chat.skills.loaded)

    def listed() -> list[Skill]:
        if query:
            return [match.skill for match in library.matches(query, (), 40, chat.knows)]
        return sorted(filter(chat.knows, library), key=lambda s: (s.id not in loaded, s.id.lower()))

    skills = await asyncio.to_thread(listed)
    page, turns = paging.page_of(skills, argument, "skills")
    lines = [f"Skills: {len(skills):,}. Tap one, or search: /skills travel"]
    if not skills:
        lines = ["No skill matches. Ask me to find one, or send a GitHub link or a SKILL.md."]
    lines += [f"• {s.id}{_marks(request, s)}: {one_line(s.description, 80)}" for s in page]
    if library.problems and request.role is Role.OWNER:
        lines.append(f"Could not load: {len(library.problems)}. /why says more.")
    buttons = [Button(label=s.id, action="skill", argument=s.id, closes=False) for s in page]
    await request.show("\n".join(lines), paging.rows(buttons, 2) + turns)


async def _show_skill(request: Request, skill: Skill, done: str = "") -> None:
    store, grants = request.assistant.skill_store, Grants(request, skill)
    record, off = store.record(skill), store.disabled(skill)
    loaded, held = skill.id in request.chat.skills.loaded, await grants.stored()
    facts = {
        "Source": record.source if record else skill.source,
        "Commit": record and record.commit and record.commit[:12],
        "Missing programs": ", ".join(await asyncio.to_thread(skill.missing_programs)),
        "Secrets given": ", ".join(held.secrets),
        "Settings": ", ".join(f"{name}={one_line(v, 100)}" for name, v in held.settings.items()),
        "Network": grants.network and "always allowed",
    }
    granted = held or any(key.endswith(grants.key) for key in request.chat.preferences)
    offered = {
        ("Load", "load"): not loaded and request.chat.skills.visible(skill),
        ("Unload", "unload"): loaded,
        ("Export", "export"): True,
        ("Enable", "enable"): off,
        ("Disable", "disable"): not off,
        ("Check for updates", "update"): record and record.current.origin.place,
        ("Roll back", "rollback"): record and record.previous,
        ("Share with all chats", "share"): record and record.scope,
        ("Revoke access", "revoke"): granted,
        ("Remove", "remove"): record,
    }
    actions = request.assistant.features.actions
    buttons = [
        Button(label=label, action=f"skill.{name}", argument=skill.id, closes=False)
        for (label, name), applies in offered.items()
        if applies and actions[f"skill.{name}"].role <= request.role
    ]
    buttons.append(Button(label="‹ All skills", action="skills", closes=False))
    lines = [done, f"{skill.id}{_marks(request, skill)}", one_line(skill.description, 600)]
    lines += [f"{label}: {value}" for label, value in facts.items() if value]
    await request.show("\n".join(filter(None, lines)), paging.rows(buttons, 2))


def _marks(request: Request, skill: Skill) -> str:
    if request.assistant.skill_store.disabled(skill):
        return " (disabled)"
    if not request.chat.skills.visible(skill):
        return " (another chat's)"
    return " (loaded)" if skill.id in request.chat.skills.loaded else ""
