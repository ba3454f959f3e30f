"""A limit on what some folders hold together."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from skillwing.errors import SkillwingError
from skillwing.sandbox import disk
from skillwing.sandbox.launch import launch

DISK_IS_FULL = (
    f"The disk is nearly full, and its last {disk.RESERVE >> 20} MiB are kept free. "
    "Delete files with a command, or ask the machine's owner to make room."
)


@dataclass(frozen=True, slots=True)
class Quota:
    """A file counts at its apparent size or its size on disk, and every name as 4 KiB at least."""

    size: int
    """In bytes."""
    folders: Sequence[Path]
    """Absolute paths that hold no link. None is inside another."""
    when_full: str = "The disk quota is used up. Delete files with a command."
    """What a command's result then says."""

    async def room(self) -> int:
        """The bytes that are left. They are counted in another process, to hold nothing up."""
        _, report = await launch({"measure": list(map(str, self.folders))})
        if "failed" in report:
            raise SkillwingError(f"Files could not be counted: {report['failed']}. Try again.")
        return self.size - int(report["used"])
