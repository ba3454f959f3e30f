"""What every stand-in shares: a loopback port, and a way to wait for something to happen."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

from aiohttp import web

Json = dict[str, Any]


class LoopbackServer(ABC):
    """Use with `async with`; `url` is then the server's root, on a free port of 127.0.0.1.

    An exception in a handler is raised again on exit, so a broken script fails its test.
    """

    url: str

    def __init__(self) -> None:
        self._changed = asyncio.Event()
        self._crash: Exception | None = None

    @abstractmethod
    async def handle(self, request: web.Request) -> web.StreamResponse:
        """Answer a request to any path. Cancelled if the client goes away."""

    def notify(self) -> None:
        """Have every `wait` look again. Call it after changing state."""
        self._changed.set()
        self._changed = asyncio.Event()

    async def wait[T](self, predicate: Callable[[], T | None], timeout: float | None = 30) -> T:
        """Return the predicate's first truthy value, or raise TimeoutError."""
        async with asyncio.timeout(timeout):
            while not (value := predicate()):
                await self._changed.wait()
        return value

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=128 << 20)
        app.router.add_route("*", "/{path:.*}", self._serve)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=512).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()
        if self._crash:
            raise self._crash

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        try:
            return await self.handle(request)
        except web.HTTPException:
            raise
        except ConnectionError:  # The client hung up, as a stopped agent does.
            return web.Response(status=499)
        except Exception as error:
            self._crash = self._crash or error
            raise
        finally:
            self.notify()
