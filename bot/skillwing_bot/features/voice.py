"""Spoken replies."""

import re

from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Button, Outgoing

feature = Feature()
KEY = "voice"
MODES = {"off": "Off", "auto": "After voice notes", "always": "Always"}
MAX_SPOKEN = 3000


@feature.command("voice", "Spoken replies")
@feature.action("voice")
async def voice(request: Request) -> None:
    if (mode := {"on": "always"}.get(request.text.lower(), request.text.lower())) in MODES:
        await request.chat.prefer(KEY, mode)
        await request.show(f"Spoken replies: {MODES[mode].lower()}.")
        return
    now = MODES[request.chat.preferences.get(KEY, "off")].lower()
    buttons = [[Button(label=label, action="voice", argument=m)] for m, label in MODES.items()]
    await request.say(f"Spoken replies come with the text. Now: {now}.", buttons)


@feature.on_answer
async def speak(request: Request, answer: str) -> None:
    assistant, chat = request.assistant, request.chat
    mode = chat.preferences.get(KEY)
    if (mode == "always" or (mode == "auto" and request.incoming.spoken)) and (
        words := _sayable(answer)
    ):
        assistant.budget.check(chat)
        usage = await assistant.speech.speak(words, path := await chat.spool_path())
        await assistant.commit(assistant.budget.charge, chat, usage)
        await chat.post(Outgoing(file=path.name, file_name="answer.ogg", kind="voice"))


def _sayable(markdown: str) -> str:
    """The start of an answer, without code, addresses and marks, which a voice would read out."""
    text = re.sub(r"(?s)```.*?(```|$)|\]\([^)\s]*\)|https?://\S+", " ", markdown[: 10 * MAX_SPOKEN])
    text = re.sub(r"[*`#|\[\]~]+|(?m:^[>-]+)", "", text).strip()
    return text if len(text) <= MAX_SPOKEN else f"{text[:MAX_SPOKEN].rpartition(' ')[0]}…"
