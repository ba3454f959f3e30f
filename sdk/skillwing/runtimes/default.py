"""The runtime of an agent that was given none."""

from skillwing.runtimes import Runtime
from skillwing.runtimes.harness import Harness


def default_runtime() -> Runtime:
    return Harness.shared()
