"""A custom agent kept as a folder: agent.yaml, AGENTS.md, workspace/ and skills/."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import yaml
from pydantic import BaseModel, ValidationError

from skillwing.errors import UsageError
from skillwing.managed.agents import CustomAgent
from skillwing.managed.sources import MAX_FILE_BYTES, MAX_INLINE_BYTES, Source, environment
from skillwing.tools import explain

_PLACES = {"AGENTS.md": ".agents/", "skills": ".agents/", "workspace": "/"}


class _Manifest(BaseModel, extra="forbid"):
    id: str
    base_agent: str
    description: str = ""
    system_instruction: str = ""
    tools: list[str] | None = None


@dataclass(frozen=True, slots=True)
class AgentDirectory:
    agent: CustomAgent
    sources: tuple[Source, ...]
    left_out: tuple[str, ...]
    """Each file that is not uploaded, with the reason."""

    @classmethod
    def read(cls, folder: Path | str) -> Self:
        """This blocks, so in a coroutine use `ManagedAgents.register`."""
        root = Path(folder).expanduser()
        agent, sources, left_out, total = _manifest(root / "agent.yaml"), [], [], 0
        for path in _walk(root):
            name = path.relative_to(root).as_posix()
            if name == "agent.yaml":
                continue
            if not (place := _PLACES.get(name.partition("/")[0])):
                left_out.append(f"{name}: outside AGENTS.md, workspace/ and skills/")
                continue
            try:
                sources.append(Source.inline(place + name, text := _text(path)))
            except (OSError, ValueError) as error:
                left_out.append(f"{name}: {getattr(error, 'strerror', error)}")
                continue
            if (total := total + len(text)) > MAX_INLINE_BYTES:
                break  # The check below refuses it, so the rest need not be read.
        environment(sources)
        return cls(agent, tuple(sources), tuple(left_out))


def _manifest(path: Path) -> CustomAgent:
    try:
        m = _Manifest.model_validate(yaml.safe_load(path.read_bytes()) or {})
    except (OSError, ValueError, yaml.YAMLError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise UsageError(f"Cannot use {path}: {cause}. It needs id and base_agent.") from error
    return CustomAgent(m.id, m.description, m.system_instruction, m.tools, m.base_agent)


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        closed = path.is_symlink() or path.name.startswith(".")
        yield from _walk(path) if path.is_dir() and not closed else [path]


def _text(path: Path) -> str:
    if path.name.startswith("."):
        raise ValueError("hidden, so it may hold secrets")
    if path.is_symlink() or not path.is_file():
        raise ValueError("a link or a special file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError("larger than 1 MB")
    text = (data := path.read_bytes()).decode(errors="replace")
    if "\0" in text or text.encode() != data:
        raise ValueError("not UTF-8 text")
    return text
