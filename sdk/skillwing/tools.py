"""Typed Python functions as tools."""

import asyncio
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Generic, TypeVar, get_origin, get_type_hints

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

S = TypeVar("S")
DISPATCHER = "use_tool"


@dataclass(frozen=True)
class ToolContext(Generic[S]):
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


class Tool:
    """A function and its schema. Wrap a function yourself only to set these options.

    A `deferred` tool costs one line of each request instead of its whole schema. One that
    `runs_commands` never overlaps a built-in file tool, whose checked path it could swap.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        deferred: bool = False,
        runs_commands: bool = False,
    ) -> None:
        self.function, self.runs_commands = function, runs_commands
        self.name: str = name or getattr(function, "__name__", "")
        if not self.name.isidentifier():
            raise UsageError(f"{function!r} has no usable name. Pass Tool(function, name=...).")
        self._signature = _inspect(
            getattr(function, "__func__", function), inspect.ismethod(function)
        )
        description = description or self._signature.description
        self.schema = ToolSchema(self.name, description, self._signature.schema, deferred)

    async def run(self, context: ToolContext[Any]) -> str:
        """Validate the call's arguments, run the function and return its result as text."""
        try:
            valid = self._signature.model.model_validate(context.call.arguments)
        except ValidationError as error:
            raise UsageError(
                f"{explain(error)}. The parameters of {self.name} are {self.schema.parameters}"
            ) from error
        fields = type(valid).model_fields
        arguments = {str(fields[key].alias): value for key, value in valid}
        arguments |= dict.fromkeys(self._signature.contexts, context)
        if inspect.iscoroutinefunction(self.function):
            result = await self.function(**arguments)
        else:
            result = await settled(await asyncio.to_thread(self.function, **arguments))
        return result if isinstance(result, str) else to_json(result, fallback=str).decode()


def dispatcher(schemas: Iterable[ToolSchema]) -> ToolSchema:
    """The one tool through which the model reaches the deferred ones.

    The harness has `retriever:expand_tools` for this, but it fails on any tool with parameters.
    """
    lines = "\n".join(f"{s.name}({_sketch(s.parameters)}): {s.description}" for s in schemas)
    properties = {"name": {"type": "string"}, "arguments": {"type": "object"}}
    parameters = {"type": "object", "properties": properties, "required": ["name", "arguments"]}
    return ToolSchema(DISPATCHER, f"Call one of these tools:\n{lines}", json.dumps(parameters))


def explain(error: ValidationError) -> str:
    faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
    return "Invalid arguments: " + "; ".join(faults)


async def settled(value: Any) -> Any:
    """The result of a callback that may be plain or async."""
    return await value if inspect.isawaitable(value) else value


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
    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    notes = {param.arg_name: param.description for param in doc.params}
    parameters = list(inspect.signature(function).parameters.values())[bound:]
    fields: dict[str, Any] = {}
    contexts = []
    try:
        hints = get_type_hints(function, include_extras=True)
        for parameter in parameters:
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
            fields[f"p_{parameter.name}"] = (hint, Field(default, alias=parameter.name))
        model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
        schema = json_schema(model).replace('"additionalProperties": false, ', "", 1)
    except (NameError, TypeError, PydanticUserError) as error:
        raise UsageError(
            f"{function!r} cannot be a tool: {error}. Give it named parameters of JSON, "
            "dataclass or pydantic types."
        ) from error
    return _Signature((doc.description or "").strip(), model, schema, tuple(contexts))


def _sketch(parameters: str) -> str:
    schema: Mapping[str, Any] = json.loads(parameters)
    return ", ".join(
        name
        + ("" if name in schema.get("required", ()) else "?")
        + ("" if shape.get("type", "string") == "string" else f": {shape['type']}")
        for name, shape in schema["properties"].items()
    )
