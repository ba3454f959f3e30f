"""Runs one command at a time, confined by Landlock and seccomp, with no privileges needed."""

from skillwing.sandbox.masking import Masker, masked
from skillwing.sandbox.policy import Caps, Result, Sandbox, SandboxError, probe
from skillwing.sandbox.quota import DISK_IS_FULL, Quota

__all__ = [
    "DISK_IS_FULL",
    "Caps",
    "Masker",
    "Quota",
    "Result",
    "Sandbox",
    "SandboxError",
    "masked",
    "probe",
]
