"""The programs, secrets and packages that a skill's files suggest it needs."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import PurePosixPath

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
_SECRET_NAME = re.compile(r"(?!MAX_)(?:[A-Z\d]+_)*(?:API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASS)")
_PLAIN = re.compile(
    r"(?:^|_)(?:HOST|HOSTNAME|SERVER|PORT|DOMAIN|SUBDOMAIN|BASE_URL|ENDPOINT|USER|USERNAME"
    r"|USER_NAME|EMAIL|EMAIL_ADDRESS|REGION|ZONE|TIMEZONE|TZ|LOCALE|LANGUAGE|CITY|COUNTRY|MODEL)$"
)
_NOT_PLAIN = re.compile("KEY|TOKEN|SECRET|PASS|PWD|CREDENTIAL|AUTH|COOKIE|HOOK|PROXY|PUSHOVER")
_NAME = r"([A-Z][A-Z\d_]{1,80})"
_REQUIRED = re.compile(rf"""(?:environ\[["']|\$\{{(?=\w{{1,80}}:?\?))(?=[A-Z\d]{{1,40}}_){_NAME}""")
_ASSIGNED = re.compile(
    rf"""(?:^[ \t]{{0,80}}(?:(?:export )?(?:const|let|var) |self\.)?|["'](?=\w{{1,80}}["']:))"""
    rf"""{_NAME}(?:["']:|(?: ?: ?[\w\[\], |.]{{1,40}})? {{0,40}}=(?!=))""",
    re.MULTILINE,
)
_READ = re.compile(rf"""(?:[(\[]\s{{0,80}}["']|\benv\.|ENV\{{["']?|\$\{{?){_NAME}""")
_SHELL_ASSIGNED = re.compile(
    rf"^[ \t]{{0,80}}(?:(?:export|local|readonly) )?{_NAME} ?=", re.MULTILINE
)
_SHELL_READ = re.compile(
    rf"""(?:\$\{{(?=\w{{1,80}}:?[-=?])|="?\$\{{?|[(\[]["']|-z "?\$\{{?){_NAME}"""
)


def programs(texts: Mapping[str, str]) -> set[str]:
    """The interpreters of these files, and the well-known programs that they call."""
    found = {INTERPRETERS.get(PurePosixPath(name).suffix, "") for name in texts} - {""}
    found.update(name for text in texts.values() for name in _PROGRAMS.findall(text))
    return {"python3" if name == "python" else name for name in found}


def looks_like_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.fullmatch(name))


def is_plain_setting(name: str) -> bool:
    """Whether a variable is plainly no secret, such as a host, a user name or a region."""
    return bool(_PLAIN.search(name.upper())) and not _NOT_PLAIN.search(name.upper())


def variables(texts: Mapping[str, str]) -> set[str]:
    """The secrets that these files mention, and the plain settings that they cannot do without.

    A name that a script gives a value, and that none reads from the environment, is a constant.
    """
    mentioned: set[str] = set()
    assigned: set[str] = set()
    read: set[str] = set()
    for file, text in texts.items():
        mentioned.update(_SECRET.findall(text))
        mentioned.update(filter(is_plain_setting, _REQUIRED.findall(text)))
        if file.lower().endswith(".md"):
            continue
        is_shell = PurePosixPath(file).suffix in (".sh", ".bash", "")
        assigned.update((_SHELL_ASSIGNED if is_shell else _ASSIGNED).findall(text))
        read.update((_SHELL_READ if is_shell else _READ).findall(text))
    return mentioned - (assigned - read)


def dependencies(name: str, script: str) -> list[str]:
    """The packages in a requirements.txt or a PEP 723 block. ValueError if a block is not valid."""
    if PurePosixPath(name).name == REQUIREMENTS:
        lines = (re.sub(r"(^|\s)#.*", "", line).strip(" \\") for line in script.splitlines())
        return [line for line in lines if line[:1].isalnum()]  # Options could name another index.
    _, opened, rest = f"\n{script}\n".replace("\r\n", "\n").partition("\n# /// script\n")
    block, closed, _ = f"\n{rest}".partition("\n# ///\n")
    if not (opened and closed):
        return []
    if any(line.count(".") > 50 for line in block.split("\n")):  # Dotted keys take quadratic time.
        raise ValueError("a line has too many dots")
    found = tomllib.loads("\n".join(line[2:] for line in block.split("\n"))).get("dependencies", [])
    if not isinstance(found, list):
        raise ValueError("its dependencies are not a list")
    return [str(package) for package in found]
