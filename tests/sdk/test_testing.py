"""The scripted model, as Google's own client sees it."""

import asyncio
import json

import aiohttp
import httpx2
import pytest
from google import genai
from google.genai import errors, types

from skillwing.testing import (
    ScriptedModel,
    blocked,
    calls,
    cut,
    empty,
    fails,
    hangs,
    says,
    speaks,
    thinks,
    waits,
)

FLASH = "gemini-3.8-flash"


@pytest.fixture
async def model():
    async with ScriptedModel() as model:
        yield model


@pytest.fixture
async def connect(model):
    async with httpx2.AsyncClient(verify=False, trust_env=False) as http:
        clients = []

        def connect(version="v1beta", key=model.key, **options):
            wiring = {"base_url": model.url, "api_version": version, "httpx_async_client": http}
            clients.append(genai.Client(api_key=key, http_options=wiring, **options))
            return clients[-1].aio.models

        yield connect


def ask(models, contents="Hi", **config):
    return models.generate_content(model=FLASH, contents=contents, config=config)


@pytest.mark.parametrize(
    "options", [{"version": "v1"}, {}, {"version": "v1beta1", "vertexai": True}]
)
async def test_the_script_is_played_in_order_and_then_runs_out(model, connect, options):
    models = connect(**options)
    model.script(thinks("Hm.") + says("One", " two"), calls("look", name="x"), empty())

    first = await ask(models)
    assert first.text == "One two"
    assert first.usage_metadata.total_token_count == model.requests[0].size // 4 + 4
    assert [(c.name, c.args) for c in (await ask(models)).function_calls] == [
        ("look", {"name": "x"})
    ]
    assert not (await ask(models)).text
    with pytest.raises(errors.ClientError, match="script ran out"):
        await ask(models)


async def test_a_request_shows_what_the_model_was_given(model, connect):
    model.reply = lambda request: says(request.prompt.upper())
    picture = bytes(range(256))
    history = [
        types.UserContent(["Old", types.Part.from_bytes(data=picture, mime_type="image/png")]),
        types.ModelContent(types.Part.from_function_call(name="look", args={"at": "é"})),
        types.UserContent(types.Part.from_function_response(name="look", response={"r": "a\nb"})),
        types.UserContent("New"),
    ]
    tools = [{"function_declarations": [{"name": "look", "description": "Peers."}]}]

    assert (await ask(connect(), history, system_instruction="Brief.", tools=tools)).text == "NEW"

    request = await model.request("Peers.")
    assert (request.model, request.system, request.tools) == (FLASH, "Brief.", ["look"])
    assert request.turns[1] == ("call", 'look({"at": "é"})')
    assert request.results == ["a\nb"]
    assert request.media == [("image/png", picture)]


async def test_a_stream_waits_at_a_gate_and_can_be_cut(model, connect):
    gate = asyncio.Event()
    model.script(says("a") + waits(gate) + says("b") + cut())

    stream = await connect().generate_content_stream(model=FLASH, contents="Hi")
    assert (await anext(stream)).text == "a"
    gate.set()
    assert (await anext(stream)).text == "b"
    with pytest.raises(httpx2.TransportError):
        await anext(stream)


async def test_a_hung_call_is_recorded_and_never_answered(model, connect):
    model.script(hangs(), says("Next"))
    models = connect()
    hung = asyncio.create_task(ask(models))
    await model.request(lambda request: request.prompt == "Hi")

    assert (await ask(models)).text == "Next"
    assert hung.cancel()
    with pytest.raises(AssertionError, match=r"Prompts: \['Hi', 'Hi'\]"):
        await model.request("Absent", timeout=0)


async def test_errors_have_geminis_shapes(model, connect):
    models = connect()
    model.script(fails(429, retry_delay=37, reason="PerDay"), blocked(), says("So") + blocked())

    with pytest.raises(errors.ClientError, match=r"RESOURCE_EXHAUSTED.*PerDay.*'37s'"):
        await ask(models)
    assert (await ask(models)).prompt_feedback.block_reason == "SAFETY"
    assert (await ask(models)).candidates[0].finish_reason == "SAFETY"
    with pytest.raises(errors.ClientError, match=r"400 INVALID_ARGUMENT.*API_KEY_INVALID"):
        await ask(connect(key="wrong"))
    assert len(model.requests) == 3


async def test_audio_and_the_list_of_models(model, connect):
    models = connect()
    model.models = ["one"]
    model.script(speaks(b"RIFF\xff"))

    assert (await ask(models)).parts[0].inline_data.data == b"RIFF\xff"
    assert [each.name async for each in await models.list()] == ["models/one"]
    assert (await models.get(model="one")).supported_actions[0] == "generateContent"
    with pytest.raises(errors.ClientError, match="NOT_FOUND"):
        await models.get(model="two")


async def test_openai_chat_completions(model):
    model.script(says("On it.") + calls("a", n=1) + calls("b"))
    body = {"model": "gemma", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}

    async with aiohttp.request("POST", f"{model.url}/v1/chat/completions", json=body) as response:
        *frames, done = (await response.text()).split("data: ")[1:]

    text, _, second, last = (json.loads(frame)["choices"][0] for frame in frames)
    assert text["delta"]["content"] == "On it."
    assert second["delta"]["tool_calls"][0]["index"] == 1
    assert (last["finish_reason"], done.strip()) == ("tool_calls", "[DONE]")
    assert model.requests[0].prompt == "Hi"


async def test_a_broken_reply_function_fails_the_test():
    body = {"model": "gemma", "messages": []}
    with pytest.raises(IndexError):
        async with ScriptedModel() as model:
            model.reply = lambda request: says(request.results[0])
            async with aiohttp.request("POST", f"{model.url}/chat/completions", json=body):
                pass


async def test_a_client_that_hangs_up_leaves_no_traceback(caplog):
    class Dropped(ScriptedModel):
        async def handle(self, request):
            await request.read()
            request.transport.close()  # As when it is seen to close just ahead of a write.
            return await super().handle(request)

    async with Dropped() as model, aiohttp.ClientSession() as http:
        model.script(says("Unheard."))
        url = f"{model.url}/v1beta/models/{FLASH}:streamGenerateContent?key={model.key}"
        with pytest.raises(aiohttp.ServerDisconnectedError):
            await http.post(url, json={"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]})

    assert len(model.requests) == 1 and not caplog.text
