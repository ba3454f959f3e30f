"""Deleting what is no longer needed, at start and then every hour."""

import asyncio
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from skillwing import SkillwingError
from skillwing.retention import Timeline
from skillwing.sandbox import folders
from skillwing_bot import backups, health
from skillwing_bot.chat.assistant import Assistant
from skillwing_bot.chat.attachments import UPLOADS
from skillwing_bot.chat.channel import spooled
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.folders import of_every_chat
from skillwing_bot.chat.grants import INSTALLED
from skillwing_bot.messages import TERMINAL
from skillwing_bot.store import chats, held, inbox, outbox, secrets, stamps

log = logging.getLogger(__name__)
feature = Feature()
FIRST_AFTER_SECONDS = 3  # Messages that waited through a restart come first.
DAY = 86_400
_UPLOADED = re.compile(r"\d+-")
ROW_DAYS, CONVERSATION_DAYS, SCRATCH_DAYS, BUTTON_DAYS, UPLOAD_DAYS = 7, 7, 7, 30, 30


@feature.startup
async def read_the_clock(assistant: Assistant) -> None:
    """Ahead of the first message, which a wrong clock would stamp."""
    await _observe(assistant)


@feature.service
async def every_hour(assistant: Assistant) -> None:
    orphaned_before = time.time()
    await asyncio.sleep(FIRST_AFTER_SECONDS)
    while True:
        with _step("The sweep"):
            await sweep(assistant, orphaned_before)
        orphaned_before = time.time()
        await asyncio.sleep(3600)


async def sweep(assistant: Assistant, orphaned_before: float) -> None:
    timeline, data_dir = await _observe(assistant), assistant.settings.data_dir
    with _step("Sweeping unsent files"):
        await _sweep_unsent_files(assistant, timeline)
    with _step("Sweeping after backups"):
        await asyncio.to_thread(backups.remove_leftovers, data_dir)
    with _step("Sweeping offers of skills"):
        await assistant.skill_store.clean()
    with _step("Sweeping rows"):
        await _sweep_rows(assistant, timeline)
    with _step("Sweeping the secrets of removed skills"):
        await _sweep_secrets(assistant)
    with _step("Sweeping conversations"):
        await _sweep_conversations(assistant, timeline, orphaned_before)
    with _step("Sweeping chats' files"):  # Last, as it can take the longest.
        await asyncio.to_thread(_sweep_chats, data_dir, timeline)


async def _sweep_rows(assistant: Assistant, timeline: Timeline) -> None:
    tables = ["inbox", "menu", "held"]
    await assistant.try_commit(stamps.pull_back, tables, timeline.future, time.time())
    await assistant.try_commit(inbox.sweep, timeline.cutoff(ROW_DAYS * DAY))
    await assistant.try_commit(outbox.sweep, timeline.cutoff(BUTTON_DAYS * DAY))
    await assistant.try_commit(held.sweep, timeline.cutoff(BUTTON_DAYS * DAY))  # With its buttons.


async def _sweep_secrets(assistant: Assistant) -> None:
    """Those of skills that were removed from a shell."""
    store = assistant.skill_store
    await store.reload()
    for skill in await assistant.try_commit(secrets.skills):
        if skill.startswith(INSTALLED) and store.was_removed(skill.removeprefix(INSTALLED)):
            await assistant.try_commit(secrets.remove, None, skill)


async def _sweep_conversations(
    assistant: Assistant, timeline: Timeline, orphaned_before: float
) -> None:
    harness = assistant.harness
    on_disk = await asyncio.to_thread(_list_conversations, harness.folder, timeline)
    stored = {
        chat.conversation: chat.address
        for chat in await assistant.try_commit(chats.everyone)
        if chat.conversation
    }
    # A running turn's conversation is not on record, so another process's looks like an orphan.
    other = health.LOCK if assistant.channel.serves(TERMINAL) else health.TERMINAL_LOCK
    keep: set[str] = set()
    if await asyncio.to_thread(health.is_running, assistant.settings.data_dir, other):
        keep = on_disk - {id for id, address in stored.items() if assistant.channel.serves(address)}
    for chat in assistant.sessions.values():
        keep |= {request.conversation.id or "" for request in chat.worker.jobs}
    await harness.prune(keep | stored.keys(), older_than=orphaned_before)
    await harness.prune(keep, older_than=timeline.cutoff(CONVERSATION_DAYS * DAY))


def _list_conversations(harness: Path, timeline: Timeline) -> set[str]:
    """Their ids. One that is stamped in the future is stamped again."""
    files = list(harness.glob("conversations/*.db"))
    for file in files:
        with suppress(FileNotFoundError):
            if file.stat().st_mtime > timeline.future:
                os.utime(file)
    return {file.stem for file in files}


async def _sweep_unsent_files(assistant: Assistant, timeline: Timeline) -> None:
    waiting = {letter.outgoing.file for letter in await assistant.try_commit(outbox.pending)}
    folder = await asyncio.to_thread(spooled(assistant.settings.data_dir, "").resolve)
    await asyncio.to_thread(_delete_old, folder, timeline, DAY, lambda name: name not in waiting)


def _sweep_chats(data_dir: Path, timeline: Timeline) -> None:
    for id, folder in of_every_chat(data_dir).items():
        # Only the operator can have put a link on the way to it, such as to a larger disk.
        real = folder.resolve()
        with _step(f"Sweeping the files of chat {id}"):
            _delete_old(real / "scratch", timeline, SCRATCH_DAYS * DAY, bool)
            _delete_old(real / "workspace" / UPLOADS, timeline, UPLOAD_DAYS * DAY, _UPLOADED.match)


def _delete_old(
    root: Path, timeline: Timeline, age: float, chosen: Callable[[str], object]
) -> None:
    cutoff, causes = timeline.cutoff(age), set[str | None]()
    for entry in folders.walk(root, lambda _, error: causes.add(error.strerror)):
        if entry.is_folder or not chosen(entry.name):
            continue
        try:
            if entry.status.st_ctime < cutoff:
                entry.delete()
            elif entry.status.st_ctime > timeline.future:
                # Any change sets the ctime, and this one alters nothing else.
                times = entry.status.st_atime_ns, entry.status.st_mtime_ns
                os.utime(entry.name, ns=times, dir_fd=entry.parent, follow_symlinks=False)
        except OSError as error:
            causes.add(error.strerror)
    for cause in causes:  # Without the names, which are a chat's own words.
        log.warning("The sweep passed over something in %s: %s", root, cause)


async def _observe(assistant: Assistant) -> Timeline:
    file = assistant.settings.data_dir / "timeline.json"
    return await asyncio.to_thread(Timeline.observe, file, await assistant.db.run(stamps.newest))


@contextmanager
def _step(what: str) -> Iterator[None]:
    """A step that fails is logged, and the next one goes ahead."""
    try:
        yield
    except (SkillwingError, OSError) as error:
        log.error("%s failed: %s", what, error)
    except Exception:
        log.exception("%s failed", what)
