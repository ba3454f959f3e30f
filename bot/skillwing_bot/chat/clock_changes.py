"""Putting reminders right after the clock was set.

There is no telling whether the clock is wrong now or was wrong before. So the present clock is
believed, and each change is noted so that it can be undone when the clock is set again.
"""

from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim

from skillwing_bot.store import Session, reminders
from skillwing_bot.store.reminders import Memo
from skillwing_bot.store.tables import Reminder

LATE_SECONDS = 60
SMALL_STEP_SECONDS = 3 * 3600
"""As in cron, a clock that goes back by less than this repeats nothing that fired on time."""


def next_run(cron: str, zone: str, after: float) -> float:
    if moment := next(CronSim(cron, datetime.fromtimestamp(after, ZoneInfo(zone))), None):
        return moment.timestamp()
    raise ValueError(f"{cron!r} never comes round")


def adjust_waiting(session: Session, reminder: Reminder, memo: Memo, now: float) -> None:
    """Bring a reminder within reach if the clock has gone back, or undo that if it came forward."""
    overdue = reminder.due < now - LATE_SECONDS
    # A repeating one that is not overdue is on its schedule, and its former time is a later run.
    may_return = memo.former_due and (overdue or not reminder.repeat)
    if overdue and memo.fired and memo.fired_at < now:  # A clock that was behind put it back.
        reminders.retire(session, reminder, memo.fired_at)
    elif may_return and _within_reach(memo.former_due, reminder, memo, now):
        reminders.postpone(session, reminder, memo.former_due)
    elif not _within_reach(reminder.due, reminder, memo, now):
        reminders.bring_forward(session, reminder, _latest_due(reminder, memo, now))


def fired_early(memo: Memo, now: float) -> bool:
    """Whether a one-off reminder that has fired has its true time still to come."""
    if not memo.fired or memo.fired.due <= now:
        return False
    if memo.set_at > now + SMALL_STEP_SECONDS:
        return False  # The clock that fired it had also set it, so the two agreed.
    on_time = memo.fired_at - memo.fired.due <= LATE_SECONDS
    return not on_time or memo.fired.due > now + SMALL_STEP_SECONDS


def _within_reach(due: float, reminder: Reminder, memo: Memo, now: float) -> bool:
    return due <= _latest_due(reminder, memo, now + SMALL_STEP_SECONDS)


def _latest_due(reminder: Reminder, memo: Memo, now: float) -> float:
    """The furthest off that it can rightly be. One that names a date can be at any time."""
    if reminder.repeat:
        return next_run(reminder.repeat, reminder.zone, now)
    return now + memo.delay if memo.delay else reminder.due
