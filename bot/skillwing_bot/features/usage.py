"""/usage and /budget."""

import re
from datetime import UTC, datetime, timedelta

from skillwing import SkillwingError
from skillwing_bot.chat.budget import OverBudget, today
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Address, Button, Role
from skillwing_bot.store import spending

feature = Feature()
_SCALES = {"k": 1e3, "m": 1e6}


@feature.command("usage", "Tokens used, and the budget", role=Role.MEMBER)
async def usage(request: Request) -> None:
    assistant, chat = request.assistant, request.chat
    month_ago = (datetime.now(UTC) - timedelta(days=29)).date().isoformat()
    day = await assistant.commit(spending.used, chat.space_peers, today(), today())
    month = await assistant.commit(spending.used, chat.space_peers, month_ago, today())
    (_, _, own), (_, everyone, total) = assistant.budget.limits(chat)
    lines = [
        f"This chat today (UTC): {day.total:,} of {own:,} tokens",
        f"{day.input:,} in ({day.cached:,} cached), {day.output:,} out",
        f"Last 30 days: {month.total:,}",
    ]
    if request.role is Role.OWNER:
        lines.append(f"All chats today: {everyone:,} of {total:,}")
        lines.append("Change with /budget chat 8M or /budget total 40M.")
    await request.say("\n".join(lines))


@feature.command("budget", "Set a daily token budget", role=Role.OWNER)
@feature.action("budget", role=Role.OWNER)
async def budget(request: Request) -> None:
    """`/budget chat 8M`, `/budget total 40M`, or for another private chat `/budget 12345 8M`."""
    scope, _, amount = request.text.lower().partition(" ")
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)\s*([km]?)", re.sub(r"[,_]", "", amount.strip()))
    chat = request.chat
    if re.fullmatch(r"-?\d{1,18}", scope) and request.assistant.access.allows(int(scope)):
        chat, scope = await request.assistant.chat(Address(int(scope))), "chat"
        await chat.prepare()
    if not found or scope not in ("chat", "total"):
        raise SkillwingError(
            "Write /budget chat 8M for this chat, /budget total 40M for all, "
            "or an allowed chat's id in place of “chat”."
        )
    tokens = int(float(found[1]) * _SCALES.get(found[2], 1))
    if request.incoming.action:  # The button promises a raise, and may be older than one.
        sizes = {name: size for name, _, size in request.assistant.budget.limits(chat)}
        tokens = max(tokens, sizes[scope])
    await request.assistant.budget.set(chat, scope, tokens)
    which = "This chat's" if chat is request.chat else f"Chat {chat.address.peer}'s"
    whose = which if scope == "chat" else "The overall"
    await request.say(f"{whose} daily budget is now {tokens:,} tokens.")


@feature.remedies
async def raise_it(request: Request, error: SkillwingError) -> list[Button]:
    if not isinstance(error, OverBudget) or request.role is not Role.OWNER:
        return []
    argument = f"{error.scope} {error.doubled}"
    return [Button(label="Raise the budget", action="budget", argument=argument, closes=False)]
