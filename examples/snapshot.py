"""Download a remote sandbox as a tar, into ./snapshots."""

import asyncio
import tarfile

from skillwing.managed import ManagedAgents, Toolkit


async def main() -> str:
    async with ManagedAgents() as client:
        remote = Toolkit(client, downloads="snapshots")
        print(await remote.run_antigravity_task("Write FizzBuzz in /workspace/fizzbuzz.py."))
        return await remote.download_snapshot("current")


# The remote agent made this archive. To unpack it, use extractall(..., filter="data").
with tarfile.open(asyncio.run(main())) as archive:
    print(*archive.getnames(), sep="\n")
