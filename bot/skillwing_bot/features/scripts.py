"""Running a skill's scripts in the chat's sandbox, for the model or with /run."""

import asyncio
import re
import shlex
from collections.abc import Sequence

from skillwing import Refused, Skill, SkillwingError, errors
from skillwing.sandbox import folders
from skillwing.sandbox.scripts import Script, scripts_in
from skillwing.skills import split_arguments
from skillwing_bot.chat.commands import turn_to_run
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.folders import PACKAGES
from skillwing_bot.chat.grants import Grants
from skillwing_bot.chat.request import Context, Request
from skillwing_bot.chat.session import ChatSession
from skillwing_bot.chat.spaces import own_packages
from skillwing_bot.features.commands import consent
from skillwing_bot.features.masking import masked_result
from skillwing_bot.messages import Button, Outgoing, Role

feature = Feature()
ALWAYS, OFFLINE = "Always for this skill", "Run offline"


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


@feature.on_forget
async def remove_packages(chat: ChatSession) -> None:
    packages = own_packages(chat.assistant.settings.data_dir, chat.record)
    await asyncio.to_thread(lambda: folders.remove(packages.resolve()))


async def _run_script(
    request: Request, skill: Skill, name: str, args: Sequence[str], network: bool | None
) -> str:
    assistant, grants = request.assistant, Grants(request, skill)
    script = await asyncio.to_thread(Script, skill.folder, name)
    given = await grants.variables(skill.requires.env, optional=script.variables)
    version = await grants.version()
    script.dependencies += grants.packages
    guessed = network is None and script.looks_online and request.role >= Role.USER
    network = grants.network or guessed if network is None else network
    shown = f"{skill.id}: {shlex.join([script.name, *args])}"
    confined = not await assistant.sandbox_fault()
    if (network and not grants.network) or not confined:
        offers = [ALWAYS, *[OFFLINE] * guessed] * confined
        choice = await consent(request, shown, ["the network"] * network, confined, offers)
        network = network and choice != OFFLINE
        if choice == ALWAYS:
            await grants.allow_network()
    packages = assistant.settings.data_dir / PACKAGES
    if grants.packages:
        packages = own_packages(assistant.settings.data_dir, request.chat.record)
    async with turn_to_run(request) as sandbox:
        if await grants.version() != version:
            raise Refused(
                f"{skill.id} was updated while this waited, so nothing ran. Run it again."
            )
        await request.will(shown)
        result = await script.run(
            sandbox,
            args,
            packages=packages,
            network=network,
            secrets=given.secrets,
            env=given.settings,
            confined=confined,
        )
    return await masked_result(request, result)
