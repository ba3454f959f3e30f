"""What people type or paste to name a source of skills."""

import re
from dataclasses import dataclass, field, replace
from os.path import expanduser, isdir
from pathlib import Path, PurePosixPath
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

from skillwing.skills.errors import SkillError

_GITHUB = "https://github.com/"
_PREFIXES = {"github:": _GITHUB, "gitlab:": "https://gitlab.com/"}
_SHORTHAND = re.compile(r"[A-Za-z0-9][\w-]*/[\w.-]+([/@#].*)?")
_BARE_HOST = re.compile(r"[\w-]+(\.[\w-]+)+(:\d+)?/.+")
_SCP = re.compile(r"\w[\w.-]*@\w[\w.-]*:[\w/~][^\s@]*")
_HOST = re.compile(r"(\w[\w.-]*|\[[\da-f:]+\])(:\d{1,5})?")
# Neither an option nor a refspec, whatever git would make of it.
_REF = re.compile(r"\w[^\s:~^?*\[\\]*")
_DOWNLOADS = (".zip", ".tar.gz", ".tgz", ".md", ".skill")


@dataclass(frozen=True, slots=True)
class GitAddress:
    """A repository, narrowed to a ref, a folder and one skill's name where those are given."""

    url: str
    ref: str | None = None
    subpath: str = ""
    skill: str | None = None
    login: str | None = field(default=None, repr=False, compare=False)
    """The `user:password` typed inside the address. It is in no other field."""

    @property
    def label(self) -> str:
        """A short form, safe to show, that `parse_address` reads back."""
        skill = f"@{self.skill}" if self.skill else ""
        ref = f"#{self.ref}" if self.ref else ""
        if self.url.startswith(_GITHUB):
            return f"{self.url.removeprefix(_GITHUB)}/{self.subpath}".rstrip("/") + ref + skill
        if self.subpath:
            return f"{self.url}{ref or '#'}:{self.subpath}{skill}"
        return self.url + ref + skill


def parse_address(text: str) -> Path | GitAddress:
    """Tell a local folder from a git address, without contacting anything.

    Any git address can end in `#ref`, `#ref:folder` or `#:folder`, and then in `@skill`.
    """
    text = text.strip().strip("<>\"'`“”")
    if text.startswith(("/", "~", "./", "../")) or isdir(text):  # noqa: PTH112 (never raises)
        return Path(expanduser(text))  # noqa: PTH111 (leaves an unknown user as typed)
    try:
        return _git_address(text)
    except ValueError as error:
        shown = re.sub(r"(?<=://).*@|^[^/]*:.*@|\?.*", "", text, flags=re.DOTALL)[:200]
        raise SkillError(
            f"{shown!r} is not a source of skills: {error}. "
            "Give owner/repo, a git address or a folder that exists."
        ) from None


def _git_address(text: str) -> GitAddress:
    if not text.isprintable() or len(text) > 2000:
        raise ValueError("it is too long or holds control characters")
    location, _, fragment = text.partition("#")
    fragment, skill = _split_skill(fragment)
    scp, scp_skill = _split_skill(location)
    if _SCP.fullmatch(location):
        address = GitAddress(location)
    elif _SCP.fullmatch(scp):
        address = GitAddress(scp, skill=scp_skill)
    else:
        address = _from_url(_as_url(location))
    # After a link to a page, the fragment is a heading or a line number.
    if address.ref is None and fragment != "readme":
        ref, _, subpath = unquote(fragment).partition(":")
        address = replace(address, ref=ref or None, subpath=subpath or address.subpath)
    if address.ref and not (_REF.fullmatch(address.ref) and address.ref.isprintable()):
        raise ValueError("its branch or tag is not a valid name")
    parts = PurePosixPath(address.subpath.strip("/")).parts
    if ".." in parts or not address.subpath.isprintable():
        raise ValueError("its folder is not inside the repository")
    if parts and parts[-1].lower() == "skill.md":
        parts = parts[:-1]
    return replace(address, subpath="/".join(parts), skill=skill or address.skill)


def _split_skill(text: str) -> tuple[str, str | None]:
    # A folder can start with @, as npm scopes do.
    match = re.fullmatch(r"(.*)(?<!/)@([^@/]+)", text)
    return (match[1], match[2]) if match else (text, None)


def _as_url(location: str) -> SplitResult:
    for prefix, root in _PREFIXES.items():
        if location.startswith(prefix):
            location = root + location.removeprefix(prefix)
    if _SHORTHAND.fullmatch(location):
        location = _GITHUB + location
    elif _BARE_HOST.fullmatch(location):
        location = "https://" + location
    try:
        url = urlsplit(location)
    except ValueError:
        raise ValueError("its host is not valid") from None  # The original quotes the password.
    if url.scheme not in ("https", "http", "ssh", "git", "file") or "://" not in location:
        raise ValueError("it is neither a folder nor a git address")
    return url


def _from_url(url: SplitResult) -> GitAddress:
    path, skill = _split_skill(url.path.rstrip("/"))
    if url.scheme == "file":
        return GitAddress(f"file://{url.netloc}{path}", skill=skill)
    login, _, host = url.netloc.rpartition("@")
    host, user = host.lower(), login.partition(":")[0]
    # An @ further on can be the end of a password that holds a slash.
    if not _HOST.fullmatch(host) or (":" in host and not login and "@" in path):
        raise ValueError("its host is not valid")
    if not path:
        raise ValueError("it names no repository")
    if url.scheme in ("ssh", "git"):
        if user.startswith("-"):
            raise ValueError("its user name is not valid")
        return GitAddress(f"{url.scheme}://{user + '@' if user else ''}{host}{path}", skill=skill)
    address = _from_web(url, host, path)
    return replace(address, skill=skill or address.skill, login=unquote(login) or None)


def _from_web(url: SplitResult, host: str, path: str) -> GitAddress:
    site = host.removeprefix("www.")
    if site in ("github.com", "raw.githubusercontent.com", "skills.sh"):
        return _from_github(site, unquote(path).strip("/"))
    root = f"{url.scheme}://{host}"
    if page := re.fullmatch(r"(/.+?/.+?)(?:/-)?/(?:tree|blob|raw)/([^/]+)(.*)", path):
        return GitAddress(root + page[1], unquote(page[2]), unquote(page[3]))
    if "/_git/" in path:  # Azure Repos puts GB before a branch, GT a tag and GC a commit.
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        return GitAddress(root + path, query.get("version", "")[2:] or None, query.get("path", ""))
    if path.lower().endswith(_DOWNLOADS):
        raise ValueError("it is a download, so save it and add the file itself")
    return GitAddress(root + path)


def _from_github(site: str, path: str) -> GitAddress:
    if not (
        match := re.fullmatch(r"([\w-]+/[\w-][\w.-]*?|[\w-]+/\.\w+)(?:\.git)?(?:/(.*))?", path)
    ):
        raise ValueError("it names no repository")
    url, rest = _GITHUB + match[1], match[2] or ""
    if site == "skills.sh":
        return GitAddress(url, skill=rest or None)
    if site != "github.com":
        rest = f"raw/{rest}"
    if page := re.fullmatch(r"(?:tree|blob|raw|commit)/(?:refs/\w+/)?([^/]+)(.*)", rest):
        return GitAddress(url, page[1], page[2])
    if page := re.fullmatch(r"archive/(?:refs/\w+/)?(.+)\.(?:zip|tar\.gz)|releases/tag/(.+)", rest):
        return GitAddress(url, page[1] or page[2])
    if rest.startswith("releases/download/"):
        raise ValueError("it is a download, so save it and add the file itself")
    return GitAddress(url, subpath=rest)
