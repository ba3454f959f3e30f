"""Keep a custom agent as a folder. Registering it again updates only what has changed."""

import asyncio
import tempfile
from pathlib import Path

from skillwing.managed import BASE_AGENT, ManagedAgents

FILES = {
    "agent.yaml": f"id: example-analyst\nbase_agent: {BASE_AGENT}\n",
    "AGENTS.md": "Answer in metric units.\n",
    "skills/pace/SKILL.md": "---\nname: pace\ndescription: Running pace\n---\nUse min per km.\n",
    "workspace/runs.csv": "miles,minutes\n3.1,27\n6.2,58\n",
    "workspace/.env": "PRIVATE=1\n",
}


async def main(folder: Path) -> None:
    async with ManagedAgents() as client:
        directory = await client.register(folder)
        print("Left out:", *directory.left_out)
        try:
            task = await client.tasks.run("What is my pace in runs.csv?", agent=directory.agent.id)
            print(task.text)
        finally:
            await client.agents.delete(directory.agent.id)


with tempfile.TemporaryDirectory() as root:
    for name, text in FILES.items():
        (path := Path(root, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    asyncio.run(main(Path(root)))
