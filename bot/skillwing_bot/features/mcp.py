"""MCP servers, from the usual `mcpServers` file. Their tools ask first unless they are trusted."""

import asyncio
import json
from functools import cache
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from skillwing import Agent, McpServer, Refused, ToolCall
from skillwing.text import revealed
from skillwing_bot.chat.assistant import Assistant
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import served_by
from skillwing_bot.chat.session import ChatSession
from skillwing_bot.messages import Role
from skillwing_bot.settings import SettingsError

feature = Feature()


class _Entry(BaseModel, coerce_numbers_to_str=True, defer_build=True):
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    url: str | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = {}
    disabled: bool = False


class _File(BaseModel, defer_build=True):
    mcpServers: dict[str, _Entry]


@cache
def read_servers(path: Path | None) -> list[McpServer]:
    if path is None:
        return []
    fault = f"SKILLWING_MCP_CONFIG ({path})"
    try:
        entries = _File.model_validate(json.loads(path.read_bytes())).mcpServers
    except OSError as error:
        raise SettingsError(f"{fault} cannot be read: {error.strerror}. Check the path.") from error
    except ValidationError as error:  # Without the value, which may be a credential.
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the top"
        raise SettingsError(f"{fault} is wrong at {where}: {first['msg']}. Correct it.") from None
    except ValueError as error:
        raise SettingsError(f"{fault} is not JSON: {error}. Correct it.") from None
    for name, entry in entries.items():
        if bool(entry.command) == bool(entry.url) or "/" in name:
            raise SettingsError(f"{fault}: give {name} a command or a url, and a name with no /.")
    return [
        McpServer(name, entry.command, entry.args, entry.env, entry.url, entry.headers)
        for name, entry in entries.items()
        if not entry.disabled
    ]


@feature.startup
async def read_at_start(assistant: Assistant) -> None:
    await asyncio.to_thread(read_servers, assistant.settings.mcp_config)


@feature.capabilities
def servers(chat: ChatSession) -> list[McpServer]:
    return read_servers(chat.assistant.settings.mcp_config)


@feature.on_agent
def ask_first(chat: ChatSession, agent: Agent) -> None:
    async def decide(call: ToolCall) -> None:
        server, is_mcp, _ = call.name.partition("/")
        if not is_mcp:
            return
        request = served_by(agent)
        request.require(Role.USER)
        arguments = json.dumps(call.arguments, ensure_ascii=False, indent=1)
        asks = server not in chat.assistant.settings.mcp_trusted
        if asks and await request.ask(revealed(f"Call {call.name}?\n\n{arguments}")) != 0:
            raise Refused("The user did not allow that call.")
        await request.will(f"{call.name} {' '.join(arguments.split())}")

    if servers(chat):
        agent.before_tool(decide)
