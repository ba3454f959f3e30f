"""Keeping stored secrets from the model."""

import asyncio
from dataclasses import replace

from skillwing import Agent
from skillwing.sandbox import Result, masked
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import Request
from skillwing_bot.chat.session import ChatSession
from skillwing_bot.store import secrets

feature = Feature()


@feature.on_agent
def mask_tool_results(chat: ChatSession, agent: Agent) -> None:
    """A script can leave its secret in a file, and an error or a page can repeat it."""
    agent.secrets = lambda: _values(agent.state)


async def masked_result(request: Request, result: Result) -> str:
    """A command's result as text. It is masked first, because shortening can cut a secret."""
    values = await _values(request)
    return str(replace(result, output=await asyncio.to_thread(masked, result.output, values)))


async def _values(request: Request) -> list[str]:
    return await request.assistant.commit(secrets.to_mask, request.chat.id)
