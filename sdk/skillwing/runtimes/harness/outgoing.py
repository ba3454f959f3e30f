"""The messages we send to the harness, in protobuf's JSON form."""

import base64
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, assert_never

from skillwing.capabilities import Capability, McpServer
from skillwing.errors import UsageError
from skillwing.events import ToolEnded
from skillwing.media import Media
from skillwing.models import Gemini, LocalModel, Model, Vertex
from skillwing.output import FINISH
from skillwing.runtimes import Spec
from skillwing.runtimes.harness.incoming import HOOK_NAMES, RESOURCE_TOOLS
from skillwing.tools import ToolSchema

Json = dict[str, Any]

HALT: Json = {"haltRequest": True}
_SWITCHES = {
    Capability.LIST_FILES: "listDir",
    Capability.FIND_FILES: "find",
    Capability.SEARCH_FILES: "grepSearch",
    Capability.WRITE_FILE: "writeToFile",
    Capability.EDIT_FILE: "fileEdit",
    Capability.SEARCH_WEB: "searchWeb",
    Capability.GENERATE_IMAGE: "generateImage",
}

# Past about 49 KB, the harness cuts a result and points the model to a file that it may not read.
_RESULT_BYTES = 45_000


def config(spec: Spec, conversation: str, app_data: Path) -> Json:
    """The workspace is left out, so that no file the model writes can configure the harness."""
    _check_names(spec)
    retry = {"maxRetries": spec.retries, "initialSleepDurationMs": 500, "exponentialMultiplier": 2}
    settings = {
        "cascadeId": conversation,
        "sessionContinuationMode": "CREATE_OR_RESUME",
        "appDataDir": str(app_data),
        "systemInstructions": {"custom": {"part": [{"text": spec.instructions}]}},
        # Otherwise every tool gains 450 bytes of labels, which the model must fill in.
        "agentBehavior": "AGENT_BEHAVIOR_MINIMAL",
        "models": _models(spec.model),
        "tools": [_tool(schema) for schema in spec.tools],
        "harnessSideTools": {_SWITCHES[c]: {"enabled": True} for c in sorted(spec.builtins)},
        "mcpServers": [_mcp(server) for server in spec.mcp_servers],
        "enabledHooks": [f"LIFECYCLE_HOOK_{h}" for h in ("PRE_TOOL", "POST_TOOL", "ON_TOOL_ERROR")],
        "retryConfig": {"apiRetry": retry},
    }
    if spec.output_schema:
        settings["finishToolSchemaJson"] = spec.output_schema
    return {"config": settings}


def credentials(spec: Spec) -> list[str]:
    """The values in `config` that must never be shown."""
    values = [getattr(spec.model, "api_key", "")]
    for server in spec.mcp_servers:
        values += [*server.env.values(), *server.headers.values(), server.url or ""]
    return [value for value in values if len(value) >= 8]


def user_input(prompt: Sequence[str | Media]) -> Json:
    parts = [
        {"text": part} if isinstance(part, str) else {"media": _media(part)} for part in prompt
    ]
    return {"userInput": {"parts": parts}}


def tool_response(result: ToolEnded) -> Json:
    output = _shortened(result.output)
    if result.outcome != "ok":
        return {"toolResponse": {"id": result.call.id, "errorMessage": output}}
    body = json.dumps({"result": output}, ensure_ascii=False)
    response: Json = {"id": result.call.id, "responseJson": body}
    if result.media:
        response["supplementalMedia"] = [_media(result.media)]
    return {"toolResponse": response}


def hook_done(request: str) -> Json:
    return {"callHookResponse": {"requestId": request, "emptyResult": {}}}


def tool_allowed(request: str, changed: Mapping[str, Any] | None = None) -> Json:
    result: Json = {"decision": "ALLOW"}
    if changed is not None:
        result["modifiedArgs"] = _struct(changed)
    return {"callHookResponse": {"requestId": request, "preToolResult": result}}


def tool_denied(request: str, reason: str) -> Json:
    result = {"decision": "DENY", "reason": reason}
    return {"callHookResponse": {"requestId": request, "preToolResult": result}}


def _check_names(spec: Spec) -> None:
    """A hook could not tell such a tool from the built-in, which would then go unchecked."""
    taken = {alias for alias, name in HOOK_NAMES.items() if name in spec.builtins}
    taken.update(RESOURCE_TOOLS if spec.mcp_servers else (), [FINISH] if spec.output_schema else ())
    for name in taken.intersection(tool.name for tool in spec.tools):
        raise UsageError(f"A built-in tool is also named {name}. Rename yours with Tool(name=...).")


def _media(media: Media) -> Json:
    return {"mimeType": media.mime_type, "data": base64.b64encode(media.data).decode()}


def _shortened(text: str) -> str:
    kept = text[:_RESULT_BYTES]
    while len(json.dumps(kept, ensure_ascii=False).encode(errors="replace")) > _RESULT_BYTES:
        kept = kept[: len(kept) * 9 // 10]
    left = len(text) - len(kept)
    return f"{kept}\n[{left:,} more characters were cut. Ask for less at once.]" if left else text


def _models(model: Model) -> list[Json]:
    text = {"name": model.name, "types": ["MODEL_TYPE_TEXT"]}
    base = {"baseUrl": model.base_url.rstrip("/")} if model.base_url else {}
    match model:
        case LocalModel():
            return [text | {"gemmaEndpoint": {"baseUrl": base["baseUrl"].removesuffix("/v1")}}]
        case Gemini(api_key=""):
            raise UsageError(
                "There is no Gemini API key. Get one at https://aistudio.google.com/apikey "
                "and set GEMINI_API_KEY, or pass model=Gemini(api_key=...)."
            )
        case Gemini():
            endpoint = {"geminiApiEndpoint": base | {"apiKey": model.api_key}}
        case Vertex(api_key=""):
            where = {"project": model.project, "location": model.location}
            endpoint = {"vertexEndpoint": base | where}
        case Vertex():
            endpoint = {"vertexEndpoint": base | {"apiKey": model.api_key}}
        case _:
            assert_never(model)
    return [text | endpoint, {"name": model.image_model, "types": ["MODEL_TYPE_IMAGE"]} | endpoint]


def _tool(schema: ToolSchema) -> Json:
    return {
        "name": schema.name,
        "description": schema.description,
        "parametersJsonSchema": schema.parameters,
        "deferLoading": schema.deferred,
    }


def _mcp(server: McpServer) -> Json:
    if bool(server.command) == bool(server.url):
        raise UsageError(f"Give the MCP server {server.name} either a command or a url.")
    # The harness would start it in its own HOME, where relative paths lead nowhere.
    args = ["-c", 'cd "$0" && exec "$@"', str(Path.cwd()), server.command, *server.args]
    transport = (
        {"http": {"url": server.url, "headers": dict(server.headers)}}
        if server.url
        else {"stdio": {"command": "/bin/sh", "args": args, "env": {**server.env}}}
    )
    # Otherwise the model must read each tool's schema from a file outside its workspace.
    return {"name": server.name, "forceAllToolsEager": True} | transport


def _struct(mapping: Mapping[str, Any]) -> Json:
    return {"fields": [{"name": key, "value": _value(value)} for key, value in mapping.items()]}


def _value(value: object) -> Json:
    match value:
        case None:
            return {"nullValue": None}
        case bool():
            return {"boolValue": value}
        case int() | float():
            return {"numberValue": value}
        case Mapping():
            return {"structValue": _struct(value)}
        case list() | tuple():
            return {"listValue": {"values": [_value(item) for item in value]}}
        case _:
            return {"stringValue": str(value)}
