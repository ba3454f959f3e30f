"""One chat of 2,000 turns: python -m benchmarks.long_chat

Telegram's pace for a chat is lifted, since it would take over half an hour and hide the latency.
"""

import asyncio
import statistics
import sys

from benchmarks.stage import staged, table

TURNS, ENDS = 2000, 100
UNPACED = """
from skillwing_bot import cli
from skillwing_bot.telegram import pacing
pacing.Window.note = lambda *_: None
cli.main()
"""


async def main():
    async with staged() as stage:
        stage.command = (sys.executable, "-c", UNPACED)
        await stage.spawn(SKILLWING_CHAT_BUDGET="999999999", SKILLWING_TOTAL_BUDGET="999999999")
        seconds, memory, sizes = [], [], []
        for turn in range(TURNS):
            seconds.append(await stage.turn(stage.owner, f"Here is point {turn}, for you to note."))
            memory.append(stage.memory() if turn < ENDS or turn >= TURNS - ENDS else 0)
            sizes.append(max(request.size for request in stage.model.requests))
            stage.owner.chat.messages.clear()
            stage.model.requests.clear()
    rows = []
    for name, values, scale in (
        ("Latency, ms", seconds, 1000),
        ("Memory, MiB", memory, 1),
        ("Request, kB", sizes, 0.001),
    ):
        first, last = (scale * statistics.median(end) for end in (values[:ENDS], values[-ENDS:]))
        rows.append([name, f"{first:.0f}", f"{last:.0f}", f"{last / first:.2f}"])
    table(["Median", "First 100", "Last 100", "Ratio"], rows)


if __name__ == "__main__":
    asyncio.run(main())
