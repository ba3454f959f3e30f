"""The room on a disk. It imports only the standard library, so that the launcher can use it too."""

import os
from pathlib import Path

RESERVE = 2**28
"""The bytes at the end of a disk that no command may take."""
KEEP_FREE = RESERVE + 2**25
"""Writing stops this early, because a command writes on between two looks at the disk."""
BLOCK = 4096
"""The least that a file or a folder counts as."""
_BYTES_FOR_AN_INODE = 2**16


def free(path: Path) -> int:
    """The bytes that can still be written. A disk that is out of inodes has none. Blocks."""
    disk = os.statvfs(path)
    room = disk.f_bavail * disk.f_frsize
    return min(room, disk.f_favail * _BYTES_FOR_AN_INODE) if disk.f_files else room
