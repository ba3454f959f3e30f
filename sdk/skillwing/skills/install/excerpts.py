"""As much of each of a skill's files as a review shows. Nearly always, that is all of it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from skillwing.skills.install.content import Content, File
from skillwing.skills.install.risks import instructions_and_scripts
from skillwing.text import revealed

# In characters as they are shown, since one that is spelt out takes up to ten.
_ROOM_FOR_A_FILE = 1_000_000
_ROOM_FOR_A_GROUP = 2_000_000
_MARGIN = 2
# After a backslash it stays: there, a shell does not join the lines that seem to be joined.
_WINDOWS_LINE_END = re.compile(r"(?<!\\)\r\n")


@dataclass(frozen=True, slots=True)
class Excerpt:
    source: str
    """The start of the file's text."""
    shown: str
    """The same, with hidden characters spelt out."""
    size: int
    """Of the whole file, in bytes."""
    is_cut: bool = False


def excerpts(content: Content) -> dict[str, Excerpt]:
    """No file can crowd out a shorter one, and no data the instructions or a script."""
    run = instructions_and_scripts(content)
    return _sharing_room(content, run) | _sharing_room(content, content.keys() - run)


def _sharing_room(content: Content, names: Iterable[str]) -> dict[str, Excerpt]:
    found: dict[str, Excerpt] = {}
    shortest_first = sorted(names, key=lambda name: (len(content[name].data), name))
    room = _ROOM_FOR_A_GROUP
    for name in shortest_first:
        share = room // (len(shortest_first) - len(found))
        found[name] = _excerpt(content[name], min(share, _ROOM_FOR_A_FILE))
        room -= min(share, _width(found[name].shown))
    return found


def _excerpt(file: File, room: int) -> Excerpt:
    size = len(file.data)
    if file.is_binary:
        return Excerpt("", f"(binary, {size:,} bytes)", size)
    # Where only some lines end so, the difference can change what a script does.
    from_windows = file.data.count(b"\r\n") == file.data.count(b"\n")

    def show(text: str) -> str:
        return revealed(_WINDOWS_LINE_END.sub("\n", text) if from_windows else text)

    source: list[str] = []
    shown: list[str] = []
    for piece in file.pieces():
        whole = len(piece)
        piece = piece[:room]
        while _width(visible := show(piece)) > room:
            piece = piece[: len(piece) // 2]
        source.append(piece)
        shown.append(visible)
        room -= _width(visible)
        if len(piece) < whole:
            return Excerpt("".join(source), "".join(shown), size, is_cut=True)
    return Excerpt("".join(source), "".join(shown), size)


def _width(shown: str) -> int:
    return len(shown) + _MARGIN * shown.count("\n")
