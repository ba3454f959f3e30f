"""Work too heavy for the host goes to Google's sandbox, and comes back in its own time."""

import asyncio
import posixpath
import secrets
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from skillwing import Refused
from skillwing.managed import (
    BASE_AGENT,
    MAX_FILE_BYTES,
    AgentPage,
    CustomAgent,
    Handles,
    NotFound,
    Source,
)
from skillwing_bot.chat.channel import MAX_UPLOAD
from skillwing_bot.chat.delegations import KEY, Delegations, Job, State, require_idle
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.remote_results import MAX_FILES, warning
from skillwing_bot.chat.request import Context, Request
from skillwing_bot.messages import Outgoing, Role
from skillwing_bot.store import chats

if TYPE_CHECKING:
    from skillwing_bot.chat.assistant import Assistant
    from skillwing_bot.chat.session import ChatSession

feature = Feature()
tool = partial(feature.tool, when=lambda settings: settings.managed_agents)

MAX_TASK = 8_000
_running: dict[Assistant, Delegations] = {}


@feature.service
async def serve(assistant: Assistant) -> None:
    if not assistant.settings.managed_agents:
        return
    remote = _running[assistant] = Delegations(assistant)
    try:
        for address, stored in await assistant.commit(chats.preferring, KEY):
            if assistant.channel.serves(address) and State.model_validate_json(stored).job:
                await remote.resume(await assistant.chat(address))
        await asyncio.Event().wait()
    finally:
        del _running[assistant]
        await remote.client.close()


@tool()
async def run_antigravity_task(
    context: Context, task: str, agent: str = "", sources: Sequence[str] = (), fresh: bool = False
) -> str:
    """Hand work too heavy for this host to a remote agent with a Linux sandbox and the web. It
    cannot see this chat, but keeps its own files and history. The user gets the result later.

    Args:
        agent: A custom agent's id.
        sources: Workspace text files, https repositories or gs:// folders, for a new sandbox.
        fresh: Start over in a new sandbox.
    """
    request, chat, assistant = context.state, context.state.chat, context.state.assistant
    remote = _running[assistant]
    if not 0 < len(task.strip()) <= MAX_TASK or len(sources) > MAX_FILES:
        raise Refused(f"Give a task of up to {MAX_TASK} characters, and up to {MAX_FILES} sources.")
    request.require(Role.USER)
    require_idle(await remote.state(chat))
    seeds = [await asyncio.to_thread(_source, chat, each) for each in sources]
    fresh = fresh or bool(seeds) or not assistant.settings.managed_reuse
    lines = ["Run this in Google's sandbox? It has open internet access and uses tokens.", "", task]
    lines += [f"\nAgent: {agent}"] * bool(agent) + [f"Sends: {each}" for each in sources]
    await _consent(request, "\n".join(lines + ["It starts a new sandbox."] * fresh))
    await request.pay()  # Tokens were reported, or used elsewhere, while the question was open.
    await request.will(f"remote task: {task}")
    outputs = f"/workspace/outputs/{secrets.token_hex(4)}"
    job = Job(agent=agent or BASE_AGENT, sender=request.sender.id, outputs=outputs)
    text = "\n".join([task, *(f"Provided: {seed.target}" for seed in seeds)])
    # Apart from the turn, so that a /stop in the meantime still finds the id to cancel.
    await asyncio.shield(assistant.spawn(remote.start(chat, job, text, seeds, fresh)))
    return (
        "Started. The result and its files go to the user when it ends. Do not wait or repeat it."
    )


@tool(deferred=True)
async def download_snapshot(context: Context, sandbox: str = "current", agent: str = "") -> str:
    """Send the user this chat's remote sandbox as a tar."""
    chat, assistant = context.state.chat, context.state.assistant
    context.state.require(Role.USER)
    id = await _sandbox(context.state, sandbox, agent)
    await assistant.spaces.require_room(chat, MAX_UPLOAD, chat.spool_folder)
    path = await chat.spool_path()
    await _running[assistant].client.sandboxes.snapshot(id, path, max_bytes=MAX_UPLOAD)
    await chat.post(Outgoing(file=path.name, file_name="sandbox.tar"))
    return "Sent."


@tool(deferred=True)
async def list_custom_agents(context: Context, page_token: str = "") -> AgentPage:
    """List saved remote agents."""
    context.state.require(Role.OWNER)
    return await _running[context.state.assistant].client.agents.list(20, page_token or None)


@tool(deferred=True)
async def save_custom_agent(context: Context, id: str, instructions: str, sandbox: str = "") -> str:
    """Create or replace a remote agent. With sandbox="current" it starts with this chat's files."""
    request = context.state
    base = await _sandbox(request, sandbox) if sandbox else None
    files = " Every chat that uses it gets a copy of the remote files." if base else ""
    question = f"Create or replace the remote agent {id}?{files}\n\n{instructions}"
    await _consent(request, question, Role.OWNER)
    await request.will(f"saved the remote agent {id}")
    agent = CustomAgent(id, instructions=instructions)
    await _running[request.assistant].client.agents.save(agent, sandbox=base)
    return "Saved."


@tool(deferred=True)
async def delete_custom_agent(context: Context, id: str) -> str:
    """Delete a saved remote agent."""
    await _consent(context.state, f"Delete the remote agent {id} for good?", Role.OWNER)
    await context.state.will(f"deleted the remote agent {id}")
    await _running[context.state.assistant].client.agents.delete(id)
    return "Deleted."


@feature.on_stop
async def stop(request: Request) -> str:
    remote = _running.get(request.assistant)
    if not remote or request.incoming.automatic:  # A terminal is ending only its turn.
        return ""
    only = None if request.role >= Role.USER else request.sender.id
    return await remote.stop(request.chat, only)


@feature.status
async def status(chat: ChatSession) -> str:
    remote = _running.get(chat.assistant)
    return "A remote task is running." if remote and (await remote.state(chat)).job else ""


@feature.on_forget
async def forget(chat: ChatSession) -> None:
    if not (remote := _running.get(chat.assistant)):
        return
    await remote.stop(chat)
    remote.unfollow(chat)
    client, handles = remote.client, (await remote.state(chat)).handles.values()
    deletions = [client.sandboxes.delete(each.sandbox) for each in handles if each.sandbox]
    deletions += [client.tasks.delete(each.history) for each in handles if each.history]
    for error in await asyncio.gather(*deletions, return_exceptions=True):
        if error and not isinstance(error, NotFound):
            await chat.post(warning(f"Google keeps some remote data until it expires. {error}"))


async def _consent(request: Request, question: str, role: Role = Role.USER) -> None:
    if await request.ask(question, role=role) != 0:
        raise Refused("That was not approved, so nothing was sent. Do not ask again.")


async def _sandbox(request: Request, id: str, agent: str = "") -> str:
    handles = (await _running[request.assistant].state(request.chat)).handles
    found = handles.get(agent or BASE_AGENT, Handles()).sandbox if id == "current" else id
    if not found or found not in (each.sandbox for each in handles.values()):
        raise Refused("This chat has no such remote sandbox. Run a remote task first.")
    return found


def _source(chat: ChatSession, given: str) -> Source:
    target = f"/workspace/{posixpath.basename(given.rstrip('/')).removesuffix('.git')}"
    if "://" in given:
        return (Source.gcs if given.startswith("gs://") else Source.repository)(given, target)
    with chat.sandbox().open(given) as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES or (text := data.decode(errors="replace")).encode() != data:
        raise Refused(f"{given} is not a text file of up to 1 MB. Use a repository or gs://.")
    return Source.inline(target, text)
