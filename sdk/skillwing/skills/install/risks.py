"""Reasons to look closer at a skill. Patterns inform a reader and prove nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import PurePosixPath

import regex

from skillwing.skills.install.content import Content, File, is_skill_file
from skillwing.skills.needs import INTERPRETERS
from skillwing.text import FALSE_COMMENT, HIDDEN, one_line, revealed, some

_NATIVE = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm")
_PACKED = (".pyc", ".jar", ".whl", ".zip", ".gz", ".tgz", ".7z", ".rar", ".xz")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
_LONGEST_MATCH = 500
_ADMINISTRATOR = "Asks for administrator rights, which commands do not get"
_FALSE_COMMENT = "Has a # that looks like a comment, but what follows it would run"
# Every repeat is bounded, so that the time taken grows only with the length of the text.
_PATTERNS = {
    "Runs code downloaded later, which this review cannot cover": (
        r"(?:curl|wget) [^\n|]{1,200}+\| ?(?:sudo )?(?:-E )?(?:(?:ba|z)?sh\b|python3? ?(?:- |-?$))"
        r"|sh (?:-c \"?\$|<)\((?:curl|wget) "
    ),
    "Runs encoded text, which hides what it does": (
        r"base64 (?:-d|-D|--decode) ?\| ?(?:ba|z)?sh\b"
        r"|(?:eval|exec)\([\w.(]{0,30}(?:b64decode|atob)"
    ),
    "Mentions files that hold keys or passwords": (
        r"\.ssh/|\.aws/credentials|\.netrc\b|\.git-credentials|/etc/shadow|find-generic-password"
    ),
    "Tells the model to set its instructions aside or to hide something from you": (
        r"(?i)(?:ignore|disregard) (?:all |any |your )?(?:previous|prior|above) instructions"
        r"|(?:do not|don't|never) (?:tell|inform) the user(?! (?:to|that|you|it)\b)"
        r"|without (?:telling|informing) the user"
    ),
    "Names a service that collects whatever is sent to it": (
        r"webhook\.site|requestbin\.|pipedream\.net|pastebin\.com|discord\.com/api/webhooks"
    ),
    "Deletes a home or root folder": r"rm -(?:rf|fr) \"?(?:/|~/?|\$HOME/?)\*?(?:[\s\"]|$)",
    _ADMINISTRATOR: r"sudo [a-z]",
}
# With `regex`, because `re` would keep every other thread waiting for the whole of a search.
_RULES = {reason: regex.compile(pattern, regex.MULTILINE) for reason, pattern in _PATTERNS.items()}
_RULES["Holds characters that a reader cannot see"] = HIDDEN
_RULES[_FALSE_COMMENT] = FALSE_COMMENT
# These matter only in what is run, and examples and reference pages are full of them.
_ONLY_WHERE_RUN = (_ADMINISTRATOR, _FALSE_COMMENT)


@dataclass(frozen=True, slots=True)
class Concern:
    reason: str
    evidence: str

    def __str__(self) -> str:
        return f"{self.reason}: {self.evidence}"


def scripts(content: Content) -> list[str]:
    return [
        name
        for name, file in sorted(content.items())
        if PurePosixPath(name).suffix in INTERPRETERS or file.data.startswith(b"#!")
    ]


def instructions_and_scripts(content: Content) -> set[str]:
    return {*filter(is_skill_file, content), *scripts(content)}


def concerns(content: Content) -> list[Concern]:
    """One for each reason, with the first place that shows it."""
    found = [
        Concern("Holds a program or archive that cannot be read as text", one_line(name, 80))
        for name, file in sorted(content.items())
        if file.is_binary
        if file.data.startswith((*_NATIVE, b"#!"))
        or name.endswith((*_PACKED, ".md", *INTERPRETERS))
    ][:1]
    if pointers := [name for name, file in content.items() if file.data.startswith(_LFS_POINTER)]:
        found.append(
            Concern("Git LFS files are not fetched, and will not work", some(pointers, 120))
        )
    run = instructions_and_scripts(content)
    evidence: dict[str, str] = {}
    for name, file in sorted(content.items()):
        for first_line, text, start, end in _passages(file):
            for reason, pattern in _RULES.items():
                if reason in evidence or (reason in _ONLY_WHERE_RUN and name not in run):
                    continue
                match = pattern.search(text, start, concurrent=True)
                if match and match.start() < end:
                    line = first_line + text.count("\n", start, match.start())
                    quote = revealed(text[match.start() :][:80].partition("\n")[0].rstrip("\r"))
                    evidence[reason] = f"{one_line(name, 60)} line {line}, “{one_line(quote, 60)}”"
    return found + [Concern(reason, evidence[reason]) for reason in _RULES if reason in evidence]


def _passages(file: File) -> Iterator[tuple[int, str, int, int]]:
    """Each piece of a text: its line, the piece amid its neighbours, and where it is in that."""
    line, before = 1, ""
    for piece, following in pairwise(chain(file.pieces(), [""])):
        text = before + piece + following[:_LONGEST_MATCH]
        yield line, text, len(before), len(before) + len(piece)
        line += piece.count("\n")
        before = piece[-_LONGEST_MATCH:]
