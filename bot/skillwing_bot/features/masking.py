"""Keeping stored secrets from the model."""

import asyncio
from dataclasses import replace

from skillwing import Agent, Capability, Refused, ToolCall
from skillwing.sandbox import Result, masked
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import Request
from skillwing_bot.chat.session import ChatSession
from skillwing_bot.store import secrets

feature = Feature()
_VIEWED_BYTES = 100 * 2**20


@feature.on_agent
def keep_secrets_out_of_view(chat: ChatSession, agent: Agent) -> None:
    """What `view_file` returns cannot be masked, so it must not open a file that holds a secret."""

    def holds(path: str, values: list[str]) -> bool:
        with chat.sandbox(chat.skills.readable()).open(path) as file:
            text = file.read(_VIEWED_BYTES).decode(errors="replace")
        return masked(text, values) != text

    @agent.before_tool
    async def check(call: ToolCall) -> None:
        if call.name == Capability.VIEW_FILE and (values := await _values(chat)):
            path = str(call.arguments.get("AbsolutePath")).removeprefix("file://")
            if await asyncio.to_thread(holds, path, values):
                raise Refused("That file holds a secret. Read it with run_command, which masks it.")


async def masked_result(request: Request, result: Result) -> str:
    """A script can leave its secret in a file, so every command's output is masked for all."""
    values = await _values(request.chat)
    return str(replace(result, output=await asyncio.to_thread(masked, result.output, values)))


async def _values(chat: ChatSession) -> list[str]:
    return await chat.assistant.commit(secrets.to_mask, chat.id)
