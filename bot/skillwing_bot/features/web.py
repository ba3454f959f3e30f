"""Web search, and reading a page."""

import asyncio
import json
import math
from collections.abc import Iterable
from dataclasses import replace
from weakref import WeakKeyDictionary, WeakValueDictionary

from skillwing import Agent, Capability, Refused, ToolEnded
from skillwing.web import Page
from skillwing.web import read_page as fetch
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import Context, Request
from skillwing_bot.chat.session import ChatSession
from skillwing_bot.features.masking import masked_text

feature = Feature()
PART = 12_000
_KEPT_PAGES = 4
_AT_ONCE = 2
"""For one space. The SDK converts more than that at once, so others always have their turn."""
_long_pages = WeakKeyDictionary[Request, dict[str, Page]]()
_reading = WeakValueDictionary[int, asyncio.Semaphore]()


@feature.capabilities
def search(chat: ChatSession) -> Iterable[Capability]:
    return [] if chat.assistant.settings.local_model_url else [Capability.SEARCH_WEB]


@feature.on_agent
def note_search_results(chat: ChatSession, agent: Agent) -> None:
    @agent.on(ToolEnded)
    def note(event: ToolEnded) -> None:
        if event.call.name == Capability.SEARCH_WEB and event.outcome == "ok":
            summary = json.loads(event.output).get("summary", "")
            chat.addresses.saw(summary, given=" ".join(map(str, event.call.arguments.values())))


@feature.tool()
async def read_page(context: Context, url: str, part: int = 1) -> str:
    """Read a public web page as text."""
    request = context.state
    url = url.partition("#")[0].strip()  # What is judged must be what is sent.
    # Further parts come from memory, so they tell the site nothing and need no approval.
    page = _long_pages.get(request, {}).get(url) or await _visit(request, url)
    parts = max(1, math.ceil(len(page.text) / PART))
    if not 1 <= part <= parts:
        raise Refused(f"The page has parts 1 to {parts}.")
    text = page.text[(part - 1) * PART : part * PART]
    request.chat.addresses.saw(f"{url} {page.url} {text}")
    position = f"[Part {part} of {parts}]" if parts > 1 else ""
    return f"{page.title}\n\n{text}\n\n{position}".strip()


async def _visit(request: Request, url: str) -> Page:
    chat = request.chat
    await chat.addresses.approve(request, url)
    async with _reading.setdefault(chat.space, asyncio.Semaphore(_AT_ONCE)):
        page = await fetch(url, allowed=request.assistant.settings.web_networks)
        page = replace(page, text=await masked_text(request, page.text))
    if len(page.text) > PART:
        kept = _long_pages.setdefault(request, {})
        kept[url] = page
        if len(kept) > _KEPT_PAGES:
            del kept[next(iter(kept))]
    return page
