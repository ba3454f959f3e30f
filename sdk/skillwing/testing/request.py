"""One call to the model, read the same way whichever API carried it."""

import base64
import json
import time
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from skillwing.testing.server import Json


class Turn(NamedTuple):
    role: Literal["user", "model", "call", "tool"]
    text: str  # For a call: `name({"argument": ...})`.


class Media(NamedTuple):
    mime: str
    data: bytes


@dataclass(slots=True)
class Request:
    model: str
    size: int  # Of the body, in bytes.
    body: Json = field(repr=False)
    system: str = field(default="", repr=False)
    tools: list[str] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    media: list[Media] = field(default_factory=list, repr=False)
    at: float = field(default_factory=time.monotonic, repr=False)

    @property
    def prompt(self) -> str:
        """The last user message, with whatever the runtime wrapped around it."""
        return next((text for role, text in reversed(self.turns) if role == "user"), "")

    @property
    def results(self) -> list[str]:
        """The conversation's tool results, newest last."""
        return [text for role, text in self.turns if role == "tool"]

    @property
    def text(self) -> str:
        """All the text the model sees: instructions, tool declarations and every turn."""
        declared = _as_text(self.body.get("tools") or "")
        return "\n".join([self.system, declared, *(turn.text for turn in self.turns)])


def from_gemini(model: str, raw: bytes) -> Request:
    body = json.loads(raw)
    request = Request(model, len(raw), body)
    request.system = _joined(_field(body, "systemInstruction").get("parts"))
    for tool in body.get("tools") or []:
        request.tools += [each["name"] for each in _field(tool, "functionDeclarations")]
    for content in body["contents"]:
        if text := _joined(content["parts"]):
            request.turns.append(Turn("model" if content.get("role") == "model" else "user", text))
        for part in content["parts"]:
            _read_part(request, part)
    return request


def _read_part(request: Request, part: Json) -> None:
    if call := _field(part, "functionCall"):
        request.turns.append(Turn("call", f"{call['name']}({_as_text(call.get('args', {}))})"))
    if result := _field(part, "functionResponse"):
        values = (result.get("response") or {}).values()
        request.turns.append(Turn("tool", "\n".join(map(_as_text, values))))
        for attached in result.get("parts") or []:
            _read_part(request, attached)
    if inline := _field(part, "inlineData"):
        # Gemini takes either alphabet.
        data = base64.b64decode(inline["data"].replace("-", "+").replace("_", "/"))
        request.media.append(Media(_field(inline, "mimeType"), data))


def from_openai(raw: bytes) -> Request:
    body = json.loads(raw)
    request = Request(body["model"], len(raw), body)
    request.tools = [tool["function"]["name"] for tool in body.get("tools") or []]
    for message in body["messages"]:
        role, content = message["role"], message.get("content") or ""
        parts: list[Json] = [{"text": content}] if isinstance(content, str) else content
        text = _joined(parts)
        if role in ("system", "developer"):
            request.system += text
        elif text or role == "tool":
            request.turns.append(Turn("model" if role == "assistant" else role, text))
        for call in (each["function"] for each in message.get("tool_calls") or []):
            request.turns.append(Turn("call", f"{call['name']}({call['arguments']})"))
        for url in (part["image_url"]["url"] for part in parts if "image_url" in part):
            mime, _, data = url.removeprefix("data:").partition(";base64,")
            request.media.append(Media(mime, base64.b64decode(data)))
    return request


def _field(message: Json, name: str) -> Any:
    # Protobuf JSON allows both spellings, and Google's own clients mix them.
    snake_case = "".join(f"_{c.lower()}" if c.isupper() else c for c in name)
    return message.get(name) or message.get(snake_case) or {}


def _joined(parts: list[Json] | None) -> str:
    return "\n".join(part["text"] for part in parts or [] if "text" in part)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
