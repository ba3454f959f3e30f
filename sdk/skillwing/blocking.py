"""The agent for code with no `async`: each call runs on one background event loop."""

import asyncio
import os
import threading
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Generator
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from typing import Any, Concatenate, Self, overload

from skillwing.agent import Agent, Part
from skillwing.errors import UsageError
from skillwing.events import Event, Reply
from skillwing.skills import Skill

_THREAD = "skillwing"
_starting = threading.Lock()


def _takes_arguments_of[**P](
    _: Callable[P, Agent],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, P], None]]:
    return lambda function: function


class BlockingAgent:
    """An `Agent` whose methods wait. It takes the same arguments and has the same attributes.

    It works where a loop already runs, as in a notebook. Hooks and async tools run on the
    background loop, where they must await `aio`, the agent itself, instead of calling this.
    """

    aio: Agent

    @_takes_arguments_of(Agent)
    def __init__(self, **options: Any) -> None:
        vars(self)["aio"] = Agent(**options)
        # At exit there is nothing to do: the harness ends with this process.
        weakref.finalize(self, _submit, _loop(), self.aio.close).atexit = False

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "aio"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.aio, name, value)

    def __enter__(self) -> Self:
        _run(self.aio.__aenter__)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @overload
    def ask(self, *prompt: Part, context: str = "") -> Reply[None]: ...
    @overload
    def ask[T](self, *prompt: Part, output: type[T], context: str = "") -> Reply[T]: ...
    def ask(self, *prompt: Part, output: Any = None, context: str = "") -> Reply[Any]:
        return _run(lambda: self.aio.ask(*prompt, output=output, context=context))

    def stream(self, *prompt: Part, output: Any = None, context: str = "") -> Generator[Event]:
        events = self.aio.stream(*prompt, output=output, context=context)
        try:
            while event := _run(lambda: anext(events, None)):
                yield event
        finally:
            _run(events.aclose)

    def steer(self, text: str) -> bool:
        return _run(lambda: self.aio.steer(text))

    def stop(self) -> bool:
        return _run(self.aio.stop)

    def emit(self, event: object, payload: object = None) -> None:
        _run(lambda: self.aio.emit(event, payload))

    def add_skill(self, source: str | Path) -> list[Skill]:
        return _run(lambda: self.aio.add_skill(source))

    def add_inline_skill(self, name: str, description: str, instructions: str) -> Skill:
        return _run(lambda: self.aio.add_inline_skill(name, description, instructions))

    def reset(self) -> None:
        _run(self.aio.reset)

    def close(self) -> None:
        _run(self.aio.close)


def _run[T](start: Callable[[], Awaitable[T]]) -> T:
    """Wait for the result. Ctrl-C cancels the work, and is raised once that has cleaned up."""
    if threading.current_thread().name == _THREAD:
        raise UsageError("A hook or async tool cannot block. Use `await agent.aio...` in it.")
    began, over = threading.Event(), threading.Event()

    async def work() -> T:
        began.set()
        try:
            return await start()
        finally:
            over.set()

    future = _submit(_loop(), work)
    try:
        return future.result()
    finally:
        if future.cancel() and began.is_set():
            over.wait()


def _submit[T](
    loop: asyncio.AbstractEventLoop, start: Callable[[], Coroutine[Any, Any, T]]
) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(start(), loop)


def _loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _loop_of(os.getpid())  # A forked child has no such thread, and starts its own.


@cache
def _loop_of(pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
    return loop
