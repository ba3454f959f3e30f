"""Runs one command at a time, confined by Landlock and seccomp, with no privileges needed."""

from skillwing.sandbox.policy import Caps, Result, Sandbox, SandboxError, masked, probe

__all__ = ["Caps", "Result", "Sandbox", "SandboxError", "masked", "probe"]
