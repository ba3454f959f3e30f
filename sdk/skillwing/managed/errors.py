"""What can go wrong with Managed Agents, and how Google's errors become ours."""

from typing import TYPE_CHECKING, Any

from skillwing import errors, faults
from skillwing.errors import SkillwingError

if TYPE_CHECKING:
    from skillwing.managed.tasks import Task

_SAFETY = {"safety", "prohibited_content", "blocklist", "spii", "recitation", "content_blocked"}


class ManagedError(SkillwingError):
    pass


class NotFound(ManagedError):
    def __init__(self, detail: str) -> None:
        super().__init__(f"Google no longer has that, or never had: {detail}. Check the id.")


class AlreadyExists(ManagedError):
    def __init__(self, detail: str) -> None:
        super().__init__(f"That id is taken: {detail}. Update that agent, or choose another id.")


class MayHaveStarted(ManagedError):
    def __init__(self) -> None:
        super().__init__(
            "Google did not confirm the remote task, so it may or may not be running. It was not "
            "sent again. Repeat it only if running it twice would do no harm."
        )


class TaskLost(ManagedError):
    def __init__(self, id: str, cause: SkillwingError) -> None:
        self.id, self.cause = id, cause
        super().__init__(
            f"Contact with remote task {id} was lost, and it may still be running. "
            f"Wait for it again instead of starting it again. The cause: {cause}"
        )


class TaskFailed(ManagedError):
    def __init__(self, task: Task) -> None:
        self.task = task
        super().__init__(task.problem + (f" It last said:\n{task.text}" if task.text else ""))


def translate(status: int, body: Any, key: str) -> SkillwingError:
    """Google's endpoints differ in the shape of an error, and a gateway's has none."""
    body = body[0] if isinstance(body, list) and body else body
    error = body.get("error", body) if isinstance(body, dict) else None
    error = error if isinstance(error, dict) else {}
    code = str(error.get("code"))
    detail = str(error.get("message") or f"HTTP {status}").replace(key, "…")[:500].rstrip(". ")
    if code in _SAFETY:
        return errors.SafetyBlock(detail)
    if code == "quota_exceeded":  # The daily one. The others are rate_limit_exceeded.
        return errors.QuotaExceeded(f"PerDay: {detail}")
    if status == 404 and code != "model_not_found":
        return NotFound(detail)
    if status == 409:
        return AlreadyExists(detail)
    return faults.from_status(status, detail, str(error).replace(key, "…"))
