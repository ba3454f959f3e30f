"""Skillwing as a black box, beside the floor and a rival: ./run bench [--nanobot VENV] [--load]

A rival may call home, so run this where loopback is the only network:
unshare -rn sh -c 'ip link set lo up && ./run bench --nanobot VENV'
"""

import argparse
import asyncio
import json
import statistics
import sys
import time
from pathlib import Path

from benchmarks.stage import MARKER, PEOPLE, echo, last_marker, marker, median_of, staged, table
from skillwing.testing import says, waits
from tests.standins.git import write_files

IDLE_SECONDS = 8
# nanobot has no setting for the Bot API's address.
NANOBOT = """
import os, sys
from telegram.ext import ApplicationBuilder as Builder
root, build = os.environ["TELEGRAM_API_URL"], Builder.build
Builder.build = lambda b: build(b.base_url(root + "/bot").base_file_url(root + "/file/bot"))
from nanobot.cli.entry import main
sys.argv[1:] = ["gateway"]
sys.exit(main())
"""


def skillwing(stage):
    stage.env["SKILLWING_IDLE_SECONDS"] = str(IDLE_SECONDS)


def floor(stage):
    stage.command = (sys.executable, str(Path(__file__).with_name("floor.py")))


def nanobot(venv):
    def prepare(stage):
        telegram = {
            "enabled": True,
            "token": stage.telegram.token,
            "allowFrom": [*map(str, PEOPLE)],
        }
        config = {
            "agents": {"defaults": {"provider": "custom", "model": "m", "langfuseEnabled": False}},
            "providers": {"custom": {"apiKey": "key", "apiBase": f"{stage.model.url}/v1"}},
            "channels": {"telegram": telegram},
        }
        write_files(stage.folder, {".nanobot/config.json": json.dumps(config)})
        stage.command = (str(venv / "bin/python"), "-c", NANOBOT)
        stage.skills = stage.folder / ".nanobot/workspace/skills"
        stage.env["TIKTOKEN_CACHE_DIR"] = str(venv.parent / "tiktoken")

    return prepare


async def restart(stage):
    await stage.stop()
    answer = asyncio.create_task(stage.turn(stage.owner))
    await stage.spawn()
    return await answer


async def first_text(stage, user):
    chunks = (says(f"word{n} ") + waits(0.05) for n in range(10))
    stage.model.reply = lambda request: sum(chunks, says()) + echo(request)
    before, began = len(stage.telegram.calls), time.monotonic()
    await stage.turn(user)
    stage.model.reply = echo
    return (
        next(c.at for c in stage.telegram.calls[before:] if "word0" in c.params.get("text", ""))
        - began
    )


async def request_bytes(prepare, skills):
    async with staged() as stage:
        prepare(stage)
        stage.add_skills(skills)
        await stage.spawn()
        await stage.owner.sends(f"hi {marker()}")
        await stage.owner.sees()  # A rival can fail with so many skills, and then has no figure.
        return next(
            (request.size for request in stage.model.requests if last_marker(request)), None
        )


async def burst(stage):
    await stage.turn(stage.owner)
    stage.model.reply = lambda request: waits(1) + echo(request)
    seconds = max(await asyncio.gather(*(stage.turn(stage.person()) for _ in range(50))))
    stage.model.reply = echo
    return seconds


async def measure(prepare, samples):
    figures = {}
    async with staged() as stage:
        prepare(stage)
        await stage.spawn()
        await stage.turn(stage.owner)
        figures["Restart to first answer, s"] = await median_of(5, lambda: restart(stage))
        await asyncio.sleep(4)
        figures["Memory while the harness runs, MiB"] = stage.memory()
        for name, sample in {
            "Message to answer, ms": lambda: stage.turn(stage.owner),
            "The same in a new chat, ms": lambda: stage.turn(stage.person()),
            "Message to first streamed text, ms": lambda: first_text(
                stage, stage.person(PEOPLE[-1])
            ),
        }.items():
            figures[name] = 1000 * await median_of(samples, sample)
        await asyncio.sleep(IDLE_SECONDS + 3)
        figures["Memory at rest, MiB"] = stage.memory()
        if prepare is skillwing:
            stage.model.script(says(json.dumps({"language": "en", "text": (mark := marker())})))
            await stage.owner.sends_voice()
            await stage.owner.sees(f"{mark} done")
            await asyncio.sleep(IDLE_SECONDS + 3)
            figures["The same after a voice note, MiB"] = stage.memory()
        figures["50 new chats at once, 1 s model, s"] = await median_of(3, lambda: burst(stage))
    for skills in (0,) if prepare is floor else (0, 1000, 10_000):
        figures[f"Request for “hi” with {skills:,} more skills, B"] = await request_bytes(
            prepare, skills
        )
    return figures


async def load(seconds, chats=1000, rate=25):
    async with staged() as stage:
        # Every marker, because the messages of a chat that is behind become one turn.
        stage.model.reply = lambda request: (
            waits(1)
            + says(" ".join(MARKER.findall(request.prompt.rpartition("</earlier>")[2])), " done")
        )
        await stage.spawn()
        await stage.turn(stage.owner)
        people, sent, peak, began = [stage.person() for _ in range(chats)], {}, 0, time.monotonic()
        for n in range(seconds * rate):
            await asyncio.sleep(began + n / rate - time.monotonic())
            sent[mark := marker()] = time.monotonic()
            await people[n % chats].sends(f"hi {mark}")
            if n % (2 * rate) == 0:
                peak = max(peak, await asyncio.to_thread(stage.memory))
                stage.model.requests.clear()
        await stage.telegram.confirmed()
        while stage.sql("select 1 from inbox where not done union select 1 from outbox"):
            await asyncio.sleep(1)
        answers = {
            mark: m.at for user in people for m in user.messages for mark in MARKER.findall(m.text)
        }
    waited = sorted(answers[mark] - at for mark, at in sent.items() if mark in answers)
    print(
        f"\n{chats:,} chats, {rate} messages a second for {seconds} s, 1 s model: "
        f"{len(sent) - len(waited)} lost, median {statistics.median(waited):.2f} s, "
        f"p95 {waited[len(waited) * 95 // 100]:.2f} s, peak {peak:.0f} MiB"
    )


async def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--nanobot", type=Path, metavar="VENV", help="see docs/performance.md")
    parser.add_argument("--samples", type=int, default=20)
    parser.add_argument(
        "--load", type=int, nargs="?", const=300, metavar="SECONDS", help="only the 1,000-chat run"
    )
    args = parser.parse_args()
    if args.load:
        return await load(args.load)
    bots = {"Skillwing": skillwing, "Floor": floor}
    bots |= {"nanobot": nanobot(args.nanobot.absolute())} if args.nanobot else {}
    results = []
    for name, prepare in bots.items():
        print(f"Measuring {name}, for about three minutes", file=sys.stderr)
        results.append(await measure(prepare, args.samples))

    def cell(value):
        return "" if value is None else f"{value:,.{2 if value < 10 else 0}f}"

    return table(
        ["", *bots], [[name, *(cell(r.get(name)) for r in results)] for name in results[0]]
    )


if __name__ == "__main__":
    asyncio.run(main())
