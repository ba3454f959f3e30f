"""The tool `view_file`.

The harness has one, but opens the file by name some time after we have checked that name. By
then a command can have put a link in its place.
"""

import asyncio
import codecs
import json
import os
import stat
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import BinaryIO

from skillwing.errors import Refused, UsageError
from skillwing.media import MAX_MEDIA_BYTES, Media
from skillwing.media_formats import media_format
from skillwing.sandbox import folders
from skillwing.sandbox.masking import Masker
from skillwing.tools import Tool

_HEAD_BYTES = 8192
_PAGE_BYTES = 32_000
_RESULT_BYTES = 42_000  # As JSON. A tool's result is cut a little above this.
_MARGIN_BYTES = 2**17  # More than the longest form of a secret that fits in a message.
_REACH_BYTES = 2**28  # Lines are counted from the file's start, which must not take long.
_CHUNK_BYTES = 2**20


class Viewer(Tool):
    """Its calls must have passed `files.confine`, which judges a path and resolves its links.

    It follows no link itself, so it reads the file that was judged or none.
    """

    def __init__(self, masker: Callable[[], Awaitable[Masker]]) -> None:
        super().__init__(self.view_file)
        self._masker = masker

    # The parameters are named as the harness names them, which models and policies know.
    async def view_file(
        self, AbsolutePath: str, StartLine: int = 1, EndLine: int = 0, ContentOffset: int = 0
    ) -> str | Media:
        """View a text file, picture, PDF, audio or video. Long text comes in pages."""
        path, masker = Path(AbsolutePath), await self._masker()

        def view() -> str | Media:
            with _open(path) as file:
                head = file.read(_HEAD_BYTES)
                if media_format(head):
                    return _media(file, path, masker)
                _require_text(path, head, _size(file))
                start = ContentOffset if ContentOffset > 0 else _start_of_line(file, StartLine)
                return _page(file, start, EndLine, masker)

        try:
            return await asyncio.to_thread(view)
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _open(path: Path) -> BinaryIO:
    descriptor = folders.open_path(path, os.O_RDONLY)
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISREG(mode):
        return os.fdopen(descriptor, "rb")
    os.close(descriptor)
    if stat.S_ISDIR(mode):
        raise UsageError(f"{path} is a folder. Give the path of a file in it.")
    raise Refused(f"{path} is not a regular file.")


def _size(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def _media(file: BinaryIO, path: Path, masker: Masker) -> Media:
    file.seek(0)
    data = file.read(MAX_MEDIA_BYTES + 1)
    if len(data) > MAX_MEDIA_BYTES:
        raise UsageError(
            f"{path} has {_size(file):,} bytes, and media of at most "
            f"{MAX_MEDIA_BYTES >> 20} MiB can be shown. Make a smaller copy, or split it."
        )
    found = media_format(data)
    if not found or not found.is_whole(data):
        raise UsageError(f"{path} is damaged or cut short, so it cannot be shown. Get it again.")
    if masker.found_in(data):
        raise Refused(f"{path} holds a secret, so it cannot be shown. Extract its text instead.")
    return Media(data, found.mime_type)


def _require_text(path: Path, head: bytes, size: int) -> None:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UsageError(f"{path} is text in UTF-16 or UTF-32. Convert it to UTF-8 first.")
    if b"\0" in head:
        raise UsageError(
            f"{path} is a binary file of {size:,} bytes, which cannot be shown. Convert it to "
            "text, PNG, JPEG, PDF, MP3 or MP4 first."
        )


def _start_of_line(file: BinaryIO, number: int) -> int:
    """The offset of a line, or of the place where the search for it ended."""
    file.seek(0)
    to_skip = number - 1
    while to_skip > 0 and file.tell() <= _REACH_BYTES and (chunk := file.read(_CHUNK_BYTES)):
        if (breaks := chunk.count(b"\n")) >= to_skip:
            return file.tell() - len(chunk.split(b"\n", to_skip)[-1])
        to_skip -= breaks
    return file.tell()


def _line_at(file: BinaryIO, offset: int) -> int:
    file.seek(0)
    number = 1
    while chunk := file.read(min(_CHUNK_BYTES, offset - file.tell())):
        number += chunk.count(b"\n")
    return number


def _page(file: BinaryIO, start: int, end_line: int, masker: Masker) -> str:
    """Numbered lines from an offset on, and how to get the rest."""
    if not (size := _size(file)):
        return "[The file is empty.]"
    if min(start, size) > _REACH_BYTES:
        raise UsageError(
            f"Only the first {_REACH_BYTES >> 20} MiB of a file can be viewed, and this one has "
            f"{size:,} bytes. Copy the part that you need to another file."
        )
    if start >= size:
        raise UsageError(
            f"The file ends before that, after {size:,} bytes, in line {_line_at(file, size - 1)}. "
            "Start earlier."
        )
    first_line = _line_at(file, start)
    if 0 < end_line < first_line:
        raise UsageError(f"This page starts in line {first_line}. Raise EndLine, or leave it out.")

    # A secret that lies across an edge of the page is recognised only with the text around it.
    window_start = file.seek(max(start - _MARGIN_BYTES, 0))
    window = file.read(_PAGE_BYTES + 2 * _MARGIN_BYTES)
    begin = _start_of_character(window, start - window_start)
    room = _PAGE_BYTES
    while True:
        end = _end_of_page(window, begin, room, end_line - first_line + 1)
        lines = _masked_text(window, begin, end, masker).removesuffix("\n").split("\n")
        text = "\n".join(f"{number}: {line}" for number, line in enumerate(lines, first_line))
        if len(json.dumps(text, ensure_ascii=False).encode()) <= _RESULT_BYTES:
            break
        room = room * 2 // 3
    if (rest := window_start + end) < size:
        text += f"\n[{size - rest:,} more bytes. For the next page, pass ContentOffset={rest}.]"
    return text


def _end_of_page(window: bytes, begin: int, room: int, most_lines: int) -> int:
    """After the last whole line that fits, or within a line that is longer than a page."""
    page = window[begin : begin + room]
    if 0 < most_lines <= page.count(b"\n"):
        return begin + len(page) - len(page.split(b"\n", most_lines)[-1])
    if begin + room >= len(window):
        return len(window)
    if b"\n" in page:
        return begin + page.rindex(b"\n") + 1
    return _start_of_character(window, begin + room)


def _start_of_character(data: bytes, offset: int) -> int:
    """In UTF-8, up to three bytes of the form 10xxxxxx follow a character's first."""
    for candidate in range(offset, max(offset - 4, -1), -1):
        if not b"\x80" <= data[candidate : candidate + 1] <= b"\xbf":
            return candidate
    return offset


def _masked_text(window: bytes, begin: int, end: int, masker: Masker) -> str:
    pieces = (window[:begin], window[begin:end], window[end:])
    before, page, after = (piece.decode(errors="replace") for piece in pieces)
    return masker.mask(before + page + after, len(before), len(before) + len(page))
