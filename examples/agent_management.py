"""Create, change, list, run and delete a custom agent."""

import asyncio

from skillwing.managed import CustomAgent, ManagedAgents, Source, remote_tools


async def main() -> None:
    reviewer = CustomAgent(
        "example-reviewer",
        instructions="Review the code in /workspace.",
        tools=remote_tools(exclude=["google_search"]),
    )
    code = Source.inline("/workspace/mean.py", "def mean(xs):\n    return sum(xs) / len(xs)\n")
    async with ManagedAgents() as client:
        await client.agents.create(reviewer, sources=[code])
        try:
            await client.agents.update(reviewer.id, description="Finds bugs.")
            page = await client.agents.list()
            for agent in page.agents:
                print(f"{agent.id}: {agent.description}")
            task = await client.tasks.run("What can go wrong in mean.py?", agent=reviewer.id)
            print(task.text)
        finally:
            await client.agents.delete(reviewer.id)


asyncio.run(main())
