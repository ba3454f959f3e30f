"""Opening, walking and deleting in folders that commands write. All of it blocks.

A command can put a link in a name's place at any moment, and can nest folders deeper than a path
may be long. So each name is opened within its parent's descriptor, and never through a link.

This module imports only the standard library, so that the launcher can use it too.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_SEARCH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW

type OnError = Callable[[str, OSError], object]
"""Is given the path, below the root, of what had to be passed over, and the reason."""


class Entry(NamedTuple):  # No dataclass, whose import would slow the start of every command.
    """A name in a folder. It is valid only until the walk moves on."""

    parent: int
    """The descriptor of the folder that holds it."""
    parent_names: Sequence[str]
    """The way from the root to that folder."""
    name: str
    status: os.stat_result
    """Of the name itself, also if it is a link."""

    @property
    def path(self) -> str:
        """Below the root. It can be too long to open."""
        return "/".join([*self.parent_names, self.name])

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    def open(self) -> int:
        """A descriptor to read. Judge it with `os.fstat`: the name may have changed hands."""
        return _open_name(self.parent, self.name, os.O_RDONLY)

    def open_own(self) -> int:
        """As `open`, also for a file of ours that a command has made unreadable."""
        mode = stat.S_IMODE(self.status.st_mode)
        if mode & stat.S_IRUSR or self.status.st_uid != os.geteuid():
            return self.open()
        _change_mode(self.parent, self.name, mode | stat.S_IRUSR)
        try:
            return self.open()
        finally:
            _change_mode(self.parent, self.name, mode)

    def delete(self) -> None:
        """A folder must be empty."""
        with suppress(FileNotFoundError):
            if self.is_folder:
                os.rmdir(self.name, dir_fd=self.parent)
            else:
                os.unlink(self.name, dir_fd=self.parent)


def open_path(path: Path, flags: int) -> int:
    """Open an absolute path that holds no link. With `os.O_CREAT`, missing folders are made."""
    folder = _open_folder(path.parent, create=bool(flags & os.O_CREAT))
    try:
        return _open_name(folder, path.name or ".", flags)
    finally:
        os.close(folder)


def walk(root: Path, on_error: OnError, *, contents_first: bool = False) -> Iterator[Entry]:
    """Everything below `root`, at any depth, in the order of the names.

    `root` is an absolute path that holds no link. A folder comes before its contents, or with
    `contents_first` after them. Whatever vanishes meanwhile is passed over without an error.
    """
    try:
        cursor = _Cursor(root)
    except FileNotFoundError:
        return
    except OSError as error:
        on_error(".", error)
        return
    try:
        while cursor.left[-1] or cursor.names:
            try:
                if cursor.left[-1]:
                    entry = cursor.take()
                    if not (entry.is_folder and contents_first):
                        yield entry
                    if entry.is_folder:
                        cursor.enter(entry)
                else:
                    entry = cursor.leave()
                    if contents_first:
                        yield entry
            except FileNotFoundError:
                continue
            except OSError as error:
                on_error("/".join([*cursor.names, cursor.last_name]), error)
    finally:
        os.close(cursor.folder)


def fail(path: str, error: OSError) -> None:
    """The `on_error` of a walk that must pass over nothing."""
    raise error


def remove(root: Path) -> None:
    """Delete a folder and all that is in it. Raises if anything stays."""
    for entry in walk(root, fail, contents_first=True):
        entry.delete()
    with suppress(FileNotFoundError):
        root.rmdir()


class _Cursor:
    """A place in a tree. It holds one descriptor, because a tree can be deeper than their limit."""

    def __init__(self, root: Path) -> None:
        self._root = root
        parent = _open_folder(root.parent, create=False)
        try:
            self.folder = _open_own_folder(parent, root.name or ".")
        finally:
            os.close(parent)
        self.names: list[str] = []
        """The way from the root to `folder`."""
        self.left = [sorted(os.listdir(self.folder), reverse=True)]  # noqa: PTH208
        """For the root and each of those, the names that are still to be visited."""
        self.last_name = ""
        self._statuses = [os.fstat(self.folder)]

    def take(self) -> Entry:
        name = self.last_name = self.left[-1].pop()
        status = os.stat(name, dir_fd=self.folder, follow_symlinks=False)
        return Entry(self.folder, self.names, name, status)

    def enter(self, entry: Entry) -> None:
        self._move_to(_open_own_folder(self.folder, entry.name))
        self.names.append(entry.name)
        self._statuses.append(os.fstat(self.folder))
        self.left.append([])
        self.left[-1] = sorted(os.listdir(self.folder), reverse=True)  # noqa: PTH208

    def leave(self) -> Entry:
        """Go up, and return the folder that was left."""
        self.left.pop()
        name, status = self.names.pop(), self._statuses.pop()
        self.last_name = name
        try:
            self._go_up()
        except OSError:
            self.left[-1].clear()  # They cannot be reached.
            raise
        return Entry(self.folder, self.names, name, status)

    def _go_up(self) -> None:
        with suppress(FileNotFoundError):
            if os.path.samestat(os.stat("..", dir_fd=self.folder), self._statuses[-1]):
                self._move_to(os.open("..", _FOLDER, dir_fd=self.folder))
        # If the folder was moved or deleted meanwhile, its parent is found again from the root.
        if not os.path.samestat(os.fstat(self.folder), self._statuses[-1]):
            self._move_to(open_path(self._root.joinpath(*self.names), _FOLDER))

    def _move_to(self, folder: int) -> None:
        os.close(self.folder)
        self.folder = folder


def _open_folder(path: Path, *, create: bool) -> int:
    folder = os.open("/", _SEARCH)
    try:
        for name in path.parts[1:]:
            if create and not os.access(name, os.F_OK, dir_fd=folder):
                with suppress(FileExistsError):
                    os.mkdir(name, 0o700, dir_fd=folder)
            folder, parent = os.open(name, _SEARCH, dir_fd=folder), folder
            os.close(parent)
    except OSError:
        os.close(folder)
        raise
    return folder


def _open_own_folder(parent: int, name: str) -> int:
    """A command can make a folder that shuts us out, so ours get their owner's rights back."""
    status = os.stat(name, dir_fd=parent, follow_symlinks=False)
    ours = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
    if ours and status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
        _change_mode(parent, name, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
    return os.open(name, _FOLDER, dir_fd=parent)


def _change_mode(parent: int, name: str, mode: int) -> None:
    try:
        os.chmod(name, mode, dir_fd=parent, follow_symlinks=False)
    except (ValueError, NotImplementedError) as error:  # How Python says that it is now a link.
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), name) from error


def _open_name(folder: int, name: str, flags: int) -> int:
    # Without O_NONBLOCK, a pipe in a file's place would make this wait for ever.
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder)
