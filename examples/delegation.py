"""An agent hands heavy work to Google's sandbox, which it keeps from task to task."""

import asyncio

from skillwing import Agent
from skillwing.managed import ManagedAgents, Source, Toolkit


async def main() -> None:
    sales = Source.inline("/workspace/sales.csv", "month,total\nJan,120\nFeb,150\nMar,190\n")
    async with ManagedAgents() as client:
        remote = Toolkit(client, sources=[sales], max_tokens=200_000)
        async with Agent(tools=[remote.run_antigravity_task]) as agent:
            print(await agent.ask("Have the sandbox fit a trend to /workspace/sales.csv."))


asyncio.run(main())
