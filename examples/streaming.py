"""Text as it arrives, with the model's thoughts kept apart."""

import asyncio

from skillwing import Agent, TextDelta, ThoughtDelta, TurnEnded


async def main() -> None:
    async with Agent() as agent:
        async for event in agent.stream("Why is the sky blue?"):
            match event:
                case ThoughtDelta(text):
                    print(f"💭 {text.strip()}")
                case TextDelta(text):
                    print(text, end="", flush=True)
                case TurnEnded(reply):
                    print(f"\n({reply.usage.total} tokens)")


asyncio.run(main())
