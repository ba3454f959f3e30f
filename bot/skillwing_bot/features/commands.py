"""Running commands and skills' scripts in the chat's sandbox, for the model or with /run."""

import asyncio
import logging
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from skillwing import Agent, Capability, Refused, Skill, SkillwingError, ToolCall, errors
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
ALWAYS, OFFLINE = "Always for this skill", "Run offline"
_VIEWED_BYTES = 100 * 2**20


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
    await request.will(f"the command {command}")
    sandbox = chat.sandbox(chat.skills.readable())
    result = await sandbox.run(command, network=network, secrets=values, confined=confined)
    return await _shown(request, result)


@feature.tool(runs_commands=True)
async def run_skill_script(
    context: Context,
    skill: str,
    script: str,
    args: Sequence[str] = (),
    network: bool | None = None,
    packages: Sequence[str] = (),
) -> str:
    """Run a file that a skill ships, with its secrets. Name any Python `packages` that it lacks."""
    request, skills = context.state, context.state.chat.skills
    found = await asyncio.to_thread(skills.__getitem__, skill)
    if not (found.model_invocable or found.id in skills.loaded):
        raise Refused(f"Only the user can start {found.id}. Ask them to call it themselves.")
    if new := [name for name in packages if name not in Grants(request, found).packages]:
        if not all(re.fullmatch(r"[A-Za-z\d][\w.\[\],<>=!~-]{0,99}", name) for name in new):
            raise Refused("Give packages by name, with a version if need be: pypdf>=5.")
        question = f"Install these Python packages for {found.id}? They run with its secrets."
        if await request.ask(f"{question}\n\n{' '.join(new)}") != 0:
            raise Refused("The user did not allow those packages.")
        await Grants(request, found).add_packages(new)
    return await _run_script(request, found, script, args, network)


@feature.on_agent
def keep_secrets_out_of_view(chat: ChatSession, agent: Agent) -> None:
    """What `view_file` returns cannot be masked, so it must not open a file that holds a secret."""

    def holds(path: str, values: list[str]) -> bool:
        with chat.sandbox(chat.skills.readable()).open(path) as file:
            text = file.read(_VIEWED_BYTES).decode(errors="replace")
        return masked(text, values) != text

    @agent.before_tool
    async def check(call: ToolCall) -> None:
        if call.name == Capability.VIEW_FILE and (values := await _secret_values(chat)):
            path = str(call.arguments.get("AbsolutePath")).removeprefix("file://")
            if await asyncio.to_thread(holds, path, values):
                raise Refused("That file holds a secret. Read it with run_command, which masks it.")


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
    script.dependencies += grants.packages
    guessed = network is None and script.looks_online and request.role >= Role.USER
    network = grants.network or guessed if network is None else network
    shown = f"{skill.id}: {shlex.join([script.name, *args])}"
    confined = not await assistant.sandbox_fault()
    if (network and not grants.network) or not confined:
        offers = [ALWAYS, *[OFFLINE] * guessed] * confined
        choice = await _consent(request, shown, ["the network"] * network, confined, offers)
        network = network and choice != OFFLINE
        if choice == ALWAYS:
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
    values = await _secret_values(request.chat)
    return str(replace(result, output=await asyncio.to_thread(masked, result.output, values)))


async def _secret_values(chat: ChatSession) -> list[str]:
    return [s.value or "" for s in await chat.assistant.commit(secret_store.of_chat, chat.id)]
