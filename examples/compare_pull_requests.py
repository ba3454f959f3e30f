"""Compare two pull requests: python compare_pull_requests.py OWNER/REPO NUMBER NUMBER

A skill gives the method, one subagent reads each pull request, and a hook audits every call.
GITHUB_TOKEN is optional, and never reaches the model.
"""

import argparse
import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

import httpx

from skillwing import Agent, StatusLine, Subagent, ToolEnded


@dataclass
class Verdict:
    merge_first: int
    reasons: list[str]


@dataclass
class GitHub:
    """The repository is fixed here, so the model can read no other with the token."""

    client: httpx.AsyncClient
    repository: str

    async def pull_request(self, number: int) -> dict[str, object]:
        """Get a pull request's title, description and size."""
        pull = (await self._get(number, "application/vnd.github+json")).json()
        return {key: pull[key] for key in ("title", "body", "additions", "deletions")}

    async def diff(self, number: int) -> str:
        """Get a pull request's changes."""
        return (await self._get(number, "application/vnd.github.diff")).text

    async def _get(self, number: int, accept: str) -> httpx.Response:
        path = f"/repos/{self.repository}/pulls/{number}"
        return (await self.client.get(path, headers={"Accept": accept})).raise_for_status()


async def compare(github: GitHub, first: int, second: int) -> Verdict:
    reviewer = Subagent(
        "reviewer",
        "Reads one pull request and answers questions about it.",
        "Read the pull request and its diff, then answer briefly, citing files.",
        tools=[github.pull_request, github.diff],
    )
    async with Agent(skills=[Path(__file__).with_name("skills")], capabilities=[reviewer]) as agent:
        status = StatusLine(agent)

        @agent.on(ToolEnded)
        def audit(ended: ToolEnded) -> None:
            call, who = ended.call, ended.call.subagent or "agent"
            with status.paused():
                print(f"audit: {who} {call.name} {dict(call.arguments)} {ended.outcome}")

        prompt = f"Review pull requests {first} and {second}. Which should be merged first?"
        return (await agent.ask(prompt, output=Verdict)).output


async def main(repository: str, numbers: list[int]) -> None:
    token = os.getenv("GITHUB_TOKEN")
    async with httpx.AsyncClient(
        base_url=os.getenv("GITHUB_API_URL", "https://api.github.com"),
        headers={"Authorization": f"Bearer {token}"} if token else {},
        follow_redirects=True,
    ) as client:
        verdict = await compare(GitHub(client, repository), *numbers)
    print(f"Merge #{verdict.merge_first} first:", *verdict.reasons, sep="\n- ")


parser = argparse.ArgumentParser(description="Compare two pull requests.")
parser.add_argument("repository")
parser.add_argument("numbers", type=int, nargs=2)
asyncio.run(main(**vars(parser.parse_args())))
