"""Running the model's commands in the chat's sandbox, and asking before they get more."""

import asyncio
import logging
import re
from collections.abc import Sequence

from skillwing import Refused, Skill
from skillwing.text import revealed
from skillwing_bot.chat.assistant import Assistant
from skillwing_bot.chat.commands import turn_to_run
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.grants import Grants, Variables
from skillwing_bot.chat.request import Context, Request
from skillwing_bot.chat.session import ChatSession
from skillwing_bot.features.masking import masked_result
from skillwing_bot.messages import Role

log = logging.getLogger(__name__)
feature = Feature()
IN_GROUPS = (
    "Everyone here can write the workspace, so Python imports nothing from it unless you set "
    "PYTHONPATH. A command or script with the network or a secret starts in a new folder, with "
    "only the workspace files that it names in full (no globs); its changes reach the workspace. "
    "It finds other files under $WORKSPACE; do not cd there."
)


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
        await consent(request, command, uses, confined)
    given = Variables()
    for name, skill in owners.items():
        given |= await Grants(request, skill).variables([name])
    async with turn_to_run(request, chat.skills.readable()) as sandbox:
        await request.will(f"the command {command}")
        result = await sandbox.run(
            command, network=network, secrets=given.secrets, env=given.settings, confined=confined
        )
    return await masked_result(request, result)


@feature.instructions
def explain_the_shared_workspace(chat: ChatSession) -> str:
    return "" if chat.address.private else IN_GROUPS


@feature.service
async def prove_the_sandbox(assistant: Assistant) -> None:
    await asyncio.sleep(2)  # Messages that waited through a restart come first.
    if fault := await assistant.sandbox_fault():
        log.warning("Every command will need the owner's approval. %s", fault)


@feature.status
async def sandbox_status(chat: ChatSession) -> str:
    fault = await chat.assistant.sandbox_fault()
    return f"Sandbox: off, so every command needs approval. {fault}" if fault else "Sandbox: on"


async def consent(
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
