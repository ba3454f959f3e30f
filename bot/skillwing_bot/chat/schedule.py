"""Firing reminders and routines. Each fires in the transaction that moves it on, so only once."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from datetime import datetime
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from skillwing import Refused
from skillwing_bot.chat import clock_changes
from skillwing_bot.chat.assistant import Assistant
from skillwing_bot.chat.clock_changes import LATE_SECONDS, next_run
from skillwing_bot.chat.session import ChatSession
from skillwing_bot.messages import Address, Incoming, Outgoing, Person, Role
from skillwing_bot.store import Session, StoreError, outbox, reminders, transcript
from skillwing_bot.store.reminders import SET_ASIDE, Memo
from skillwing_bot.store.tables import Chat, Reminder

log = logging.getLogger(__name__)
MIN_INTERVAL_MINUTES = 5
BAD_SCHEDULE = (CronSimError, ValueError, TypeError, LookupError, OverflowError, OSError)
"""What a stored time, cron expression or zone raises when it is not one."""
_LOOK_AHEAD = 10  # Looking again this often follows a clock that is set, or a machine that slept.


def following(cron: str, zone: str, after: float) -> float:
    """The next moment that a cron expression names, on the zone's wall clock."""
    try:
        times = list(islice(CronSim(cron, datetime.fromtimestamp(after, ZoneInfo(zone))), 3))
    except CronSimError as error:
        raise Refused(
            f"{cron!r} is no cron expression: {error}. Write one like 0 9 * * 1-5."
        ) from error
    moments = [moment.timestamp() for moment in times]
    if not moments or any(b - a < MIN_INTERVAL_MINUTES * 60 for a, b in pairwise(moments)):
        raise Refused(f"It must come round, and at most every {MIN_INTERVAL_MINUTES} minutes.")
    return moments[0]


def spelt(moment: float, zone: str) -> str:
    return f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%a %Y-%m-%d %H:%M} {zone}"


async def keep(assistant: Assistant) -> None:
    known_offset = math.inf  # The clock may have been set while the bot was down.
    while True:
        assistant.reminders_changed.clear()
        now, started = time.time(), time.monotonic()
        if abs(now - started - known_offset) > LATE_SECONDS:
            await assistant.commit(_follow_the_clock, assistant, now)
            known_offset = now - started
        wake = now + _LOOK_AHEAD
        for address, reminder in await assistant.commit(reminders.due_before, wake):
            if reminder.due > now:
                wake = min(wake, reminder.due)
            elif assistant.channel.serves(address):
                await _fire_or_set_aside(assistant, address, reminder, now)
        with suppress(TimeoutError):
            async with asyncio.timeout(wake - now - (time.monotonic() - started)):
                await assistant.reminders_changed.wait()


def _follow_the_clock(session: Session, assistant: Assistant, now: float) -> None:
    for chat in reminders.chats_with_any(session):
        if not assistant.channel.serves(chat.address):
            continue
        memos = reminders.memos(session, chat.id)
        for reminder in reminders.of_chat(session, chat.id):
            memo = memos.pop(reminder.id, Memo())
            if reminder.due == SET_ASIDE:
                continue
            try:
                clock_changes.adjust_waiting(session, reminder, memo, now)
            except BAD_SCHEDULE:
                log.exception("Reminder %d cannot be scheduled, and is set aside", reminder.id)
                _set_aside(session, chat, reminder)
        for id, memo in memos.items():
            if memo.fired and clock_changes.fired_early(memo, now):
                reminders.put_back(session, chat.id, id, memo.fired)


async def _fire_or_set_aside(
    assistant: Assistant, address: Address, reminder: Reminder, now: float
) -> None:
    chat = await assistant.chat(address)
    try:
        await _fire(chat, reminder, now)
    except StoreError:
        raise  # The reminder is not to blame.
    except Exception:
        log.exception("Reminder %d cannot be fired, and is set aside", reminder.id)
        await assistant.commit(_set_aside, chat.record, reminder)


async def _fire(chat: ChatSession, reminder: Reminder, now: float) -> None:
    creator = Person(id=reminder.creator, name=reminder.creator_name)
    if chat.assistant.access.role(creator, chat.address) < Role.USER:
        await chat.assistant.commit(reminders.remove, chat.id, reminder.id)
        return
    late = ""
    if now - reminder.due > LATE_SECONDS:
        late = f" (late: it was due {spelt(reminder.due, reminder.zone)})"

    def move_on(session: Session) -> None:
        if reminder.repeat:
            after = max(now, reminder.due + MIN_INTERVAL_MINUTES * 60 - 1)
            reminders.postpone(session, reminder, next_run(reminder.repeat, reminder.zone, after))
        else:
            reminders.retire(session, reminder, now)
        if late or not reminder.routine:
            text = f"⏰ {'Routine: ' if reminder.routine else ''}{reminder.text}{late}"
            one_off = None if reminder.repeat or reminder.routine else reminder.id
            outbox.add(session, chat.record, Outgoing(text=text, reminder=one_off))
            transcript.add(session, chat.id, "note", f"The user was sent: {text}")

    context = f"[A routine that is due{late}. Do it now, and do not schedule it again.]"
    prompt = Incoming(
        sender=creator, text=reminder.text, context=context, verbatim=False, automatic=True
    )
    prompts = [prompt] if reminder.routine else []
    await chat.enqueue(*prompts, also=move_on)


def _set_aside(session: Session, chat: Chat, reminder: Reminder) -> None:
    reminders.postpone(session, reminder, SET_ASIDE)
    text = (
        "⚠️ I set this reminder aside, because its stored schedule or time zone cannot be used. "
        f"It will not fire. Ask me to set it again, and cancel it in /reminders.\n\n{reminder.text}"
    )
    outbox.add(session, chat, Outgoing(text=text))
