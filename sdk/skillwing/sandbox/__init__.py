"""Runs one command at a time, confined by Landlock and seccomp, with no privileges needed."""

from skillwing.sandbox.masking import masked
from skillwing.sandbox.policy import Caps, Result, Sandbox, SandboxError, probe

__all__ = ["Caps", "Result", "Sandbox", "SandboxError", "masked", "probe"]
