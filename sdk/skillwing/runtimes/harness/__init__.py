"""Google's Antigravity harness: one process, and one WebSocket for each conversation."""

from skillwing.runtimes.harness.runtime import Harness

__all__ = ["Harness"]
