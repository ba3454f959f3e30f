"""Facts that outlast a conversation, searching the transcript, and /export."""

import asyncio
import time

from skillwing import Refused
from skillwing_bot.chat import history, paging
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import Context, Request
from skillwing_bot.chat.session import ChatSession
from skillwing_bot.messages import Outgoing, Role
from skillwing_bot.store import Session, memory, transcript
from skillwing_bot.store.transcript import Line

feature = Feature()
MAX_FACTS, MAX_FACT = 100, 500
_SPEAKERS = {"user": "User", "unanswered": "User", "assistant": "Skillwing", "note": "Note"}


@feature.tool(deferred=True)
async def remember(context: Context, fact: str) -> str:
    """Keep one short fact for good, when the user wants that."""
    request, fact = context.state, " ".join(fact.split())
    request.require(Role.USER)
    if not 0 < len(fact) <= MAX_FACT:
        raise Refused(f"A fact has 1 to {MAX_FACT} characters. Keep more in a file or a skill.")
    if len(await request.assistant.commit(memory.facts, request.chat.id)) >= MAX_FACTS:
        raise Refused(f"The memory is full, at {MAX_FACTS} facts. Drop some with /memory first.")
    return f"Kept as fact {await request.assistant.commit(memory.add, request.chat.id, fact)}."


@feature.tool(deferred=True)
async def forget_fact(context: Context, number: int) -> str:
    """Drop a kept fact."""
    context.state.require(Role.USER)
    dropped = await context.state.assistant.commit(memory.remove, context.state.chat.id, number)
    return "Dropped." if dropped else f"There is no fact {number}."


@feature.tool(deferred=True)
async def search_history(context: Context, query: str) -> str:
    """Search all that was ever said in this chat, by keywords."""
    found = await context.state.assistant.commit(transcript.search, context.state.chat.id, query, 8)
    lines = [f"{_heading(line)}: {line.text}" for line in found]
    address = context.state.chat.address
    return "\n".join(history.fenced(line, address) for line in lines) or "Nothing matches."


@feature.background
async def kept_facts(chat: ChatSession) -> str:
    facts = await chat.assistant.commit(memory.facts, chat.id)
    lines = [f"{id}. {text}" for id, text in facts.items()]
    return "\n".join(["<kept_facts>", *lines, "</kept_facts>"]) if lines else ""


@feature.command("memory", "What I remember")
@feature.action("memory")
async def show(request: Request, page: str = "") -> None:
    facts = await request.assistant.commit(memory.facts, request.chat.id)
    text, buttons = paging.numbered(facts, page or request.text, "memory", "Delete")
    await request.show(text or "I keep no facts here. Say “remember that…” to add one.", buttons)


@feature.action("memory.drop", queued=True)
async def delete(request: Request) -> None:
    page, id = request.text.split()

    def drop(session: Session) -> None:
        memory.remove(session, request.chat.id, int(id))
        request.chat.conversation.renew(session)

    await request.assistant.commit(drop)
    await show(request, page)


@feature.command("export", "This chat as Markdown")
async def export(request: Request) -> None:
    chat, path, last = request.chat, await request.chat.spool_path(), 0
    await asyncio.to_thread(path.write_text, "# Chat with Skillwing\n")

    def append(lines: list[Line]) -> None:
        with path.open("a", encoding="utf-8") as file:
            file.writelines(f"\n## {_heading(line)}\n\n{line.text}\n" for line in lines)

    # In pages, so that other chats get at the database in between.
    while lines := await request.assistant.commit(transcript.page, chat.id, last, 2000):
        await asyncio.to_thread(append, lines)
        last = lines[-1].id
    await chat.post(Outgoing(file=path.name, file_name="chat.md"))


def _heading(line: Line) -> str:
    return f"{_SPEAKERS[line.speaker]}, {time.strftime('%Y-%m-%d %H:%M', time.gmtime(line.at))} UTC"
