"""Firing reminders and routines. Each fires in the transaction that moves it on, so only once."""

import asyncio
import time
from contextlib import suppress
from datetime import datetime
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from skillwing import Refused
from skillwing_bot.chat.assistant import Assistant
from skillwing_bot.messages import Address, Incoming, Outgoing, Person, Role
from skillwing_bot.store import Session, outbox, reminders, transcript
from skillwing_bot.store.tables import Reminder

LATE_SECONDS = 60
MIN_INTERVAL_MINUTES = 5
_LOOK_AHEAD = 60  # Looking again this often follows a clock that is set, or a machine that slept.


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
    while True:
        assistant.reminders_changed.clear()
        wake = time.time() + _LOOK_AHEAD
        for address, reminder in await assistant.commit(reminders.due_before, wake):
            if reminder.due > time.time():
                wake = min(wake, reminder.due)
            elif assistant.channel.serves(address):
                await _fire(assistant, address, reminder)
        with suppress(TimeoutError):
            async with asyncio.timeout(wake - time.time()):
                await assistant.reminders_changed.wait()


async def _fire(assistant: Assistant, address: Address, reminder: Reminder) -> None:
    chat, now = await assistant.chat(address), time.time()
    creator = Person(id=reminder.creator, name=reminder.creator_name)
    late = f" (late: it was due {spelt(reminder.due, reminder.zone)})" * (
        now - reminder.due > LATE_SECONDS
    )
    allowed = assistant.access.role(creator, address) >= Role.USER

    def move_on(session: Session) -> None:
        if reminder.repeat and allowed:
            after = max(now, reminder.due + MIN_INTERVAL_MINUTES * 60 - 1)
            local = datetime.fromtimestamp(after, ZoneInfo(reminder.zone))
            reminders.postpone(
                session, reminder.id, next(CronSim(reminder.repeat, local)).timestamp()
            )
        else:
            reminders.remove(session, chat.id, reminder.id)
        if allowed and (late or not reminder.routine):
            text = f"⏰ {'Routine: ' * reminder.routine}{reminder.text}{late}"
            outbox.add(session, chat.record, Outgoing(text=text))
            transcript.add(session, chat.id, "note", f"The user was sent: {text}")

    context = f"[A routine that is due{late}. Do it now, and do not schedule it again.]"
    prompt = Incoming(
        sender=creator, text=reminder.text, context=context, verbatim=False, automatic=True
    )
    await chat.enqueue(*[prompt] * (reminder.routine and allowed), also=move_on)
