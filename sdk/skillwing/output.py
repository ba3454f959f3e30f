"""Structured output: the model ends its turn by calling `finish` with a value of a given type."""

from collections.abc import Mapping
from typing import Any

from pydantic import PydanticUserError, ValidationError, create_model

from skillwing.errors import ModelError, Refused, UsageError
from skillwing.tools import explain, json_schema

FINISH = "finish"


class InvalidOutput(ModelError):
    summary = "The model answered without the structured output: {detail}. Ask again."


class Output:
    instructions = f"End your turn by calling {FINISH} with the answer as `result`."

    def __init__(self, kind: Any) -> None:
        try:
            # Wrapped, because a tool's arguments are an object and `kind` may be a list.
            self._model = create_model("Output", result=(kind, ...))
            self.schema = json_schema(self._model)
        except PydanticUserError as error:
            raise UsageError(
                f"{kind!r} cannot be an output. Use a JSON, dataclass or pydantic type."
            ) from error
        self._accepted: list[Any] = []

    def accept(self, arguments: Mapping[str, Any]) -> None:
        """Keep a valid result. A refusal tells the model what to correct."""
        try:
            self._accepted = [dict(self._model.model_validate(arguments))["result"]]
        except ValidationError as error:
            raise Refused(explain(error)) from error

    def result(self, text: str) -> Any:
        if not self._accepted:
            raise InvalidOutput(repr(text[:200]))
        return self._accepted[0]
