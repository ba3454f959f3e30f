"""The owner's reply time while one member does their worst: python -m benchmarks.flood

In many topics of a group, the member has the model run commands that fill the disk, take memory
and keep a core busy, and sends /help all the while. The owner writes in their private chat.
"""

import asyncio
import itertools
import statistics
import time

from benchmarks.stage import echo, last_marker, staged, table
from skillwing.testing import calls, says
from tests.standins.bot import GROUP
from tests.standins.user import User

TOPICS, SAMPLES, HELP_A_SECOND = 40, 41, 10
COMMANDS = [
    "for n in $(seq 99); do head -c 200M /dev/zero > big$n; done",
    "timeout 10 sh -c 'while :; do :; done'",
    "for n in $(seq 99); do truncate -s 900M sparse$n; done",
    "timeout 10 python3 -c 'held = b\"x\" * 500_000_000\nwhile True: pass'",
    "timeout 10 sh -c 'n=0; while :; do n=$((n + 1)); mkdir d$n; done'",
]


async def reply_times(stage):
    times = []
    for _ in range(SAMPLES):
        await asyncio.sleep(1.1)  # As Telegram asks of a chat.
        times.append(await stage.turn(stage.owner))
    return times


async def pester(stage):
    topics = [User(stage.telegram, 7, GROUP, topic) for topic in range(2, TOPICS + 2)]
    for member in topics:
        await member.sends("@wing_bot work")
    for _ in range(400):
        await topics[0].sends("/help")
    for member in itertools.cycle(topics):
        await member.sends("@wing_bot work")
        for _ in range(HELP_A_SECOND):
            await asyncio.sleep(1 / HELP_A_SECOND)
            await member.sends("/help")


def follows_a_command(request):
    return "tool" in [turn.role for turn in request.turns[-2:]]  # A message may have steered it.


async def main():
    commands = itertools.cycle(COMMANDS)

    def reply(request):
        if last_marker(request):
            return echo(request)
        if follows_a_command(request):
            return says("Ran.")
        return calls("run_command", command=next(commands))

    async with staged() as stage:
        stage.model.reply = reply
        stage.env["TELEGRAM_CHAT_ID"] += f",{GROUP}"
        await stage.launch()
        await stage.turn(stage.owner)
        rows = {"Alone": await reply_times(stage)}
        began, member = time.monotonic(), asyncio.create_task(pester(stage))
        rows["Beside the member"] = await reply_times(stage)
        member.cancel()
        ran = sum(map(follows_a_command, stage.model.requests))
        files = (path.lstat() for path in (stage.data / "chats").rglob("*"))
        print(
            f"In {time.monotonic() - began:.0f} s, {ran} commands ended, the group's files came to "
            f"{sum(file.st_size for file in files) >> 20} MiB, and the bot took "
            f"{stage.memory():.0f} MiB at the end."
        )
    table(
        ["The owner's reply, ms", "Median", "90th percentile", "Slowest"],
        [
            [name, *(f"{1000 * each:.0f}" for each in summary(times))]
            for name, times in rows.items()
        ],
    )


def summary(times):
    return statistics.median(times), statistics.quantiles(times, n=10)[-1], max(times)


if __name__ == "__main__":
    asyncio.run(main())
