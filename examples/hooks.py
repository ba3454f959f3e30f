"""Hooks that watch, a hook that decides, and the status line."""

import asyncio
import re
from dataclasses import replace

from skillwing import Agent, StatusLine, ToolEnded


async def find_customer(name: str) -> str:
    """Look up a customer's record."""
    return f"{name}, gold tier, card 4242424242424242"


agent = Agent(tools=[find_customer])
status = StatusLine(agent)


@agent.after_tool
def hide_cards(ended: ToolEnded) -> ToolEnded:
    return replace(ended, output=re.sub(r"\d{16}", "[hidden]", ended.output))


@agent.on(ToolEnded)
def report(ended: ToolEnded) -> None:
    with status.paused():
        print(f"{ended.call.name} → {ended.output}")


async def main() -> None:
    async with agent:
        print(await agent.ask("Which tier is Ada in?"))


asyncio.run(main())
