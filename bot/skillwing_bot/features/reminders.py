"""Setting, listing and cancelling reminders and routines, in the chat's time zone."""

import asyncio
import time
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim

from skillwing import Refused
from skillwing.text import one_line
from skillwing_bot.chat import paging, schedule
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import Context, Request
from skillwing_bot.messages import Role
from skillwing_bot.store import reminders
from skillwing_bot.store.reminders import MAX_REMINDERS, SET_ASIDE, Memo
from skillwing_bot.store.tables import Reminder

feature = Feature()
feature.service(schedule.keep)
ZONE = "zone"


@feature.tool(deferred=True)
async def set_reminder(
    context: Context,
    text: str,
    at: datetime | None = None,
    in_minutes: float = 0,
    cron: str = "",
    routine: bool = False,
    zone: str = "",
) -> str:
    """Send `text` at a local ISO time, in some minutes, or on a 5-field cron. A `routine` gives it
    to you as a task. `zone` is IANA, once the user has said."""
    request, chat = context.state, context.state.chat
    request.require(Role.USER)
    if not text.strip() or sum(map(bool, (at, in_minutes, cron))) != 1:
        raise Refused("Give a text, and exactly one of at, in_minutes and cron.")
    if zone:
        await chat.prefer(ZONE, await _zone(zone))
    if not (zone := chat.preferences.get(ZONE, "")) and not in_minutes:
        raise Refused("The time zone is unknown. Ask the user where they are, then pass `zone`.")
    zone, now = zone or "UTC", time.time()
    if cron:
        due = schedule.following(cron, zone, now)
    elif at:
        due = at.replace(tzinfo=at.tzinfo or ZoneInfo(zone)).timestamp()
    else:
        due = now + in_minutes * 60
    if not now < due < now + 100 * 365 * 86400:
        raise Refused(f"That is in the past or too far off. It is now {schedule.spelt(now, zone)}.")
    if len(await request.assistant.commit(reminders.of_chat, chat.id)) >= MAX_REMINDERS:
        raise Refused(f"This chat has {MAX_REMINDERS} reminders. Cancel some with /reminders.")
    reminder = Reminder(
        chat_id=chat.id,
        creator=request.sender.id,
        creator_name=request.sender.name,
        text=text,
        routine=routine,
        due=due,
        repeat=cron or None,
        zone=zone,
    )
    await request.will(f"setting a reminder: {text}")
    memo = Memo() if cron else Memo(set_at=now, delay=in_minutes * 60)
    await request.assistant.commit(reminders.add, reminder, memo)
    request.assistant.reminders_changed.set()
    return f"Set as {reminder.id}: {_line(reminder)}"


@feature.tool(deferred=True)
async def list_reminders(context: Context, cancel: int = 0) -> str:
    """List reminders, after cancelling the one with that number."""
    request = context.state
    if cancel:
        request.require(Role.USER)
        await request.assistant.commit(reminders.remove, request.chat.id, cancel)
    lines = await _lines(request)
    return "\n".join(f"{id}: {line}" for id, line in lines.items()) or "There are none."


@feature.notes
def local_time(request: Request) -> str:
    """The harness adds only the server's clock."""
    zone = request.chat.preferences.get(ZONE)
    return f"[The user's time: {schedule.spelt(time.time(), zone)}]" if zone else ""


@feature.command("reminders", "Reminders and routines")
@feature.action("reminders")
async def show(request: Request, page: str = "") -> None:
    lines = await _lines(request)
    text, buttons = paging.numbered(lines, page or request.text, "reminders", "Cancel")
    await request.show(text or "There are no reminders. Say “remind me at 9 to…”.", buttons)


@feature.action("reminders.drop")
async def cancel(request: Request) -> None:
    page, id = request.text.split()
    await request.assistant.commit(reminders.remove, request.chat.id, int(id))
    await show(request, page)


@feature.command("timezone", "Your time zone")
async def timezone(request: Request) -> None:
    if request.text:
        await request.chat.prefer(ZONE, await _zone(request.text))
    zone = request.chat.preferences.get(ZONE)
    now = f"Your time is set to {schedule.spelt(time.time(), zone)}." if zone else "No zone is set."
    await request.say(f"{now} To change it for new reminders, send /timezone and your city.")


async def _lines(request: Request) -> dict[int, str]:
    found = await request.assistant.commit(reminders.of_chat, request.chat.id)
    return {reminder.id: _line(reminder) for reminder in found}


def _line(reminder: Reminder) -> str:
    kind = "Routine, " if reminder.routine else ""
    return f"{kind}{_when(reminder)}: {one_line(reminder.text, 200)}"


def _when(reminder: Reminder) -> str:
    if reminder.due == SET_ASIDE:
        return "Set aside, and will not fire"
    try:
        when = schedule.spelt(reminder.due, reminder.zone)
        if reminder.repeat:
            when += f" ({CronSim(reminder.repeat, datetime.now()).explain()})"
    except schedule.BAD_SCHEDULE:
        return "Its schedule cannot be read, so cancel it and set it again"
    return when


async def _zone(name: str) -> str:
    if zone := (await asyncio.to_thread(_zones)).get(name.strip().lower().replace(" ", "_")):
        return zone
    raise Refused(f"{name} is not a time zone that I know. Give one such as Europe/Rome.")


@cache
def _zones() -> dict[str, str]:
    """By name, and by city."""
    zones = sorted(zone for zone in available_timezones() if not zone.startswith("Etc/GMT"))
    return {name.lower(): zone for zone in zones for name in (zone.rpartition("/")[2], zone)}
