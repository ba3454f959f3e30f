"""Google's agy command line: one process for each turn, which runs its own tools."""

from skillwing.runtimes.agy.errors import (
    AgyError,
    AgyKeyringLocked,
    AgyNotInstalled,
    AgySignedOut,
    AgyUnknownModel,
)
from skillwing.runtimes.agy.runtime import Agy

__all__ = [
    "Agy",
    "AgyError",
    "AgyKeyringLocked",
    "AgyNotInstalled",
    "AgySignedOut",
    "AgyUnknownModel",
]
