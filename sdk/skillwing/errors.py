"""The exception tree. Every message names the cause and the next step."""

from pathlib import Path


class SkillwingError(Exception):
    """The base of every error this library raises. Its message is fit to show to a person."""


class UsageError(SkillwingError):
    """The library was asked for something that it cannot do as configured."""


class Refused(SkillwingError):
    """A policy or a deciding hook said no. Raised for a tool call, the model reads the reason."""


class HarnessNotFound(SkillwingError):
    def __init__(self, path: Path, cause: str) -> None:
        self.path = path
        super().__init__(
            f"The harness at {path} cannot be started: {cause}. Correct ANTIGRAVITY_HARNESS_PATH, "
            "or leave it out to use the one installed with google-antigravity."
        )


class HarnessDied(SkillwingError):
    def __init__(self, exit_code: int, stderr: str) -> None:
        self.exit_code, self.stderr = exit_code, stderr
        super().__init__(
            f"The harness exited with code {exit_code}. Ask again to start a new one."
            + (f" Its last output was:\n{stderr}" if stderr else "")
        )


class ConversationError(SkillwingError):
    """A conversation is missing, unreadable or already open, or was dropped by its runtime."""


class Stalled(SkillwingError):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        super().__init__(f"The model sent nothing for {seconds:g} seconds. Try again.")


class DeadlineExceeded(SkillwingError):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        super().__init__(
            f"The turn was still running at its limit of {seconds:g} seconds. "
            "Ask for a smaller step, or raise the limit."
        )


class ModelError(SkillwingError):
    """The model's service failed. `detail` is what the service said, without credentials."""

    summary = "The model failed: {detail}. Try again."

    def __init__(self, detail: str = "") -> None:
        self.detail = detail
        super().__init__(self.summary.format(detail=detail.rstrip(". ")))


class KeyRejected(ModelError):
    summary = "The model's service rejected the API key. Put a working key in GEMINI_API_KEY."


class AccessDenied(KeyRejected):
    """The credentials are known, but their project may not make this call."""

    summary = "The model's service refused: {detail}. Check the project's billing and permissions."


class ModelNotFound(ModelError):
    summary = "The service does not offer this model: {detail}. Choose another model."


class RequestRejected(ModelError):
    summary = "The model rejected this message: {detail}. Change it and send it again."


class MediaRejected(RequestRejected):
    """The service refused a request that held a tool's media, and would refuse every later one."""

    summary = (
        "The model rejected a file that it had opened: {detail}. Convert or repair the file, "
        "and ask again in the new conversation that starts now."
    )


class Overloaded(ModelError):
    summary = "The model is overloaded or down at the moment. Try again in a minute."


class Unreachable(ModelError):
    summary = "The model's service cannot be reached: {detail}. Check the network and try again."


class SafetyBlock(ModelError):
    summary = "The model's safety filter blocked this. Try putting it another way."


class EmptyAnswer(ModelError):
    summary = "The model gave an empty answer three times in a row. Try again, or rephrase."


class StreamCut(ModelError):
    summary = "The connection to the model was cut in the middle of its answer. Try again."


class QuotaExceeded(ModelError):
    def __init__(self, detail: str = "", retry_after: float | None = None) -> None:
        self.retry_after = retry_after
        if "PerDay" in detail and (retry_after or 0) < 3600:
            when = "tomorrow, when the daily quota resets"
        elif retry_after is None:
            when = "in a minute"
        elif retry_after < 120:
            when = f"in {retry_after:.0f} seconds"
        else:
            when = f"in {retry_after / 60:.0f} minutes"
        self.summary = f"The model's quota is used up. Try again {when}."
        super().__init__(detail)
