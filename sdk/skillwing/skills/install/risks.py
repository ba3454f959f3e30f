"""What a skill's text suggests it needs and does. Patterns inform a reader and prove nothing."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from skillwing.skills.install.content import Content, is_skill_file
from skillwing.skills.install.text import HIDDEN, one_line

REQUIREMENTS = "requirements.txt"
INTERPRETERS = {
    ".py": "python3",
    ".rb": "ruby",
    ".pl": "perl",
    ".ps1": "pwsh",
    **dict.fromkeys((".sh", ".bash"), "bash"),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".ts"), "node"),
}
_PROGRAMS = re.compile(
    r"(?:^|[`|;(]|&&|\$ )[ \t]{0,16}[\[\"']{0,2}"
    r"(aws|az|brew|bun|cargo|curl|deno|docker|ffmpeg|gcloud|gh|git|jq|kubectl|libreoffice|magick"
    r"|node|npm|npx|osascript|pandoc|pdftoppm|pdftotext|pip|pnpm|psql|python3?|qpdf|rg|soffice"
    r"|sqlite3|ssh|tesseract|tmux|uvx?|wget|yarn|yt-dlp)(?: [\w\"'$./<{-]|[\"'], )",
    re.MULTILINE,
)
_SECRET = re.compile(
    r"\b(?!YOUR_|MY_|MAX_)[A-Z][A-Z\d_]{1,60}_(?:API_?KEY|ACCESS_KEY|TOKEN|SECRET|PASSWORD"
    r"|(?:SECRET|PRIVATE)_KEY)\b"
)
_NATIVE = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm")
_PACKED = (".pyc", ".jar", ".whl", ".zip", ".gz", ".tgz", ".7z", ".rar", ".xz")
_ADMINISTRATOR = "Asks for administrator rights, which commands do not get"
# Every repeat is bounded, so that the time taken grows only with the length of the text.
_RULES = {
    "Runs code downloaded later, which this review cannot cover": (
        r"(?:curl|wget) [^\n|]{1,200}\| ?(?:sudo )?(?:-E )?(?:(?:ba|z)?sh\b|python3? ?(?:- |-?$))"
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
    "Holds characters that a reader cannot see": HIDDEN.pattern,
}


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


def programs(texts: Mapping[str, str]) -> set[str]:
    """The interpreters of these files, and the well-known programs that they call."""
    found = {INTERPRETERS.get(PurePosixPath(name).suffix, "") for name in texts} - {""}
    found.update(name for text in texts.values() for name in _PROGRAMS.findall(text))
    return {"python3" if name == "python" else name for name in found}


def secrets(texts: Mapping[str, str]) -> set[str]:
    return {name for text in texts.values() for name in _SECRET.findall(text)}


def concerns(content: Content) -> list[Concern]:
    """One for each reason, with the first place that shows it."""
    texts = {name: text for name, file in content.items() if (text := file.text) is not None}
    found = [
        Concern("Holds a program or archive that cannot be read as text", one_line(name, 80))
        for name in sorted(content.keys() - texts.keys())
        if content[name].data.startswith((*_NATIVE, b"#!"))
        or name.endswith((*_PACKED, ".md", *INTERPRETERS))
    ][:1]
    followed = {*filter(is_skill_file, content), *scripts(content)}
    for reason, pattern in _RULES.items():
        for name, text in sorted(texts.items()):
            if reason == _ADMINISTRATOR and name not in followed:
                continue  # It can only fail, and examples and reference pages are full of it.
            if match := re.search(pattern, text, re.MULTILINE):
                line = text.count("\n", 0, match.start()) + 1
                quote = one_line(text[match.start() : match.start() + 80].partition("\n")[0], 60)
                found.append(Concern(reason, f"{one_line(name, 60)} line {line}, “{quote}”"))
                break
    return found


def dependencies(name: str, script: str) -> list[str]:
    """The packages in a requirements.txt or a PEP 723 block. ValueError if a block is not valid."""
    if PurePosixPath(name).name == REQUIREMENTS:
        lines = (re.sub(r"(^|\s)#.*", "", line).strip(" \\") for line in script.splitlines())
        return [line for line in lines if line[:1].isalnum()]  # Options could name another index.
    _, opened, rest = f"\n{script}\n".replace("\r\n", "\n").partition("\n# /// script\n")
    block, closed, _ = f"\n{rest}".partition("\n# ///\n")
    if not (opened and closed):
        return []
    found = tomllib.loads("\n".join(line[2:] for line in block.split("\n"))).get("dependencies", [])
    if not isinstance(found, list):
        raise ValueError("its dependencies are not a list")
    return [str(package) for package in found]
