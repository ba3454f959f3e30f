"""Making the files of an archive, at any depth, without trusting it."""

import gzip
import os
import tarfile
import zlib
from contextlib import closing
from pathlib import Path, PurePosixPath
from secrets import token_hex
from typing import IO, cast

from skillwing_bot.backups import DEEP, FOLDERS, LINKED, BackupError, may_be_link, printable
from skillwing_bot.settings import DATABASE_FILE

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_CHUNK = 2**20


class NotABackup(BackupError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"That is not a whole Skillwing backup: {cause}. Nothing was changed. Try another copy."
        )


def extract(backup: IO[bytes], work: Path) -> Path:
    """Unpack within the empty folder `work`. Returns the folder that holds the result."""
    # Not extractall: it opens whole paths, and refuses the absolute links of a workspace.
    try:
        with (
            gzip.GzipFile(fileobj=backup) as stream,
            # tarfile reads a block at a time, and so leaves all that follows an entry in `stream`.
            tarfile.open(  # type: ignore[call-overload]  # The stubs lack `stream`.
                fileobj=stream, mode="r|", bufsize=tarfile.BLOCKSIZE, stream=True
            ) as archive,
            closing(_Extractor(archive, work)) as extractor,
        ):
            while member := archive.next():
                extractor.create(member)
            # A backup that failed half way ends between two entries, without the end mark.
            if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise NotABackup("it ends too soon")
            while stream.read(_CHUNK):  # The checksum is compared at the very end.
                pass
    except (
        tarfile.TarError,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
        FileExistsError,
        ValueError,
        OverflowError,
    ) as error:
        raise NotABackup(str(error)) from error
    return extractor.root


class _Extractor:
    """It enters only folders that it has just made, and makes each name only once."""

    def __init__(self, archive: tarfile.TarFile, work: Path) -> None:
        self._archive, self._work = archive, work
        self.root = work / "state"
        self.root.mkdir(mode=0o700)
        self._folder = os.open(self.root, _FOLDER)
        self._names: list[str] = []
        """The way from the root to `_folder`."""
        self._linked: dict[str, Path] = {}
        """A short path to each file that has more links to come."""

    def create(self, member: tarfile.TarInfo) -> None:
        name = self._go_to_parent(member)
        top = self._names[0] if self._names else name
        if name in ("", ".", "..") or "/" in name or top not in (DATABASE_FILE, *FOLDERS):
            raise _misplaced(member)
        if member.isdir():
            os.mkdir(name, 0o700, dir_fd=self._folder)
            self._move_to(name)
            self._names.append(name)
        elif member.issym() and may_be_link(top, len(self._names)):
            os.symlink(member.linkname, name, dir_fd=self._folder)
        elif member.islnk() and member.linkname in self._linked:
            os.link(self._linked[member.linkname], name, dst_dir_fd=self._folder)
        elif member.isfile():
            self._create_file(member, name)
        else:
            raise _misplaced(member)

    def close(self) -> None:
        os.close(self._folder)

    def _go_to_parent(self, member: tarfile.TarInfo) -> str:
        """Returns the entry's name within it."""
        if DEEP in member.pax_headers:
            number, _, name = member.pax_headers[DEEP].partition("/")
            depth = int(number)
        else:
            *parents, name = PurePosixPath(member.name).parts
            depth = len(parents)
            if parents != self._names[:depth]:
                raise _misplaced(member)
        if not 0 <= depth <= len(self._names):
            raise _misplaced(member)
        while len(self._names) > depth:
            self._move_to("..")
            self._names.pop()
        return name

    def _create_file(self, member: tarfile.TarInfo, name: str) -> None:
        size = member.size
        extents = cast(list[tuple[int, int]] | None, member.sparse) or [(0, size)]
        # Without its map, tarfile gives only the stored bytes and does not make up the holes.
        member.sparse, member.size = None, sum(length for _, length in extents)
        content = self._archive.extractfile(member)
        assert content is not None
        flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 | member.mode & 0o100
        with os.fdopen(os.open(name, flags, mode, dir_fd=self._folder), "wb") as file:
            for offset, length in extents:
                file.seek(offset)
                for start in range(0, length, _CHUNK):
                    file.write(content.read(min(_CHUNK, length - start)))
            file.truncate(size)
            os.utime(file.fileno(), (member.mtime, member.mtime))
        if LINKED in member.pax_headers:
            self._linked[member.name] = short = self._work / token_hex(8)
            os.link(name, short, src_dir_fd=self._folder)

    def _move_to(self, name: str) -> None:
        folder = os.open(name, _FOLDER, dir_fd=self._folder)
        os.close(self._folder)
        self._folder = folder


def _misplaced(member: tarfile.TarInfo) -> NotABackup:
    return NotABackup(f"{printable(member.name)} does not belong in one")
