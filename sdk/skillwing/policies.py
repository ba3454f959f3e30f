"""Ordered rules that decide whether a tool call runs."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from skillwing.errors import Refused
from skillwing.events import ToolCall
from skillwing.tools import settled

log = logging.getLogger(__name__)

Predicate = Callable[[Mapping[str, Any]], bool | Awaitable[bool]]
Approver = Callable[[ToolCall], bool | Awaitable[bool]]


@dataclass(frozen=True, slots=True)
class Policy:
    """The first rule whose `tool` pattern and `when` both match decides. With none, a call runs."""

    decision: Literal["allow", "deny", "ask"]
    tool: str
    when: Predicate | None = None
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.decision}({str(self.tool)!r})"


def allow(tool: str, *, when: Predicate | None = None) -> Policy:
    return Policy("allow", tool, when)


def deny(tool: str, *, when: Predicate | None = None, reason: str = "") -> Policy:
    """Refuse the call and tell the model `reason`. A last `deny("*")` refuses all the rest."""
    return Policy("deny", tool, when, reason)


def ask(tool: str, *, when: Predicate | None = None) -> Policy:
    """Put the call to the agent's `approve` function."""
    return Policy("ask", tool, when)


async def enforce(policies: Sequence[Policy], call: ToolCall, approve: Approver) -> None:
    """Return if the call may run, and raise `Refused` otherwise. A rule that raises refuses."""
    for policy in policies:
        if not fnmatchcase(call.name, policy.tool):
            continue
        try:
            if policy.when and not await settled(policy.when(call.arguments)):
                continue
            approved = policy.decision == "ask" and await settled(approve(call))
        except Refused:
            raise
        except Exception as error:
            log.exception("The rule %s failed, so %s was denied", policy, call.name)
            raise Refused(f"{call.name} was denied, because the rule {policy} failed.") from error
        if policy.decision == "deny":
            raise Refused(policy.reason or f"{call.name} is not allowed here.")
        if policy.decision == "ask" and not approved:
            raise Refused(f"The user did not approve this call of {call.name}.")
        return
