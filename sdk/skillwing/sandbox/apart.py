"""Keeping a command away from what others have left in a shared workspace.

Programs load code and settings from the folder that they start in. So such a command starts in a
new folder, which mirrors only those of the workspace's files and folders that the command names.
What it changes there is then changed in the workspace. All of it blocks.

The mirror's files are hard links. They cost no room, programs treat them as the files themselves,
and the workspace stays whole if we are killed.
"""

import itertools
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from skillwing.errors import Refused
from skillwing.sandbox import folders

_PUNCTUATION = re.compile(r"""[\s'"`=@<>|&;,:()\[\]{}]+""")
_QUOTED = re.compile(r"""(?="([^"]*)"|'([^']*)')""")
_MOST_STEPS = 200_000
"""Each name takes a step for every folder on the way to it."""


class Mirror:
    def __init__(self, workspace: Path, start: Path) -> None:
        self._workspace, self._start = workspace, start
        self._given: dict[Path, os.stat_result] = {}
        """By their paths below both folders. A folder comes before its contents."""

    def fill(self, words: Sequence[str]) -> None:
        """Mirror each of the workspace's names that begins a path in `words`."""
        steps = 0
        for path, entry in self._named(words):
            if (steps := steps + len(path.parts)) > _MOST_STEPS:
                name = path.parts[0]
                raise Refused(f"{name} holds too many files. Write it as $WORKSPACE/{name}.")
            with _opened(self._start / path.parent) as target, suppress(FileNotFoundError):
                if entry.is_folder:
                    os.mkdir(entry.name, entry.status.st_mode | stat.S_IRWXU, dir_fd=target)
                else:
                    places = {"src_dir_fd": entry.parent, "dst_dir_fd": target}
                    os.link(entry.name, entry.name, follow_symlinks=False, **places)
                self._given[path] = entry.status

    def write_back(self) -> list[str]:
        """Only what was given is ever replaced or deleted. Returns the names that had to change."""
        notes, kept = [], set()
        with _opened(self._start):  # Were it gone, everything would look deleted.
            for entry in folders.walk(self._start, folders.fail):
                path = Path(entry.path)
                given = self._given.get(path)
                if given and (os.path.samestat(given, entry.status) or self._stays(entry, path)):
                    kept.add(path)
                elif (name := self._move(entry, path)) != entry.name:
                    new = path.with_name(name)
                    notes.append(f"The workspace already has {path}, so the new one is {new}.")
        # Last, so that a file that was moved has its new name before it loses the old one.
        for path in reversed(self._given):
            if path not in kept:
                self._delete(path)
        return notes

    def _named(self, words: Sequence[str]) -> Iterator[tuple[Path, folders.Entry]]:
        paths = list(words)
        for word in words:
            paths += _PUNCTUATION.split(word)
            paths += ["".join(quoted) for quoted in _QUOTED.findall(word)]
        firsts = {path.removeprefix("./").partition("/")[0] for path in paths}
        self._workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _opened(self._workspace) as workspace:
            for name in firsts.intersection(os.listdir(workspace)):  # noqa: PTH208
                if status := _status(workspace, name):
                    yield Path(name), folders.Entry(workspace, (), name, status)
                    if stat.S_ISDIR(status.st_mode):
                        for entry in folders.walk(self._workspace / name, folders.fail):
                            yield Path(name, entry.path), entry

    def _stays(self, entry: folders.Entry, path: Path) -> bool:
        """Whether it is a folder in both places, so that only its contents can differ."""
        with _opened(self._workspace / path.parent) as target:
            there = _status(target, entry.name)
        return bool(entry.is_folder and there and stat.S_ISDIR(there.st_mode))

    def _move(self, entry: folders.Entry, path: Path) -> str:
        name, given = entry.name, self._given.get(path)
        with _opened(self._workspace / path.parent) as target:
            if there := _status(target, name):
                both_files = not (entry.is_folder or stat.S_ISDIR(there.st_mode))
                if not (both_files and given and os.path.samestat(given, there)):
                    name = _unused_name(target, name)
            os.rename(entry.name, name, src_dir_fd=entry.parent, dst_dir_fd=target)
        return name

    def _delete(self, path: Path) -> None:
        """Unless someone else has meanwhile replaced it, or has put a file in it."""
        with suppress(FileNotFoundError), _opened(self._workspace / path.parent) as parent:
            there = _status(parent, path.name)
            if there and os.path.samestat(there, self._given[path]):
                entry = folders.Entry(parent, (), path.name, there)
                if not (entry.is_folder and any((self._workspace / path).iterdir())):
                    entry.delete()


def _status(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None


def _unused_name(folder: int, name: str) -> str:
    stem, suffix = Path(name).stem[:50], Path(name).suffix[:10]
    names = (f"{stem}-{number}{suffix}" for number in itertools.count(2))
    return next(each for each in names if not _status(folder, each))


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = folders.open_path(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
