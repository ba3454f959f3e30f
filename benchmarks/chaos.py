"""Kills and faults at random moments: python -m benchmarks.chaos [SEED]

People tap Retry or Resume whenever it is offered, so every message must end in an answer. The
model runs a side effect for some messages, whenever it is not told that this has already started.
Now and then a skill asks for its key, so that kills also meet open prompts and held messages.
People say truthfully which of those are secrets. The seed fixes the plan; what the bot is doing
at each kill still varies.
"""

import asyncio
import random
import re
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil

from benchmarks.stage import staged
from skillwing.testing import calls, cut, fails, says, waits
from tests.standins.git import skill_text, write_files

KEY = re.compile(r"k-[0-9a-f]{24}")
NEEDS_A_KEY = 'metadata: {"openclaw": {"requires": {"env": ["VAULT_TOKEN"]}}}\n'
NOT_A_SECRET = "No, answer it"
MESSAGE = re.compile(r"\b(say|do)-(\d+)-(\d+)\b")


def reply(request, rng):
    roles = [role for role, _ in request.turns]
    turn = (
        request.turns[len(roles) - roles[::-1].index("model") :]
        if "model" in roles
        else request.turns
    )
    told = re.sub(
        r"(?s)<earlier>.*</earlier>", "", "\n".join(t for role, t in turn if role == "user")
    )
    started = " ".join([*re.findall(r"• .*", told), *(t for role, t in turn if role == "call")])
    asked = [found[0] for found in MESSAGE.finditer(re.sub(r"• .*", "", told))]
    faults = [fails(429, retry_delay=60), fails(500), fails(503), says("Half") + cut()]
    if rng.random() < 0.08:
        return rng.choice(faults)
    if due := [name for name in asked if name.startswith("do") and f"{name} " not in started]:
        return calls("run_command", command=f"echo {due[0]} >> ledger")
    return says("Answer: ") + waits(rng.random() * 0.4) + says(" ".join(asked))


def judge(user, sent):
    """Count what went wrong on one person's screen. `sent` maps message ids to their texts."""
    faults, seen, explained, reached, last = Counter(), set(), {}, -1, None
    held = {sent.get(m.reply_to) for m in user.messages if m.text.startswith("🔒")} - {None}
    faults["held messages"] = len(held)
    for message in user.messages:
        found = list(MESSAGE.finditer(message.text if message.text.startswith("Answer") else ""))
        is_unique = found or message.reply_to or message.keyboard  # Unlike "I have not kept it".
        if is_unique and (message.text, message.reply_to, message.keyboard) == last:
            faults["repeated sends"] += 1
            continue
        last = message.text, message.reply_to, message.keyboard
        if message.reply_to in sent and message.text.startswith("⚠️"):
            faults["explanations"] += 1
            number = int(MESSAGE.match(sent[message.reply_to])[3])
            if number > reached and sent[message.reply_to] not in held:
                explained[reached := number] = True
            else:  # It was retried or freed, and its turn may have taken the next messages too.
                explained[reached + 0.5] = True
        for match in found:
            number = int(match[3])
            faults["in the wrong chat"] += int(match[2]) != user.id
            faults["answered twice"] += match[0] in seen
            seen.add(match[0])
            if match[0] in held:  # It takes its place in the queue when it is freed.
                continue
            if number > reached:
                explained[reached := number] = False
            else:  # Late is right only for a message that had been explained, and then retried.
                faults["out of order"] += not explained.get(
                    max((n for n in explained if n <= number), default=-1)
                )
    faults["lost"] += len(set(sent.values()) - seen)
    return faults


async def tap(user, label, message):
    with suppress(AssertionError):  # A kill can lose the reply that stops the button's spinner.
        await user.taps(label, on=message)


async def play(stage, seed, chats, messages, kills):
    rng, models_rng = random.Random(seed), random.Random(seed)
    script = {"vault/SKILL.md": skill_text("vault", extra=NEEDS_A_KEY), "vault/s.sh": 'echo "$1"'}
    write_files(stage.skills, script)
    sent = {stage.person(): {} for _ in range(chats)}
    taps, tally = {}, Counter()

    def model(request):
        tally["keys that reached the model"] += len(KEY.findall(request.text))
        return reply(request, models_rng)

    stage.model.reply = model

    def tap_what_is_offered():
        for user in sent:
            for message in user.messages:
                if message.buttons in ([], ["Cancel"]):  # A prompt is left open.
                    continue
                is_no_secret = NOT_A_SECRET in message.buttons and message.reply_to in sent[user]
                label = NOT_A_SECRET if is_no_secret else message.buttons[0]
                if (key := message.keyboard[0][0]["callback_data"]) not in taps:
                    taps[key] = asyncio.create_task(tap(user, label, message))

    await stage.spawn()
    while (
        tally["kills of the bot"] + tally["kills of the harness"] < kills
        or tally["messages"] < messages
    ):
        for _ in range(min(-(-messages // kills), messages - tally["messages"])):
            user = rng.choice(list(sent))
            text = f"{rng.choice(['say', 'say', 'say', 'do'])}-{user.id}-{len(sent[user])}"
            sent[user][await user.sends(text)] = text
            tally["messages"] += 1
            await asyncio.sleep(rng.random() * 0.3)
        if rng.random() < 0.6:
            tally["prompts asked for"] += 1
            await rng.choice(list(sent)).sends(f"/run vault {tally['prompts asked for']}")
        if rng.random() < 0.9:
            tally["keys"] += 1
            await rng.choice(list(sent)).sends(f"k-{rng.randbytes(12).hex()}")
        if rng.random() < 0.5:
            stage.telegram.fail("sendMessage", rng.choice([429, 500, 502]))
        if rng.random() < 0.2:
            stage.telegram.fail("getUpdates", 502)
        tap_what_is_offered()
        await asyncio.sleep(rng.random() * 0.5)
        if rng.random() < 0.4 and (harnesses := stage.harnesses()):
            with suppress(psutil.NoSuchProcess):
                harnesses[0].kill()
            tally["kills of the harness"] += 1
        else:
            await stage.kill()
            await stage.spawn(wait=False)
            tally["kills of the bot"] += 1
        stage.model.requests.clear()

    def settled():
        busy = stage.sql(
            "select 1 from inbox where not done and payload not like '%/run vault%' "
            "union select 1 from outbox union select 1 from held"
        )
        offered = len(taps)
        tap_what_is_offered()
        return not (busy or stage.telegram.pending) and offered == len(taps)

    await stage.until(settled, timeout=400)  # A backlog drains at Telegram's pace.
    for task in taps.values():
        task.cancel()
    for user, texts in sent.items():
        tally.update(judge(user, texts))
    stored = stage.sql("select payload from inbox union all select text from entry")
    tally["keys in the log or transcript"] = len(KEY.findall(stage.output + str(stored)))
    effects = Counter(
        w for file in stage.data.glob("chats/*/workspace/ledger") for w in file.read_text().split()
    )
    tally["side effects"], tally["side effects twice"] = (
        len(effects),
        effects.total() - len(effects),
    )
    return tally


async def main(seed):
    began = time.monotonic()
    async with staged() as stage:
        tally = await play(stage, seed, chats=20, messages=2000, kills=200)
    print(
        f"Seed {seed}, {time.monotonic() - began:.0f} s",
        *(f"{n:>6,} {what}" for what, n in tally.items()),
        sep="\n",
    )


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 1))
