"""The runtime of an agent that was given none."""

import os

from skillwing.errors import UsageError
from skillwing.runtimes import Runtime
from skillwing.runtimes.agy import Agy
from skillwing.runtimes.harness import Harness


def default_runtime() -> Runtime:
    match os.getenv("SKILLWING_RUNTIME") or "harness":
        case "harness":
            return Harness.shared()
        case "agy":
            return Agy(path=os.getenv("SKILLWING_AGY_PATH") or "agy")
        case other:
            raise UsageError(f"SKILLWING_RUNTIME is {other!r}. Set it to harness or agy.")
