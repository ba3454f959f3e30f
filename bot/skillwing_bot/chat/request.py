"""One piece of work for a chat: some messages, a command or a pressed button."""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from skillwing import Agent, Refused, Skill, ToolContext, Usage
from skillwing.text import one_line
from skillwing_bot.chat.budget import OverBudget
from skillwing_bot.chat.view import View
from skillwing_bot.messages import Button, Incoming, Outgoing, Role
from skillwing_bot.store import Session, inbox, on_rollback, outbox
from skillwing_bot.store.inbox import Row

if TYPE_CHECKING:
    from skillwing_bot.chat.conversation import Conversation
    from skillwing_bot.chat.session import ChatSession

Buttons = Sequence[Sequence[Button]]
_WHO = {Role.USER: "a user whom the owner has let in", Role.OWNER: "the owner"}


@dataclass(slots=True, eq=False)
class OpenQuestion:
    text: str
    holds: int | None
    """The person whose later messages in this chat wait until they have answered it, if any."""
    told: bool = False
    """That person knows why their messages wait."""


class Request:
    """It has its sender's rights, and settles exactly the inbox rows it was given."""

    def __init__(self, chat: ChatSession, rows: list[Row]) -> None:
        self.chat, self.assistant, self.rows = chat, chat.assistant, rows
        self.id = rows[0].place
        self.sender = rows[0].incoming.sender
        self.effects = list(rows[0].effects)
        """What has been done for this request that doing again would repeat."""
        self.starts: tuple[Skill, str] | None = None
        """A skill that the sender called as a command, and its arguments."""
        self.skill: Skill | None = None
        """The last skill that was loaded for it."""
        self.files: dict[int, str] = {}
        """For each row with a file, a line that tells the model where it is."""
        self.view = View(time.monotonic())
        self.used = self._billed = Usage()
        """Its tokens so far. Only the database's thread changes how many of them are billed."""
        self.over_budget: OverBudget | None = None
        """Why its turn was stopped ahead of a tool."""
        self.settled = False
        self.to_model = False
        """It has become a turn of the model's."""
        self.waiting: list[OpenQuestion] = []
        self.own_conversation: Conversation | None = None
        """The conversation that its turn began in, if the chat has since moved on to another."""
        self.alone = AsyncExitStack()
        """Holds `Assistant.suspects`, after two crashes."""
        self.showing = False

    @property
    def incoming(self) -> Incoming:
        return self.rows[0].incoming

    @property
    def conversation(self) -> Conversation:
        return self.own_conversation or self.chat.conversation

    @property
    def text(self) -> str:
        """A command's arguments, a button's argument, or the first message's text."""
        return self.incoming.arguments

    @property
    def role(self) -> Role:
        return self.assistant.access.role(self.sender, self.chat.address)

    def require(self, role: Role) -> None:
        if self.role < role:
            raise Refused(f"Only {_WHO.get(role, 'a member')} can do that. Ask them to.")

    async def say(self, text: str, buttons: Buttons = (), **options: Any) -> None:
        """Send a message. The text stays as written, unless `markdown=True`."""
        await self.chat.post(Outgoing(text=text, buttons=buttons, **options))

    async def show(self, text: str, buttons: Buttons = (), **options: Any) -> None:
        """As `say`, but for a pressed button it replaces the message that had the button."""
        replaces = self.incoming.message_id if self.incoming.action else None
        await self.say(text, buttons, replaces=replaces, **options)

    async def ask(
        self,
        text: str,
        choices: Sequence[str] = ("Allow", "Deny"),
        *,
        role: Role = Role.USER,
        extra: Sequence[Button] = (),
    ) -> int | None:
        """Wait for the sender to pick one, consent first. None if the question expired.

        A question for the owner goes to the owner. One above the sender's rights is refused.
        """
        return await self.assistant.questions.ask(self, text, choices, role, extra)

    async def will(self, effect: str) -> None:
        """Record a side effect before causing it, so that recovery never repeats it unasked."""
        self.effects.append(one_line(effect, 200))
        await self.assistant.commit(inbox.change, self.rows[:1], effects=list(self.effects))

    def bill(self, session: Session) -> None:
        """Within a transaction: charge the tokens that are not charged yet."""
        before, self._billed = self._billed, self.used
        on_rollback(session, lambda: setattr(self, "_billed", before))
        self.assistant.budget.charge(session, self.chat, self._billed - before)

    async def pay(self) -> None:
        """Bill it, and raise if a budget is then used up."""
        await self.assistant.commit(self.bill)
        self.assistant.budget.check(self.chat)

    def display(self, view: View | None = None) -> None:
        self.view = view or self.view
        if self.chat.worker.request is self:  # A chat has one view, and it is the running turn's.
            self.showing = True
            shown = None if self.waiting or self.settled else self.view
            self.assistant.channel.show(self.chat.address, shown)

    def busy(self, activity: str) -> None:
        """Show a status line. Only for a turn or a queued handler, since a chat has one."""
        self.display(replace(self.view, activity=activity))

    def clocks_stopped(self) -> AbstractContextManager[None]:
        """For a wait that is not the model's doing, and must not count against its turn."""
        return self.conversation.waiting() if self.to_model else nullcontext()

    @asynccontextmanager
    async def paused(self, question: OpenQuestion) -> AsyncIterator[None]:
        """While a person is asked, its clocks stand still and the chat goes on without it."""
        # Nothing of it runs until a person acts, so it is no longer suspected of the crashes.
        await self.alone.aclose()
        await self.assistant.commit(inbox.change, self.rows, attempts=0)
        with self.clocks_stopped():
            self.waiting.append(question)
            try:
                if self.showing:
                    self.display()
                self.chat.worker.wake()
                yield
            finally:
                self.waiting.remove(question)
            await self.chat.worker.resume(self)

    async def settle(
        self, *outgoing: Outgoing, also: Callable[[Session], object] | None = None
    ) -> None:
        """Close the rows, post the last messages and do `also`, all or nothing."""
        self.settled = True
        rows, turn = list(self.rows), self.id if self.to_model else None

        def close(session: Session) -> None:
            inbox.change(session, rows, done=True, turn=turn)
            for each in outgoing:
                outbox.add(
                    session, self.chat.record, each.model_copy(update={"final": self.showing})
                )
            if also:
                also(session)

        await self.assistant.commit(close)


def served_by(agent: Agent) -> Request:
    """For hooks: the request of an agent's turn, which need not be the one its chat is running."""
    assert isinstance(agent.state, Request)
    return agent.state


Context = ToolContext[Request]
"""The type of a tool's parameter through which `context.state` is the request it serves."""
