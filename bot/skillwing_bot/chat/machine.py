"""How many commands this machine's memory has room for."""

import os
from pathlib import Path

from skillwing.sandbox import Caps

_FOR_THE_BOT = 2**29
"""The bytes that are kept for the bot, the harness and the speech worker."""
_FEWEST_COMMANDS = 2
"""With fewer, one space could keep all the others waiting."""


def share_out(memory: int) -> tuple[int, int]:
    """How many commands may run at once in these bytes, and the bytes for each."""
    spare = memory - min(_FOR_THE_BOT, memory // 2)
    usual = Caps().memory
    commands = max(_FEWEST_COMMANDS, spare // usual)
    return commands, min(usual, spare // commands)


def memory(root: Path = Path("/")) -> int:
    """The machine's bytes of memory, or fewer under a cgroup's limit, as Docker and systemd set."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _limit_files(root):
        if file.is_file() and (limit := file.read_text().strip()).isdigit():
            limits.append(int(limit))
    return min(limits)


def _limit_files(root: Path) -> list[Path]:
    """Those of our own cgroup and of each above it. A container sees its own as the top one."""
    membership, mount = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    if not membership.is_file():
        return []
    files = []
    for line in membership.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            if not controllers:
                files.append(mount / group / "memory.max")
            elif "memory" in controllers.split(","):
                files.append(mount / "memory" / group / "memory.limit_in_bytes")
    return files
