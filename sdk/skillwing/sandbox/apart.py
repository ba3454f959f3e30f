"""Keeping a command away from what others have left in a shared workspace.

Programs load code and settings from the folder that they start in. So such a command starts in a
new folder, which has links to only those of the workspace's files that the command names. What it
leaves there is moved to the workspace. All of it blocks.
"""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from skillwing.sandbox import folders

_PUNCTUATION = re.compile(r"""[\s'"`=@<>|&;,:()\[\]{}]+""")
_QUOTED = re.compile(r"""(?="([^"]*)"|'([^']*)')""")
_MOST_WORDS = 2000


def link_named(words: Sequence[str], workspace: Path, start: Path) -> set[str]:
    """Link each of the workspace's names that begins a path in `words`. Returns those names."""
    paths = list(words)
    for word in words:
        paths += _PUNCTUATION.split(word)
        paths += ["".join(quoted) for quoted in _QUOTED.findall(word)]
    firsts = dict.fromkeys(path.removeprefix("./").partition("/")[0] for path in paths)
    linked = set()
    for name in itertools.islice(firsts, _MOST_WORDS):
        if name not in ("", ".", "..") and os.path.lexists(workspace / name):
            (start / name).symlink_to(workspace / name)
            linked.add(name)
    return linked


def move_results(start: Path, workspace: Path, linked: set[str]) -> list[str]:
    """Only a file that the command was given is ever replaced. Returns what it may not expect."""
    notes = [
        f"Only a link to {name} was removed. The file itself is in $WORKSPACE."
        for name in sorted(linked)
        if not os.path.lexists(start / name)
    ]
    with _opened(start) as source, _opened(workspace) as target:
        for entry in list(os.scandir(source)):
            name = new_name = entry.name
            if entry.is_symlink() and Path(os.readlink(name, dir_fd=source)).parent == workspace:
                continue
            replaces = name in linked and not (entry.is_dir() or (workspace / name).is_dir())
            if not replaces and os.path.lexists(workspace / name):
                new_name = _unused_name(workspace, name)
                notes.append(f"The workspace already has {name}, so the new one is {new_name}.")
            os.rename(name, new_name, src_dir_fd=source, dst_dir_fd=target)
    return notes


def _unused_name(folder: Path, name: str) -> str:
    stem, suffix = Path(name).stem[:50], Path(name).suffix[:10]
    names = (f"{stem}-{number}{suffix}" for number in itertools.count(2))
    return next(each for each in names if not os.path.lexists(folder / each))


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = folders.open_path(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
