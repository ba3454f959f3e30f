"""/forget, which erases a chat's data everywhere."""

import asyncio
import logging
import math
import sqlite3
from collections.abc import Awaitable, Callable

from skillwing import SkillwingError
from skillwing_bot import backups
from skillwing_bot.chat import budget, folders
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import Request
from skillwing_bot.chat.session import ChatSession
from skillwing_bot.messages import Button
from skillwing_bot.store import Session, chats, migrate, stamps

log = logging.getLogger(__name__)
feature = Feature()


@feature.command("forget", "Erase this chat's data")
async def forget(request: Request) -> None:
    erase = Button(label="Erase everything", action="forget")
    keep = Button(label="Cancel", action="dismiss", argument="Nothing was erased.")
    await request.say(
        "This erases this chat's history, memory, reminders, secrets, settings, own skills and "
        "files, for good. Backups and Telegram's own copy of the chat stay.",
        [[erase, keep]],
        only=request.sender.id,
    )


@feature.action("forget", queued=True)
async def erase(request: Request) -> None:
    assistant, chat = request.assistant, request.chat
    # Earlier messages and open requests would write into the erased chat.
    await chat.worker.stop(request, everyones=True)
    await chat.worker.stop_those_aside()
    chat.skills.loaded.clear()
    await chat.conversation.discard()
    await chat.conversation.close()
    # The files go first, because on a full disk they make the room that all the rest needs.
    await _erase_or_log(chat, _erase_files)
    for erase_part in assistant.features.on_forget:
        await erase_part(chat)
    # The files again, since what those hooks stopped may have written more.
    parts = {"files": _erase_files, "own skills": _erase_skills, "older copies": _erase_copies}
    left = [name for name, part in parts.items() if not await _erase_or_log(chat, part)]

    def erase_rows(session: Session) -> None:
        chats.erase(session, chat.id, request.id, keep=budget.KEY)  # Which is the owner's to set.
        chat.change(session, summary="", summarised=0, seen=0, model=None)

    await assistant.commit(erase_rows)
    await assistant.db.scrub()
    await chat.prepare(again=True)
    if left:
        await request.say(
            f"I erased the rest, but not all of this chat's {' and '.join(left)}. Ask the owner to "
            "run `skillwing doctor` and to read my log, then send /forget again."
        )
    else:
        await request.say("Erased. I know nothing of this chat any more.")


async def _erase_or_log(chat: ChatSession, part: Callable[[ChatSession], Awaitable[None]]) -> bool:
    """Whether it worked. A part that cannot be erased is no reason to keep the others."""
    try:
        await part(chat)
    except (SkillwingError, OSError, sqlite3.Error) as error:
        log.error("Chat %d was not wholly erased: %s", chat.id, error)
        return False
    return True


async def _erase_files(chat: ChatSession) -> None:
    await asyncio.to_thread(folders.empty, chat.assistant.settings.data_dir, chat.record)


async def _erase_skills(chat: ChatSession) -> None:
    assistant = chat.assistant
    others_wait_since = await assistant.commit(stamps.oldest_unanswered, chat.id)
    await assistant.skill_store.forget(str(chat.id), in_use_since=others_wait_since or math.inf)
    await assistant.skills_changed()
    await assistant.library.scrub()


async def _erase_copies(chat: ChatSession) -> None:
    """Those that the bot made by itself. What the operator put aside is theirs to delete."""
    data_dir = chat.assistant.settings.data_dir
    await asyncio.to_thread(backups.remove_leftovers, data_dir)
    for copy in await asyncio.to_thread(migrate.copies_before_upgrades, data_dir):
        await asyncio.to_thread(chats.erase_in, copy, chat.id)
