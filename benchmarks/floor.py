"""The least that a bot on the harness can do, as a yardstick. It is no design to follow.

It imports the product's libraries, commits each update to SQLite, opens one conversation per
chat on one harness process and relays the answer. No access control, skills or formatting.
"""

import asyncio
import collections
import importlib.util
import json
import os
import sqlite3
import struct
import uuid
from pathlib import Path

import frontmatter  # noqa: F401
import sqlmodel  # noqa: F401
import telegram
import websockets
from telegram.request import HTTPXRequest


def varint(data: bytes) -> tuple[int, bytes]:
    size = next(i for i, byte in enumerate(data) if byte < 0x80) + 1
    return sum((byte & 0x7F) << 7 * i for i, byte in enumerate(data[:size])), data[size:]


async def start_harness(storage: Path) -> tuple[asyncio.subprocess.Process, str, str]:
    package = importlib.util.find_spec("google.antigravity").submodule_search_locations[0]
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        f"{package}/bin/localharness", stdin=pipe, stdout=pipe
    )
    path = bytes(storage)
    request = b"\x0a" + bytes([len(path)]) + path
    process.stdin.write(struct.pack("<I", len(request)) + request)
    (size,) = struct.unpack("<I", await process.stdout.readexactly(4))
    port, rest = varint((await process.stdout.readexactly(size))[1:])
    return process, f"ws://127.0.0.1:{port}/", varint(rest[1:])[1].decode()


def config(chat: int) -> str:
    endpoint = {
        "baseUrl": os.environ["GOOGLE_GEMINI_BASE_URL"],
        "apiKey": os.environ["GEMINI_API_KEY"],
    }
    schema = json.dumps({"type": "object", "properties": {"query": {"type": "string"}}})
    settings = {
        "cascadeId": uuid.UUID(int=abs(chat)).hex,
        "sessionContinuationMode": "CREATE_OR_RESUME",
        "appDataDir": str(Path.home() / "app" / str(chat)),
        "systemInstructions": {"custom": {"part": [{"text": "You are an assistant."}]}},
        "models": [{"name": "m", "types": ["MODEL_TYPE_TEXT"], "geminiApiEndpoint": endpoint}],
        "tools": [{"name": "find_skills", "description": "Find.", "parametersJsonSchema": schema}],
    }
    return json.dumps({"config": settings})


async def main() -> None:
    starting = asyncio.create_task(start_harness(Path.home() / "store"))
    base = f"{os.environ['TELEGRAM_API_URL']}/bot"
    bot = telegram.Bot(os.environ["TELEGRAM_BOT_TOKEN"], base, request=HTTPXRequest(64))
    db = sqlite3.connect("inbox.db", isolation_level=None)
    db.executescript("pragma journal_mode=wal; create table if not exists inbox(id primary key, u)")
    sockets, locks = {}, collections.defaultdict(asyncio.Lock)

    async def answer(update: telegram.Update) -> None:
        chat, reply = update.message.chat.id, ""
        async with locks[chat]:
            if chat not in sockets:
                _, url, key = await starting
                sockets[chat] = await websockets.connect(
                    url, additional_headers={"x-goog-api-key": key}, max_size=None
                )
                await sockets[chat].send(config(chat))
                await sockets[chat].recv()
            await sockets[chat].send(
                json.dumps({"userInput": {"parts": [{"text": update.message.text}]}})
            )
            async for frame in sockets[chat]:
                event = json.loads(frame)
                step = event.get("stepUpdate", {})
                if step.get("source") == "SOURCE_MODEL" and step.get("textDelta"):
                    if not reply:
                        await bot.send_message_draft(chat, 1, step["textDelta"])
                    reply += step["textDelta"]
                if event.get("trajectoryStateUpdate", {}).get("state") == "STATE_FULLY_IDLE":
                    break
            await bot.send_message(chat, reply)
            db.execute("delete from inbox where id = ?", [update.update_id])

    async with bot, asyncio.TaskGroup() as tasks:
        for (stored,) in db.execute("select u from inbox").fetchall():
            tasks.create_task(answer(telegram.Update.de_json(json.loads(stored), bot)))
        offset = 0
        while True:
            for update in await bot.get_updates(offset, timeout=25):
                row = [update.update_id, update.to_json()]
                if db.execute("insert or ignore into inbox values (?, ?)", row).rowcount:
                    tasks.create_task(answer(update))
                offset = update.update_id + 1


asyncio.run(main())
