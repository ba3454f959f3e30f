"""A backup is a .tar.gz of the database and the folders that cannot be rebuilt. It all blocks."""

from skillwing import SkillwingError

# The outbox comes first, because its files go as soon as they are delivered.
FOLDERS = ("outbox", "skills", "chats")


class BackupError(SkillwingError):
    pass


def may_be_link(path: str) -> bool:
    """Only within a folder such as a workspace. The bot would follow one anywhere else."""
    return path.startswith("chats/") and path.count("/") > 2
