"""Adding folders to an archive while the commands of chats keep changing them.

Whatever a command can make takes about the room in the archive that it takes on disk: holes are not
filled, hard links are not copied, and deep paths are not spelled out.
"""

import errno
import io
import os
import stat
import tarfile
from collections.abc import Buffer, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from skillwing.sandbox import folders
from skillwing_bot.backups import DEEP, LINKED, BackupError, may_be_link, printable

_SPELLED_OUT_DEPTH = 100
_LINKS_PER_COPY = 1000  # File systems limit the links to one file, each to its own number.
_MAX_SPARSE_DATA = 8**11 - 2**30  # Python misreads a sparse entry whose size overflows its header.
_MAX_TIME = 2**33


@dataclass(slots=True)
class Summary:
    secrets: int = 0
    files: int = 0
    left_out: list[str] = field(default_factory=list)
    shrunk: list[str] = field(default_factory=list)


class FolderPacker:
    """Adds one folder, as the path `name`."""

    def __init__(self, archive: tarfile.TarFile, summary: Summary, name: str) -> None:
        self._archive, self._summary, self._name = archive, summary, name
        self._top, self._depth = name.partition("/")[0], name.count("/") + 1
        self._deep_entries = 0
        self._linked: dict[tuple[int, int], tuple[str, int]] = {}
        """For a file with several links: the entry that holds it, and the links to that so far."""

    def add(self, folder: Path) -> None:
        add_folder_entry(self._archive, folder, self._name)
        for entry in folders.walk(folder.resolve(), self._pass_over):
            self._add(entry)

    def _add(self, entry: folders.Entry) -> None:
        member, mode = self._member(entry), entry.status.st_mode
        depth = self._depth + len(entry.parent_names)
        if entry.is_folder:
            self._require_readable(entry)
            member.type = tarfile.DIRTYPE
            self._archive.addfile(member)
        elif stat.S_ISREG(mode):
            self._require_readable(entry)
            self._add_file(entry, member)
        elif stat.S_ISLNK(mode) and may_be_link(self._top, depth):
            self._add_link(entry, member)
        else:
            self._leave_out(member.name, "it is neither a file nor a folder")

    def _member(self, entry: folders.Entry) -> tarfile.TarInfo:
        depth = self._depth + len(entry.parent_names)
        if depth <= _SPELLED_OUT_DEPTH:
            member = tarfile.TarInfo(f"{self._name}/{entry.path}")
        else:
            self._deep_entries += 1
            member = tarfile.TarInfo(f"{self._name}/deep/{self._deep_entries}")
            member.pax_headers = {DEEP: f"{depth}/{entry.name}"}
        member.mode = 0o700 if entry.is_folder else 0o600 | entry.status.st_mode & 0o100
        member.mtime = min(max(int(entry.status.st_mtime), 0), _MAX_TIME)
        return member

    def _add_link(self, entry: folders.Entry, member: tarfile.TarInfo) -> None:
        try:
            member.type, member.linkname = (
                tarfile.SYMTYPE,
                os.readlink(entry.name, dir_fd=entry.parent),
            )
        except OSError as error:
            self._pass_over(entry.path, error)
        else:
            self._archive.addfile(member)

    def _add_file(self, entry: folders.Entry, member: tarfile.TarInfo) -> None:
        try:
            descriptor = entry.open_own()
        except OSError as error:
            self._pass_over(entry.path, error)
            return
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                self._leave_out(member.name, "it stopped being a file")
                return
            self._summary.files += 1
            if not self._add_as_hard_link(status, member):
                self._add_content(descriptor, status.st_size, member)
        finally:
            os.close(descriptor)

    def _add_as_hard_link(self, status: os.stat_result, member: tarfile.TarInfo) -> bool:
        """False if this entry must hold the content, for any later links as well."""
        if status.st_nlink < 2:
            return False
        identity = status.st_dev, status.st_ino
        original, links = self._linked.get(identity, ("", 0))
        if not original or links == _LINKS_PER_COPY:
            self._linked[identity] = member.name, 0
            member.pax_headers = {**member.pax_headers, LINKED: "1"}
            return False
        self._linked[identity] = original, links + 1
        member.type, member.linkname = tarfile.LNKTYPE, original
        self._archive.addfile(member)
        return True

    def _add_content(self, descriptor: int, size: int, member: tarfile.TarInfo) -> None:
        name, extents, sparse_map = member.name, list(_extents(descriptor, size)), b""
        stored = sum(length for _, length in extents)
        if stored < min(size, _MAX_SPARSE_DATA):
            sparse_map = _make_sparse(member, extents, size)
        else:
            extents, stored = [(0, size)], size
        member.size = len(sparse_map) + stored
        content = _Content(descriptor, sparse_map, extents)
        self._archive.addfile(member, io.BufferedReader(content))
        if content.shrunk:
            self._summary.shrunk.append(printable(name))

    def _require_readable(self, entry: folders.Entry) -> None:
        """What is another user's is no command's doing, and the operator must hear of it."""
        if entry.status.st_uid != os.geteuid():
            rights = os.R_OK | os.X_OK if entry.is_folder else os.R_OK
            if not os.access(entry.name, rights, dir_fd=entry.parent):
                raise _unreadable(f"{self._name}/{entry.path}", "it is another user's")

    def _pass_over(self, path: str, error: OSError) -> None:
        """A command can cause an error by swapping a name. A failing disk must fail the backup."""
        if isinstance(error, FileNotFoundError):
            return
        swapped = (errno.ELOOP, errno.ENOTDIR, errno.EACCES, errno.EINVAL, errno.ENXIO)
        if self._top != "chats" or error.errno not in swapped:
            raise _unreadable(f"{self._name}/{path}", str(error.strerror)) from error
        self._leave_out(f"{self._name}/{path}", "it changed while it was read")

    def _leave_out(self, path: str, cause: str) -> None:
        self._summary.left_out.append(f"{printable(path)}: {cause}")


