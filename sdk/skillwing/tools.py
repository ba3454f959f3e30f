"""Typed Python functions as tools."""

import asyncio
import atexit
import inspect
import json
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Annotated, Any, get_origin, get_type_hints

import docstring_parser
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PydanticUserError,
    ValidationError,
    create_model,
)
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from skillwing.errors import UsageError
from skillwing.events import ToolCall
from skillwing.media import Media

DISPATCHER = "use_tool"
_THREAD = "skillwing-call"


@dataclass(frozen=True)
class ToolContext[S]:
    """Given to a tool that has a parameter of this type. The model never sees it."""

    state: S
    """The agent's `state`: a dict of its own, unless it was given something else."""
    call: ToolCall
    waiting: Callable[[], AbstractContextManager[None]]
    """`with context.waiting():` stops the turn's clocks while a person is being asked."""


@dataclass(frozen=True, slots=True)
class ToolSchema:
    """A tool as the model is told of it. `parameters` is a JSON Schema, as text."""

    name: str
    description: str
    parameters: str
    deferred: bool = False
    concurrent: bool = False


class Tool:
    """A function and its schema. Wrap a function yourself only to set these options.

    A `deferred` tool costs one line of each request instead of its whole schema. One that
    `runs_commands` never overlaps a built-in file tool, whose checked path it could swap.
    Calls made together run in order, except that those of a `concurrent` tool run side by side.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        deferred: bool = False,
        runs_commands: bool = False,
        concurrent: bool = False,
    ) -> None:
        self.function, self.runs_commands = function, runs_commands
        self.name: str = name or getattr(function, "__name__", "")
        if not self.name.isidentifier():
            raise UsageError(f"{function!r} has no usable name. Pass Tool(function, name=...).")
        self._signature = _inspect(
            getattr(function, "__func__", function), inspect.ismethod(function)
        )
        description = description or self._signature.description
        self.schema = ToolSchema(
            self.name, description, self._signature.schema, deferred, concurrent
        )

    async def run(self, context: ToolContext[Any]) -> str | Media:
        """Validate the call's arguments and run the function. Any other result becomes JSON."""
        valid = self._validated(context.call.arguments)
        fields = type(valid).model_fields
        arguments = {str(fields[key].alias): value for key, value in valid}
        arguments |= dict.fromkeys(self._signature.contexts, context)
        result = await unblocked(self.function, **arguments)
        return result if isinstance(result, str | Media) else to_json(result, fallback=str).decode()

    def understood(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments as the function would get them, converted and with defaults, as JSON."""
        valid = self._validated(arguments)
        return valid.model_dump(mode="json", by_alias=True, warnings=False, fallback=str)

    def _validated(self, arguments: Mapping[str, Any]) -> BaseModel:
        try:
            return self._signature.model.model_validate(arguments)
        except ValidationError as error:
            raise UsageError(
                f"{explain(error)}. The parameters of {self.name} are {self.schema.parameters}"
            ) from error


def dispatcher(schemas: Iterable[ToolSchema]) -> ToolSchema:
    """The one tool through which the model reaches the deferred ones.

    The harness has `retriever:expand_tools` for this, but it fails on any tool with parameters.
    """
    lines = "\n".join(f"{s.name}({_sketch(s.parameters)}): {s.description}" for s in schemas)
    properties = {
        "name": {"type": "string"},
        "arguments": {"type": "object", "additionalProperties": True},
    }
    parameters = {"type": "object", "properties": properties, "required": ["name", "arguments"]}
    return ToolSchema(DISPATCHER, f"Call one of these tools:\n{lines}", json.dumps(parameters))


def explain(error: ValidationError) -> str:
    faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
    return "Invalid arguments: " + "; ".join(faults)


async def settled(value: Any) -> Any:
    """The result of a callback that may be plain or async."""
    return await value if inspect.isawaitable(value) else value


async def unblocked(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that may be async, or may be plain and wait for ever, as on `input()`.

    In the loop's own small pool, such a wait would hold up other agents and the program's exit.
    """
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    outcome = Future[Any]()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function(*args, **kwargs))
            except BaseException as error:  # noqa: BLE001  The caller gets it.
                outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run], name=_THREAD, daemon=True).start()
    return await settled(await asyncio.wrap_future(outcome))


@atexit.register
def _let_go_of_stdin() -> None:
    """Python aborts if it must close stdin's buffer while such a thread is reading from it."""
    if any(thread.name == _THREAD for thread in threading.enumerate()):
        with suppress(AttributeError):  # A replaced stdin has no such buffer.
            sys.stdin.buffer.raw.close()  # type: ignore[union-attr]


def json_schema(model: type[BaseModel]) -> str:
    schema = model.model_json_schema(schema_generator=_Untitled)
    schema.pop("title", None)
    return json.dumps(schema)


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # A title repeats the name, at a cost in every request.


@dataclass(frozen=True, slots=True)
class _Signature:
    description: str
    model: type[BaseModel]
    schema: str
    contexts: tuple[str, ...]


@lru_cache(maxsize=256)  # Agents that share a function or a class share the work.
def _inspect(function: Callable[..., Any], bound: bool) -> _Signature:
    source = function.func if isinstance(function, partial) else function
    doc = docstring_parser.parse(inspect.getdoc(source) or "")
    notes = {param.arg_name: param.description for param in doc.params}
    parameters = list(inspect.signature(function).parameters.values())[bound:]
    fields: dict[str, Any] = {}
    contexts = []
    try:
        hints = get_type_hints(source, include_extras=True)
        for parameter in parameters:
            if isinstance(function, partial) and parameter.name in function.keywords:
                continue  # What the caller has fixed is not the model's to see or change.
            hint = hints.get(parameter.name, Any)
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"the model cannot fill {parameter}")
            if ToolContext in (hint, get_origin(hint)):
                contexts.append(parameter.name)
                continue
            if note := notes.get(parameter.name):
                hint = Annotated[hint, Field(description=note)]
            default = ... if parameter.default is parameter.empty else parameter.default
            # Under an alias, because names such as `json` and `copy` are taken on a model.
            fields[f"p_{parameter.name}"] = (Annotated[hint, Field(alias=parameter.name)], default)
        model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
        schema = json_schema(model).replace('"additionalProperties": false, ', "", 1)
    except (NameError, TypeError, PydanticUserError) as error:
        raise UsageError(
            f"{function!r} cannot be a tool: {error}. Give it named parameters of JSON, "
            "dataclass or pydantic types."
        ) from error
    return _Signature((doc.description or "").strip(), model, schema, tuple(contexts))


def _kind(shape: Mapping[str, Any], schema: Mapping[str, Any]) -> str:
    if "$ref" in shape:
        shape = schema["$defs"][shape["$ref"].rpartition("/")[2]]
    if "anyOf" in shape:
        return "|".join(_kind(one, schema) for one in shape["anyOf"] if one != {"type": "null"})
    return "|".join(map(json.dumps, shape.get("enum", ()))) or str(shape.get("type", "string"))


def _sketch(parameters: str) -> str:
    schema: Mapping[str, Any] = json.loads(parameters)
    return ", ".join(
        name
        + ("" if name in schema.get("required", ()) else "?")
        + ("" if (kind := _kind(shape, schema)) == "string" else f": {kind}")
        for name, shape in schema["properties"].items()
    )
