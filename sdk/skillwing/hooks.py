"""Functions that watch an agent, and functions that decide for it."""

import logging
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, overload

from skillwing.errors import Refused
from skillwing.events import Reply, ToolCall, ToolEnded
from skillwing.media import Media
from skillwing.tools import settled

log = logging.getLogger(__name__)

type Decide[E] = Callable[[E], E | Awaitable[E | None] | None]


class Deciders[E]:
    """A decorator that adds a deciding hook.

    Each hook in turn returns a replacement, returns None to change nothing, or raises `Refused`.
    Any other exception refuses too.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.functions: list[Decide[E]] = []

    def __call__(self, function: Decide[E]) -> Decide[E]:
        self.functions.append(function)
        return function

    async def decide(self, value: E) -> E:
        for function in self.functions:
            try:
                changed: Any = await settled(function(value))
                if isinstance(value, tuple) and isinstance(changed, str):
                    changed = (changed,)
                if not isinstance(changed, type(value) | None):
                    raise TypeError(f"It must return a {type(value).__name__} or None: {changed!r}")
            except Refused:
                raise
            except Exception as error:
                log.exception("A %s hook failed", self.name)
                raise Refused(f"A {self.name} hook failed. Its error is in the log.") from error
            value = value if changed is None else changed
        return value


class Hooks:
    """The hooks of one agent, which inherits these methods."""

    def __init__(self) -> None:
        self.before_prompt = Deciders[tuple[str | Media, ...]]("before_prompt")
        self.after_prompt = Deciders[Reply[Any]]("after_prompt")
        self.before_tool = Deciders[ToolCall]("before_tool")
        self.after_tool = Deciders[ToolEnded]("after_tool")
        self._observers: dict[str, list[Callable[[Any], object]]] = defaultdict(list)

    @overload
    def on[F: Callable[[Any], object]](self, event: type | str) -> Callable[[F], F]: ...
    @overload
    def on[E](self, event: type[E], observer: Callable[[E], object]) -> None: ...
    @overload
    def on(self, event: str, observer: Callable[[Any], object]) -> None: ...
    def on(self, event: type | str, observer: Callable[[Any], object] | None = None) -> Any:
        """Watch an event, given as its class, as its name (`"tool_started"`) or as `"*"`."""

        def add[F: Callable[[Any], object]](function: F) -> F:
            self._observers[event if isinstance(event, str) else event_name(event)].append(function)
            return function

        if observer is None:
            return add
        add(observer)
        return None

    async def emit(self, event: object, payload: object = None) -> None:
        """Give observers an event object, or the payload of a name. One that fails is logged."""
        kind: type = type(event)
        name, value = (event, payload) if isinstance(event, str) else (event_name(kind), event)
        for observer in (*self._observers.get(name, ()), *self._observers.get("*", ())):
            try:
                await settled(observer(value))
            except Exception:
                log.exception("An observer of %s failed", name)


@cache
def event_name(kind: type) -> str:
    """`ToolStarted` is named `tool_started`."""
    return re.sub(r"(?<!^)(?=[A-Z])", "_", kind.__name__).lower()
