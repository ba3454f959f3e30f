"""The smallest agent. Set GEMINI_API_KEY first."""

from skillwing import BlockingAgent

with BlockingAgent(instructions="Be brief.") as agent:
    print(agent.ask("Say hello in three languages."))