def add_folder_entry(archive: tarfile.TarFile, folder: Path, name: str) -> None:
    """Only the operator can make one of these a link, such as to a larger disk."""
    if not (folder.is_dir() and os.access(folder, os.R_OK | os.X_OK)):
        raise BackupError(f"{folder} is not a readable folder. Check it, or where it leads.")
    member = tarfile.TarInfo(name)
    member.type, member.mode, member.mtime = tarfile.DIRTYPE, 0o700, int(folder.stat().st_mtime)
    archive.addfile(member)


def _unreadable(path: str, cause: str) -> BackupError:
    return BackupError(
        f"No backup was made, because {printable(path)} cannot be read: {cause}. Give "
        "the data folder to the user who runs the bot (chown -R), and check the disk."
    )


def _extents(descriptor: int, size: int) -> Iterator[tuple[int, int]]:
    """The offset and length of each stretch of a file that is no hole."""
    end = 0
    while end < size:
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
            end = min(os.lseek(descriptor, start, os.SEEK_HOLE), size)
        except OSError as error:
            if error.errno == errno.ENXIO:  # The rest is a hole.
                return
            raise
        if start < end:
            yield start, end - start


def _make_sparse(member: tarfile.TarInfo, extents: list[tuple[int, int]], size: int) -> bytes:
    """Give an entry GNU tar's sparse format 1.0. Returns the map that goes ahead of its data."""
    member.pax_headers = {
        **member.pax_headers,
        "GNU.sparse.major": "1",
        "GNU.sparse.minor": "0",
        "GNU.sparse.name": member.name,
        "GNU.sparse.realsize": str(size),
    }
    member.name = "GNUSparseFile.0/file"
    lines = [f"{offset}\n{length}\n" for offset, length in [*extents, (size, 0)]]
    sparse_map = f"{len(lines)}\n{''.join(lines)}".encode()
    return sparse_map + bytes(-len(sparse_map) % tarfile.BLOCKSIZE)


class _Content(io.RawIOBase):
    """`head`, then a file's extents. An entry states its size first, so zeros stand in for
    whatever a command cuts off meanwhile."""

    def __init__(self, descriptor: int, head: bytes, extents: list[tuple[int, int]]) -> None:
        self.shrunk = False
        self._descriptor, self._head = descriptor, io.BytesIO(head)
        self._left = [extent for extent in reversed(extents) if extent[1]]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        if (count := self._head.readinto(buffer)) or not self._left:
            return count
        view = memoryview(buffer)
        offset, length = self._left.pop()
        wanted = min(length, len(view))
        if not (data := os.pread(self._descriptor, wanted, offset)):
            self.shrunk, data = True, bytes(wanted)
        if len(data) < length:
            self._left.append((offset + len(data), length - len(data)))
        view[: len(data)] = data
        return len(data)
