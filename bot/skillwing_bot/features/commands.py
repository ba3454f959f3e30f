"""Running commands and skills' scripts in the chat's sandbox, for the model or with /run."""

import asyncio
import logging
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from skillwing import Refused, Skill, SkillwingError, errors
from skillwing.sandbox import Result, masked
from skillwing.sandbox.scripts import Script, scripts_in
from skillwing.skills import split_arguments
from skillwing.skills.install import revealed
from skillwing_bot.chat.assistant import Assistant
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.grants import Grants
from skillwing_bot.chat.request import Context, Request
from skillwing_bot.chat.session import ChatSession
from skillwing_bot.messages import Button, Outgoing, Role
from skillwing_bot.store import secrets as secret_store

log = logging.getLogger(__name__)
feature = Feature()
ALWAYS = "Always for this skill"


@feature.tool(runs_commands=True)
async def run_command(
    context: Context, command: str, network: bool = False, secrets: Sequence[str] = ()
) -> str:
    """Run bash in the workspace, sandboxed. The user must approve `network` and `secrets`, which
    names a loaded skill's variables."""
    request, chat = context.state, context.state.chat
    owners = {name: await _skill_using(chat, name) for name in secrets}
    uses = ["the network"] * network + [f"{name} of {skill.id}" for name, skill in owners.items()]
    confined = not await request.assistant.sandbox_fault()
    if uses or not confined:
        await _consent(request, command, uses, confined)
    values: dict[str, str] = {}
    for name, skill in owners.items():
        values |= await Grants(request, skill).secrets([name])
    await request.will(f"run_command: {command}")
    sandbox = chat.sandbox(chat.skills.readable())
    result = await sandbox.run(command, network=network, secrets=values, confined=confined)
    return await _shown(request, result)


@feature.tool(runs_commands=True)
async def run_skill_script(
    context: Context, skill: str, script: str, args: Sequence[str] = (), network: bool | None = None
) -> str:
    """Run a file that a skill ships, in the workspace, with its packages and secrets."""
    request, skills = context.state, context.state.chat.skills
    found = await asyncio.to_thread(skills.__getitem__, skill)
    if not (found.model_invocable or found.id in skills.loaded):
        raise Refused(f"Only the user can start {found.id}. Ask them to call it themselves.")
    return await _run_script(request, found, script, args, network)


@feature.command("run", "Run a skill's script, with no model", role=Role.MEMBER, queued=True)
@feature.action("run", role=Role.MEMBER, queued=True)
async def run(request: Request) -> None:
    """`/run skill [script] [arguments]`. The script can be left out if there is only one."""
    if not (words := split_arguments(request.text)):
        raise SkillwingError("Name a skill: /run todo list. /skills shows them all.")
    skill = await asyncio.to_thread(request.chat.skills.__getitem__, words.pop(0))
    scripts = await asyncio.to_thread(scripts_in, skill)
    named = [name for name in scripts if words and words[0] in (name, name.rpartition("/")[2])]
    if not scripts:
        raise SkillwingError(f"{skill.id} has no script. Ask for what you need, and I will use it.")
    if len(named or scripts) > 1:
        raise SkillwingError(
            f"Name a script: /run {skill.id} SCRIPT. It has {', '.join(scripts[:20])}."
        )
    request.busy(f"🔧 {skill.id}")
    output = await _run_script(request, skill, (named or scripts)[0], words[len(named) :], None)
    await request.chat.note(f"The user ran /run {request.text}, which printed:\n{output[:2000]}")
    await request.settle(Outgoing(text=output))


@feature.remedies
async def run_it_directly(request: Request, error: SkillwingError) -> list[Button]:
    if not (request.skill and isinstance(error, errors.Stalled | errors.EmptyAnswer)):
        return []
    return [
        Button(label=f"Run {name}", action="run", argument=f'"{request.skill.id}" "{name}"')
        for name in (await asyncio.to_thread(scripts_in, request.skill))[:3]
    ]


@feature.service
async def prove_the_sandbox(assistant: Assistant) -> None:
    await asyncio.sleep(2)  # Messages that waited through a restart come first.
    if fault := await assistant.sandbox_fault():
        log.warning("Every command will need the owner's approval. %s", fault)


@feature.status
async def sandbox_status(chat: ChatSession) -> str:
    fault = await chat.assistant.sandbox_fault()
    return f"Sandbox: off, so every command needs approval. {fault}" if fault else "Sandbox: on"


async def _run_script(
    request: Request, skill: Skill, name: str, args: Sequence[str], network: bool | None
) -> str:
    assistant, grants = request.assistant, Grants(request, skill)
    script = await asyncio.to_thread(Script, skill.folder, name)
    secrets = await grants.secrets(skill.requires.env, optional=script.secrets)
    if network is None:
        network = grants.network or (script.looks_online and request.role >= Role.USER)
    shown = f"{skill.id}: {shlex.join([script.name, *args])}"
    confined, asks = not await assistant.sandbox_fault(), network and not grants.network
    if asks or not confined:
        offers = [ALWAYS] * confined
        if await _consent(request, shown, ["the network"] * network, confined, offers) == ALWAYS:
            await grants.allow_network()
    await request.will(shown)
    result = await script.run(
        request.chat.sandbox(),
        args,
        packages=assistant.settings.data_dir / "cache" / "packages",
        network=network,
        secrets=secrets,
        confined=confined,
    )
    return await _shown(request, result)


async def _consent(
    request: Request, what: str, uses: list[str], confined: bool, offers: Sequence[str] = ()
) -> str:
    """Only the owner can let a command out of the sandbox, since it then sees every chat."""
    how = f"with {' and '.join(uses)}" if confined else "with no sandbox, and so with full access"
    choices = ["Allow", *offers, "Deny"]
    role = Role.USER if confined else Role.OWNER
    picked = await request.ask(f"Run this {how}?\n\n{revealed(what)}", choices, role=role)
    if picked is None or choices[picked] == "Deny":
        raise Refused("That was not allowed, so it did not run.")
    return choices[picked]


async def _skill_using(chat: ChatSession, name: str) -> Skill:
    if re.fullmatch(r"[A-Z][A-Z\d_]+", name):
        for skill in reversed(chat.skills.loaded.values()):
            if name in skill.requires.env or name in await skill.instructions():
                return skill
    raise Refused(f"No loaded skill uses a variable {name}. Load the skill that does.")


async def _shown(request: Request, result: Result) -> str:
    """A script can leave its secret in a file, so every command's output is masked for all."""
    stored = await request.assistant.commit(secret_store.of_chat, request.chat.id)
    values = [secret.value or "" for secret in stored]
    return str(replace(result, output=await asyncio.to_thread(masked, result.output, values)))
