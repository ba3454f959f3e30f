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


async def masked_text(request: Request, text: str) -> str:
    """For a text that is about to be cut, because half a secret is not recognised."""
    return await asyncio.to_thread(masked, text, await _values(request))


async def masked_result(request: Request, result: Result) -> str:
    """A command's result as text, which is shortened."""
    return str(replace(result, output=await masked_text(request, result.output)))


async def _values(request: Request) -> list[str]:
    return await request.assistant.commit(secrets.to_mask, request.chat.id)
