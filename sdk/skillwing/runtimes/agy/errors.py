"""agy's failures, told apart by what it says."""

import re
from collections.abc import Iterable

from skillwing import errors


class AgyError(errors.SkillwingError):
    """agy failed, and not because of the model's service."""


class AgyNotInstalled(AgyError):
    def __init__(self, path: str, cause: str) -> None:
        self.path = path
        super().__init__(
            f"agy cannot be started as {path}: {cause}. It is not installed there. "
            "Install Google's Antigravity CLI, or set SKILLWING_AGY_PATH to it."
        )


class AgySignedOut(AgyError):
    def __init__(self) -> None:
        super().__init__("agy is signed out. Put a working key in GEMINI_API_KEY.")


class AgyKeyringLocked(AgyError):
    def __init__(self) -> None:
        super().__init__(
            "The keyring in which agy keeps its account is locked. "
            "Unlock it, or use a key in GEMINI_API_KEY instead."
        )


class AgyUnknownModel(AgyError):
    def __init__(self, model: str, offered: Iterable[str] = ()) -> None:
        self.model, self.offered = model, tuple(offered)
        choices = ", ".join(self.offered) or "those that `agy models` lists"
        super().__init__(f"agy does not know the model {model}. Use an exact id out of {choices}.")


def broken(cause: str) -> errors.ConversationError:
    return errors.ConversationError(f"{cause}. Reset the conversation to start afresh.")


def diagnose(said: str, stderr: str, model: str | None) -> errors.SkillwingError | None:
    """The documented failure that a result's error and stderr describe, if any."""
    text = f"{said}\n{stderr}"
    if report := re.search(r"(?m)^AGY_ERROR: (.*)", stderr):
        return _model_error(report[1])
    # Ahead of the next test, because a locked keyring also fails to authenticate.
    if re.search(r"(?im)^(?=.*(keyring|keychain|collection|secret service)).*\b(un)?lock", text):
        return AgyKeyringLocked()
    if re.search(r"(?i)authentication (required|failed)|not (signed|logged) in", text):
        return AgySignedOut()
    if model and re.search(r"(?i)(unknown|invalid) model|model .* not (found|recogni)", text):
        return AgyUnknownModel(model)
    return None


def _model_error(report: str) -> errors.ModelError:
    code = re.search(r'"error_code":\s*(\d+)', report)
    short = re.search(r'"short_error":\s*"((?:[^"\\]|\\.)*)', report)
    status, said = int(code[1]) if code else 0, (short[1] if short else report)[:300]
    if status in (401, 403) or re.search(r"API.(key|KEY)", said):
        return errors.KeyRejected(said)
    if status == 429:
        wait = report.partition("Resets in ")[2].partition('"')[0]
        parts = re.findall(r"(\d+(?:\.\d+)?)([hms])", wait)
        seconds = sum(float(n) * {"h": 3600, "m": 60, "s": 1}[unit] for n, unit in parts)
        return errors.QuotaExceeded(said, seconds or None)
    return errors.Overloaded(said) if status >= 500 else errors.ModelError(said)
