"""A backup is a .tar.gz of the database and the folders that cannot be rebuilt. It all blocks.

A folder's entry comes just ahead of its contents. Two kinds of entry carry headers of our own.
"""

from pathlib import Path

from skillwing import SkillwingError
from skillwing.sandbox import folders
from skillwing.text import one_line

FOLDERS = ("outbox", "skills", "chats")
DEEP = "SKILLWING.deep"
"""`depth/name` for an entry whose path would be very long. Its own name is only a number."""
LINKED = "SKILLWING.linked"
"""Marks a file that later entries may be hard links to."""


class BackupError(SkillwingError):
    pass


def may_be_link(top: str, depth: int) -> bool:
    """Only within a folder such as a workspace. The bot would follow one anywhere else.

    `depth` counts the folders above it, and `top` is the first of them.
    """
    return top == "chats" and depth > 2


def printable(path: str) -> str:
    """A path for a message. A command can give a file any name."""
    return one_line(ascii(path), 200)


def remove_leftovers(data_dir: Path) -> None:
    """Delete the work folders of killed backups and restores. No restore may be running."""
    for folder in [*data_dir.glob(".backup-*/"), *data_dir.glob(".restore-*/")]:
        folders.remove(data_dir.resolve() / folder.name)
