"""The server: checks a call as Gemini would, records it and plays the next reply."""

import asyncio
import json
import re
from collections import deque
from collections.abc import Callable

from aiohttp import web

from skillwing.testing.replies import Blocked, Cut, Failure, Reply, Wait, fails
from skillwing.testing.request import Request, from_gemini, from_openai
from skillwing.testing.server import Json, LoopbackServer
from skillwing.testing.wire import Gemini, OpenAI, error_body

MODELS_PATH = re.compile(
    r"/v1(?:beta1?)?(?:/projects/[^/]+/locations/[^/]+)?(?P<vertex>/publishers/google)?"
    r"/models(?:/(?P<name>[^/:]+)(?::(?P<verb>generateContent|streamGenerateContent))?)?"
)
BAD_KEY = Failure(400, "API key not valid. Please pass a valid API key.", reason="API_KEY_INVALID")
NO_KEY = Failure(403, "Method doesn't allow unregistered callers. Please use an API key.")


class ScriptedModel(LoopbackServer):
    """Gemini, Vertex AI and an OpenAI-compatible server at `url`, answering from a script.

    `models` is what the server lists; a call to any model is answered. `reply` answers
    whenever the script is empty.
    """

    def __init__(self, key: str = "scripted-model-key") -> None:
        super().__init__()
        self.key = key
        self.models = ["gemini-3.8-flash", "gemini-3.5-flash-lite", "gemini-4-hydrogen"]
        self.requests: list[Request] = []
        self.reply: Callable[[Request], Reply] = _ran_out
        self._script: deque[Reply] = deque()

    @property
    def env(self) -> dict[str, str]:
        """The variables that point Skillwing and google-genai at this server."""
        return {"GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_KEY": self.key}

    def script(self, *replies: Reply) -> None:
        """Queue one reply for each of the coming model calls."""
        self._script.extend(replies)

    async def request(
        self, match: str | Callable[[Request], object] = "", timeout: float = 30
    ) -> Request:
        """Return the first request, past or future, that holds a text or satisfies a predicate."""
        fits = (lambda request: match in request.text) if isinstance(match, str) else match
        try:
            return await self.wait(lambda: next(filter(fits, self.requests), None), timeout)
        except TimeoutError:
            prompts = [request.prompt for request in self.requests]
            raise AssertionError(f"No request matched {match!r}. Prompts: {prompts}") from None

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if request.path.endswith("/chat/completions"):
            call = from_openai(await request.read())
            return await self._answer(request, OpenAI(call, stream=bool(call.body.get("stream"))))
        if not (path := MODELS_PATH.fullmatch(request.path)):
            return _error(Failure(404))
        key = request.headers.get("x-goog-api-key") or request.query.get("key")
        if key and key != self.key:
            return _error(BAD_KEY)
        if not key and request.path == "/v1/models":  # As a local server, which takes no key.
            listed = [{"id": name, "object": "model"} for name in self.models]
            return web.json_response({"object": "list", "data": listed})
        if not key and not (path["vertex"] and "Authorization" in request.headers):
            return _error(NO_KEY)
        if not path["verb"]:
            return self._describe(path["name"], vertex=bool(path["vertex"]))
        call = from_gemini(path["name"], await request.read())
        return await self._answer(request, Gemini(call, stream=path["verb"].startswith("stream")))

    def _describe(self, name: str | None, *, vertex: bool) -> web.Response:
        prefix = "publishers/google/models/" if vertex else "models/"
        methods = {"supportedGenerationMethods": ["generateContent", "countTokens"]}
        known = {m: {"name": prefix + m, "displayName": m, **methods} for m in self.models}
        if name is None:
            return web.json_response({"publisherModels" if vertex else "models": [*known.values()]})
        if name not in known:
            return _error(Failure(404, f"Model is not found: models/{name}"))
        return web.json_response(known[name])

    async def _answer(self, http: web.Request, wire: Gemini) -> web.StreamResponse:
        self.requests.append(wire.request)
        self.notify()
        reply = self._script.popleft() if self._script else self.reply(wire.request)
        return await _play(reply, http, wire)


async def _play(reply: Reply, http: web.Request, wire: Gemini) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})

    async def send(body: Json, trailer: str = "") -> web.StreamResponse:
        await response.prepare(http)
        await response.write(f"data: {json.dumps(body)}{wire.separator}{trailer}".encode())
        return response

    finish = "STOP"
    for step in reply.steps:
        match step:
            case Wait(until):
                await (until.wait() if isinstance(until, asyncio.Event) else asyncio.sleep(until))
            case Failure():
                return await send(error_body(step)) if response.prepared else _error(step)
            case Cut():
                if http.transport:
                    http.transport.close()
                return response
            case Blocked(reason):
                finish = reason
                break
            case _:
                wire.said.append(step)
                if wire.stream:
                    await send(wire.encode([step]))
    if wire.stream:
        return await send(wire.encode([], finish), wire.trailer)
    return web.json_response(wire.encode(wire.said, finish))


def _error(failure: Failure) -> web.Response:
    return web.json_response(error_body(failure), status=failure.status)


def _ran_out(request: Request) -> Reply:
    return fails(400, "The script ran out. Queue more replies with model.script()")
