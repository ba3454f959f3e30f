"""Run an agent on the agy CLI. It needs agy and GEMINI_API_KEY."""

import asyncio
import os
import tempfile
from pathlib import Path

from skillwing import Agent, Agy, TextDelta, ToolEnded


async def main(workspace: str) -> None:
    agy = Agy(path=os.getenv("SKILLWING_AGY_PATH", "agy"))
    models = await agy.models()
    print("Models:", ", ".join(models))

    async with Agent(runtime=agy, model=next(iter(models)), workspace=workspace) as agent:
        async for event in agent.stream("What is in this folder?"):
            match event:
                case TextDelta(text):
                    print(text, end="", flush=True)
                case ToolEnded(call, _, outcome):
                    print(f"[{call.name}: {outcome}]")
        print(f"\nConversation {agent.conversation}, {agent.usage.total} tokens")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "notes.txt").write_text("Buy tea.\n")
        asyncio.run(main(folder))
