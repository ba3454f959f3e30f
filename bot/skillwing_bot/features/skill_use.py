"""Skills as commands, and /why a skill was or was not used."""

import asyncio
from collections.abc import Iterator
from difflib import get_close_matches

from skillwing import Event, Skill, SkillwingError, ToolEnded
from skillwing.skills import is_plain_setting
from skillwing.text import one_line
from skillwing_bot.chat.assistant import Assistant
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.grants import Grants
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Role

feature = Feature()


@feature.claim
async def skill_as_command(request: Request) -> bool:
    if name := request.incoming.command:
        await request.assistant.library.refresh_soon()
        skill = request.chat.skills.get(name)
        if not (skill and skill.user_invocable):
            near = get_close_matches(name, request.assistant.features.commands, n=1, cutoff=0.75)
            advice = f"Did you mean /{near[0]}?" if near else f"See /help, or /skills {name}."
            raise SkillwingError(f"There is no command /{name}. {advice}")
        request.skill, request.starts = skill, (skill, request.text)
    return False


@feature.menu
def skills_in_the_menu(assistant: Assistant) -> Iterator[tuple[str, str]]:
    for skill in assistant.library:
        if (
            skill.user_invocable
            and skill.id == skill.name
            and assistant.skill_store.visible(skill, None)
        ):
            yield skill.id.lower().replace("-", "_"), one_line(skill.description, 48)


@feature.on_event
async def note_the_loaded_skill(request: Request, event: Event) -> None:
    match event:
        case ToolEnded(call, _, "ok") if call.name == "load_skill":
            request.skill = request.chat.skills.get(call.arguments["name"])


@feature.command("why", "Which skills were considered", role=Role.MEMBER)
async def why(request: Request) -> None:
    """`/why`, or `/why name` for one skill."""
    chat, library = request.chat, request.assistant.library
    reasons = {each.skill: each.reason for each in chat.skills.considered if chat.knows(each.skill)}
    broken = [p for p in library.problems if request.text.lower() in p.file.lower()]
    if request.text and (not broken or library.get(request.text, chat.knows)):
        skill = await chat.skill(request.text)
        reasons = {skill: reasons.get(skill, "did not match the message")}
    elif request.text:
        reasons = {}
    lines = [
        f"• {skill.id}: {await _verdict(request, skill, reason)}"
        for skill, reason in reasons.items()
    ]
    lines.insert(0, "For the last message:" if lines else "No skill matched the last message.")
    if broken and request.role is Role.OWNER:  # They name the server's paths.
        lines += ["Broken files:", *(f"• {one_line(str(problem), 300)}" for problem in broken[:8])]
    await request.say("\n".join(lines))


async def _verdict(request: Request, skill: Skill, reason: str) -> str:
    if request.assistant.skill_store.disabled(skill):
        return "disabled"
    notes = ["loaded" if skill.id in request.chat.skills.loaded else f"not loaded ({reason})"]
    if programs := await asyncio.to_thread(skill.missing_programs):
        notes.append(f"missing program: {', '.join(programs)}")
    for name in sorted({*skill.requires.env} - {*await Grants(request, skill).stored()}):
        notes.append(f"missing {'setting' if is_plain_setting(name) else 'secret'}: {name}")
    return "; ".join(notes)
