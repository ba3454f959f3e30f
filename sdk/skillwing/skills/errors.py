"""What can go wrong with skills."""

from collections.abc import Sequence
from dataclasses import dataclass

from skillwing.errors import SkillwingError


class SkillError(SkillwingError):
    """A skill or a source of skills cannot be read, fetched or used."""


class SkillNotFound(SkillError, LookupError):
    """A name fits no skill, or several. `suggestions` holds the ids to try instead."""

    def __init__(
        self, name: str, suggestions: Sequence[str] = (), *, ambiguous: bool = False
    ) -> None:
        self.name, self.suggestions, self.ambiguous = name, tuple(suggestions), ambiguous
        ids = ", ".join(suggestions)
        if ambiguous:
            super().__init__(f"Several skills are named {name!r}. Choose one of: {ids}.")
        else:
            advice = f"Did you mean: {ids}?" if ids else "Search for one by what it should do."
            super().__init__(f"There is no skill named {name[:100]!r}. {advice}")


@dataclass(frozen=True, slots=True)
class Problem:
    """Why a skill or a source did not load. `file` is a path, or a source's address."""

    file: str
    cause: str

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}"
