"""Daily token budgets, for each space and for all of them."""

from collections import Counter
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

from skillwing import SkillwingError, Usage
from skillwing_bot.messages import Address, Outgoing
from skillwing_bot.store import Session, chats, on_rollback, outbox, spending

if TYPE_CHECKING:
    from skillwing_bot.chat.assistant import Assistant
    from skillwing_bot.chat.session import ChatSession

WARN_AT = 0.8
KEY = "budget"


class OverBudget(SkillwingError):
    def __init__(self, scope: str, used: int, limit: int, peer: int) -> None:
        self.scope, self.doubled = scope, 2 * max(used, limit)
        whose = "This chat's" if scope == "chat" else "The overall"
        target = peer if scope == "chat" and peer > 0 else scope
        super().__init__(
            f"{whose} daily budget of {limit:,} tokens is used up. It starts again at midnight "
            f"UTC, or the owner can raise it with /budget {target} {self.doubled}."
        )


def today() -> str:
    return datetime.now(UTC).date().isoformat()


class Budget:
    def __init__(self, assistant: Assistant) -> None:
        self._assistant = assistant
        self._day = ""
        self._used: Counter[int | None] = Counter()
        """Tokens by peer, so of all its topics together. Under None are those of every chat."""
        self._sizes: dict[int, int] = {}
        self.total = assistant.settings.total_budget

    async def load(self) -> None:
        self._day = today()
        self._used = Counter(await self._assistant.db.run(spending.totals, self._day))
        self._used[None] = await self._assistant.db.run(spending.total, self._day)
        stored = await self._assistant.db.run(chats.preferring, KEY)
        self._sizes = {address.peer: int(size) for address, size in stored}
        self.total = int(await self._assistant.db.run(chats.setting, KEY) or self.total)

    def limits(self, chat: ChatSession) -> list[tuple[str, int, int]]:
        """Each budget that applies: its scope, what is used of it today, and its size."""
        if self._day != today():
            self._day, self._used = today(), Counter()
        size = self._sizes.get(chat.space, self._assistant.settings.chat_budget)
        used = sum(self._used[peer] for peer in set(chat.space_peers))
        return [("chat", used, size), ("total", self._used[None], self.total)]

    def check(self, chat: ChatSession) -> None:
        for scope, used, limit in self.limits(chat):
            if used >= limit:
                raise OverBudget(scope, used, limit, 0 if chat.is_owners else chat.address.peer)

    def charge(self, session: Session, chat: ChatSession, usage: Usage) -> None:
        """Within a transaction: count tokens, and warn when a budget is nearly used."""
        if not usage.total:
            return
        before = self.limits(chat)
        spending.add(session, self._day, chat.id, usage)
        self._used.update(added := {chat.address.peer: usage.total, None: usage.total})
        on_rollback(session, partial(self._used.subtract, added))
        for scope, used, limit in before:
            if used < limit * WARN_AT <= used + usage.total:
                whose = "this chat's" if scope == "chat" else "the overall"
                share = min(1, (used + usage.total) / limit)
                text = f"{share:.0%} of {whose} daily token budget is used. See /usage."
                outbox.add(session, chat.record, Outgoing(text=f"⚠️ {text}"))

    async def set(self, chat: ChatSession, scope: str, tokens: int) -> None:
        if scope == "chat":
            await (await self._assistant.chat(Address(chat.space))).prefer(KEY, str(tokens))
            self._sizes[chat.space] = tokens
        else:
            await self._assistant.commit(chats.set_setting, KEY, str(tokens))
            self.total = tokens
