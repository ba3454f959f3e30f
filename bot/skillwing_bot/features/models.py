"""/model: the live models, and switching this chat to one."""

import re
from difflib import get_close_matches

from skillwing import SkillwingError
from skillwing_bot import catalogue
from skillwing_bot.chat import paging
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Button, Role

feature = Feature()
_NO_CHAT = re.compile("-(tts|image|transcribe)")  # The service lists them like any other.


@feature.command("model", "Choose the model", role=Role.OWNER, queued=True)
@feature.action("model", role=Role.OWNER, queued=True)
async def switch(request: Request) -> None:
    if not (name := request.text.removeprefix("models/")):
        await show(request)
        return
    try:
        live, caveat = await catalogue.list_models(request.assistant.settings), ""
    except catalogue.NoCatalogue:
        live, caveat = [name], " The service lists no models, so the next message will test it."
    if name not in live:
        near = " or ".join(get_close_matches(name, live, n=2))
        advice = f"Did you mean {near}?" if near else "/model lists them."
        raise SkillwingError(f"The service has no model {name}, so nothing changed. {advice}")
    await request.assistant.commit(request.chat.change, model=name)
    await request.show(f"This chat now uses {name}, with its history.{caveat}")


@feature.action("models", role=Role.OWNER)
async def show(request: Request) -> None:
    settings = request.assistant.settings
    chatting = [m for m in await catalogue.list_models(settings) if not _NO_CHAT.search(m)]
    page, turns = paging.page_of(chatting, request.text, "models")
    buttons = [[Button(label=name, action="model", argument=name)] for name in page]
    await request.show(
        f"This chat uses {request.chat.record.model or settings.gemini_model}.", buttons + turns
    )
