"""A skill's file as text: frontmatter, then a body."""

import re
from pathlib import Path

from skillwing.skills.errors import SkillError

MAX_BYTES = 2_000_000
_FENCE = re.compile(r"^-{3,}[^\S\n]*$", re.MULTILINE)
_ONLY_A_PATH = re.compile(r"[^\s#][^\n]{0,500}\.md", re.IGNORECASE)


def read_document(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise SkillError("The file is over 2 MB. Move the details to other files beside it.")
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SkillError("The file is not UTF-8 text. Save it again as UTF-8.") from error
    except OSError as error:
        raise SkillError(unreadable(error)) from error


def unreadable(error: OSError) -> str:
    return f"It cannot be read: {error.strerror}. Check the path and its permissions."


def split_document(text: str) -> tuple[str, str]:
    """The frontmatter without its fences, and the body, both with Unix line ends."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").strip()
    if _ONLY_A_PATH.fullmatch(text):
        raise SkillError(
            "There is no frontmatter (the file holds only a path, so it is probably a symlink). "
            "Replace it with the file that it names."
        )
    if not _FENCE.match(text):
        raise SkillError(
            "There is no frontmatter. Start the file with name: and description: lines "
            "between two lines of ---."
        )
    parts = _FENCE.split(text, maxsplit=2)
    if len(parts) < 3:
        raise SkillError("The frontmatter is not closed. Add a line of --- after it.")
    return parts[1], parts[2].lstrip("\n")
