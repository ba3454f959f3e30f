"""How a feature plugs in: one module with a `feature` object and decorated functions."""

from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from skillwing import Agent, Capability, Event, McpServer, SkillwingError, Subagent, Tool
from skillwing_bot.messages import Button, Role
from skillwing_bot.settings import Settings

if TYPE_CHECKING:
    from skillwing_bot.chat.assistant import Assistant
    from skillwing_bot.chat.request import Request
    from skillwing_bot.chat.session import ChatSession

type Handle = Callable[[Request], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class Handler:
    """One that is `queued` waits its turn in the chat; any other runs at once, beside a turn."""

    name: str
    handle: Handle
    role: Role
    queued: bool
    description: str = ""


class Slot[F: Callable[..., Any]](list[F]):
    """A decorator that collects the functions called at one point."""

    def __call__(self, function: F) -> F:
        self.append(function)
        return function


class Feature:
    """A handler or tool reports a failure by raising a `SkillwingError`."""

    def __init__(self) -> None:
        self.commands: dict[str, Handler] = {}
        self.actions: dict[str, Handler] = {}
        self._tools: list[tuple[Tool, Callable[[Settings], bool]]] = []
        self.startup = Slot[Callable[["Assistant"], Awaitable[None]]]()
        """Runs before the first message is taken. An error stops the start."""
        self.service = Slot[Callable[["Assistant"], Coroutine[Any, Any, None]]]()
        """Runs in the background for as long as the assistant does."""
        self.capabilities = Slot[
            Callable[["ChatSession"], Iterable[Capability | Subagent | McpServer]]
        ]()
        self.on_agent = Slot[Callable[["ChatSession", Agent], None]]()
        """Called with each new agent, to add hooks or policies."""
        self.instructions = Slot[Callable[["ChatSession"], str]]()
        """A line for the model's instructions. It must rarely change, or nothing is cached."""
        self.background = Slot[Callable[["ChatSession"], Awaitable[str]]]()
        """Text for the start of each conversation."""
        self.notes = Slot[Callable[["Request"], str]]()
        """A line that goes ahead of each message."""
        self.on_event = Slot[Callable[["Request", Event], Awaitable[None]]]()
        self.on_answer = Slot[Callable[["Request", str], Awaitable[None]]]()
        """Called once the answer is in the outbox."""
        self.remedies = Slot[Callable[["Request", SkillwingError], Awaitable[Sequence[Button]]]]()
        """More buttons for the message that explains a failed turn."""
        self.claim = Slot[Callable[["Request"], Awaitable[bool]]]()
        """Sees each message or unknown command ahead of the model. True if it dealt with it."""
        self.on_stop = Slot[Callable[["Request"], Awaitable[str]]]()
        """Ends what a chat has running outside its turn, and returns a line about it, or ""."""
        self.on_forget = Slot[Callable[["ChatSession"], Awaitable[None]]]()
        """Erases what a chat has outside its folder and the database."""
        self.status = Slot[Callable[["ChatSession"], Awaitable[str]]]()
        """A line for /status."""
        self.menu = Slot[Callable[["Assistant"], Iterable[tuple[str, str]]]]()
        """More commands for Telegram's menu, as names and descriptions."""

    def command[H: Handle](
        self, name: str, description: str = "", *, role: Role = Role.USER, queued: bool = False
    ) -> Callable[[H], H]:
        """Without a description it is left out of /help and the menu."""

        def add(handle: H) -> H:
            self.commands[name] = Handler(name, handle, role, queued, description)
            return handle

        return add

    def action[H: Handle](
        self, name: str, *, role: Role = Role.USER, queued: bool = False
    ) -> Callable[[H], H]:
        """What a `Button` with this action does. Its argument arrives as `request.text`."""

        def add(handle: H) -> H:
            self.actions[name] = Handler(name, handle, role, queued)
            return handle

        return add

    def tool[F: Callable[..., Any]](
        self,
        *,
        deferred: bool = False,
        runs_commands: bool = False,
        when: Callable[[Settings], bool] = lambda _: True,
    ) -> Callable[[F], F]:
        """A tool of the model's. A `Context` parameter gives it the request."""

        def add(function: F) -> F:
            self._tools.append(
                (Tool(function, deferred=deferred, runs_commands=runs_commands), when)
            )
            return function

        return add

    def tools(self, settings: Settings) -> list[Tool]:
        return [tool for tool, when in self._tools if when(settings)]

    @classmethod
    def of(cls, features: Iterable[Feature]) -> Feature:
        """All of them as one."""
        whole = cls()
        for feature in features:
            for name, part in vars(feature).items():
                mine = getattr(whole, name)
                mine.update(part) if isinstance(part, dict) else mine.extend(part)
        return whole
