"""The words a script is written in. Each makes a Reply, and `+` plays one after another."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    thought: bool = False


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    args: Mapping[str, object]


@dataclass(frozen=True, slots=True)
class Audio:
    data: bytes
    mime: str


@dataclass(frozen=True, slots=True)
class Transcript:
    text: str
    language: str | None


@dataclass(frozen=True, slots=True)
class Failure:
    status: int
    message: str | None = None
    retry_delay: float | None = None
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class Blocked:
    reason: str


@dataclass(frozen=True, slots=True)
class Cut:
    pass


@dataclass(frozen=True, slots=True)
class Wait:
    until: asyncio.Event | float


Part = Text | Call | Audio | Transcript
Step = Part | Failure | Blocked | Cut | Wait


@dataclass(frozen=True, slots=True)
class Reply:
    """What the model does in answer to one call."""

    steps: tuple[Step, ...] = ()

    def __add__(self, other: Reply) -> Reply:
        return Reply(self.steps + other.steps)


def says(*chunks: str) -> Reply:
    """Answer with text, streamed as one chunk per argument."""
    return Reply(tuple(Text(chunk) for chunk in chunks))


def thinks(text: str) -> Reply:
    """Send a summary of the model's thinking."""
    return Reply((Text(text, thought=True),))


def calls(name: str, /, **args: object) -> Reply:
    """Call a tool. Add several together for parallel calls."""
    return Reply((Call(name, args),))


def speaks(data: bytes, mime: str = "audio/wav") -> Reply:
    """Answer with inline audio."""
    return Reply((Audio(data, mime),))


def transcribes(text: str, language: str | None = None) -> Reply:
    """Answer as a model made for transcription does, with no text part."""
    return Reply((Transcript(text, language),))


def fails(
    status: int,
    message: str | None = None,
    *,
    retry_delay: float | None = None,
    reason: str | None = None,
) -> Reply:
    """Answer with an HTTP error or, once chunks have gone, with an error inside the stream.

    For 429, `reason` is the quota's id, such as "GenerateRequestsPerDayPerProjectPerModel";
    otherwise it is the error's reason, such as "API_KEY_INVALID".
    """
    return Reply((Failure(status, message, retry_delay, reason),))


def blocked(reason: str = "SAFETY") -> Reply:
    """Block the prompt or, once chunks have gone, the rest of the answer. The status is 200."""
    return Reply((Blocked(reason),))


def empty() -> Reply:
    """Finish normally, having said nothing."""
    return Reply()


def cut() -> Reply:
    """Drop the connection."""
    return Reply((Cut(),))


def waits(until: asyncio.Event | float) -> Reply:
    """Pause until an event is set, or for some seconds."""
    return Reply((Wait(until),))


def hangs() -> Reply:
    """Send nothing more until the client goes away."""
    return waits(asyncio.Event())
