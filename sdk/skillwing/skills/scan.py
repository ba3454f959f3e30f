"""Finding files in a tree of folders."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from stat import S_ISREG

_SKIPPED = {".git", ".hg", ".svn", ".venv", "__MACOSX", "__pycache__", "node_modules"}

OnError = Callable[[OSError], None]


def _raise(error: OSError) -> None:
    raise error


def skill_files(root: Path, on_error: OnError = _raise) -> Iterator[Path]:
    """Every SKILL.md under `root`, however it is capitalised, in a stable order.

    Links are followed. A file that can be reached in several ways comes once, by its own path
    if that is under `root`.
    """
    return (Path(path) for path, _ in stat_skill_files(root, on_error))


def stat_skill_files(root: Path, on_error: OnError) -> Iterator[tuple[str, os.stat_result]]:
    """`skill_files` with each file's status, and without the cost of thousands of Paths."""
    seen: set[tuple[int, int]] = set()
    # Links wait their turn, so that whatever they lead to is met under its own name first.
    plain, links = deque([str(root)]), deque[str]()
    while plain or links:
        path = (plain or links).popleft()
        try:
            status = os.stat(path)  # noqa: PTH116
            if (identity := (status.st_dev, status.st_ino)) in seen:
                continue
            seen.add(identity)
            if S_ISREG(status.st_mode) and path.lower().endswith("/skill.md"):
                yield path, status
                continue
            for entry in _entries(path):
                if entry.name.lower() == "skill.md" or _is_folder(entry):
                    (links if entry.is_symlink() else plain).append(entry.path)
        except OSError as error:
            on_error(error)


def other_files(skill_file: Path) -> Iterator[str]:
    """The visible files that come with a skill, shallowest first, relative to its folder."""
    folders = deque([str(skill_file.parent)])
    while folders:
        folder = folders.popleft()
        for entry in _entries(folder) if os.access(folder, os.R_OK) else ():
            if entry.name.startswith(".") or entry.path == str(skill_file):
                continue
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
            else:
                yield os.path.relpath(entry.path, skill_file.parent)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted((e for e in entries if e.name not in _SKIPPED), key=lambda e: e.name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # DirEntry.is_dir raises for a link that leads to itself.
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112
