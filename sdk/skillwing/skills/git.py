"""Shallow, cached copies of git repositories. Nothing a repository holds is ever run."""

import asyncio
import os
import re
import shutil
import signal
import time
from asyncio.subprocess import DEVNULL, PIPE
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from secrets import token_hex
from urllib.parse import urlsplit

from skillwing.skills.address import GitAddress
from skillwing.skills.errors import SkillError

_MAX_OUTPUT = 16 << 20
_SAFE = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "",
    "core.askPass": "",
    "credential.helper": "",
    "fetch.unpackLimit": "1",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
# The operator's proxy, certificates and mirrors apply to the download, and nothing of theirs to
# unpacking: a repository can name a filter, but only configuration can define one.
_NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_INHERITED = re.compile(r"(?!GIT_)|GIT_(SSL|SSH|PROXY|CONFIG_(?!PARAMETERS)|EXEC_PATH)")


@dataclass(frozen=True, slots=True)
class GitLimits:
    megabytes: int = 300
    files: int = 50_000
    seconds: float = 180


@dataclass(frozen=True, slots=True)
class Checkout:
    folder: Path
    """The folder that the address names: `root`, or its subpath."""
    commit: str
    root: Path


async def checkout(
    address: GitAddress,
    cache: Path,
    *,
    update: bool,
    tokens: Mapping[str, str] = {},
    limits: GitLimits = GitLimits(),
) -> Checkout:
    """Return the files at an address. Without `update`, a cached copy needs no network.

    Each commit gets a folder of its own that never changes, so callers need no lock. `tokens`
    maps a host to a token, or to `user:token`.
    """
    home = cache / "git" / sha256(f"{address.url}#{address.ref}".encode()).hexdigest()[:16]
    try:
        commit = await asyncio.to_thread(_cached, home)
        if update or commit is None:
            async with asyncio.timeout(limits.seconds):
                commit = await _Download(address, home, tokens, limits).run(commit)
    except TimeoutError:
        raise SkillError(
            f"Fetching {address.label} took more than {limits.seconds:g} seconds. "
            "Check the network and try again."
        ) from None
    except OSError as error:
        raise SkillError(
            f"{address.label} cannot be fetched: {error}. "
            f"Check that git is installed and that {cache} can be written."
        ) from error
    folder = home / commit / address.subpath
    if not await asyncio.to_thread(folder.is_dir):
        raise SkillError(
            f"{address.label} has no folder {address.subpath!r}. "
            "Check the path, or leave it out to search the whole repository."
        )
    return Checkout(folder, commit, home / commit)


class _GitFailed(SkillError):
    pass


class _Download:
    def __init__(
        self, address: GitAddress, home: Path, tokens: Mapping[str, str], limits: GitLimits
    ) -> None:
        self.address, self.home, self.limits = address, home, limits
        self.authorization = _authorization(address, tokens)
        self.scratch = home / f"tmp-{token_hex(8)}"
        # Unguessable, so that no link can leave the tree and come back in by its name.
        self.tree = self.scratch / token_hex(8)

    async def run(self, cached: str | None) -> str:
        try:
            await asyncio.to_thread(self.tree.mkdir, parents=True)
            await self._git("init", "--bare", "--quiet", "--template=")
            if cached and await self._is_current(cached):
                return cached
            await self._remote("fetch", "--quiet", "--depth=1", "--no-tags")
            commit = (await self._git("rev-parse", "FETCH_HEAD^{commit}")).strip()
            self._check_size(await self._git("ls-tree", "-r", "-t", "--long", commit))
            await asyncio.to_thread(self._keep_bytes_as_committed)
            await self._git(f"--work-tree={self.tree}", "read-tree", "--reset", "-u", commit)
            await asyncio.to_thread(self._publish, commit, cached)
            return commit
        finally:
            await asyncio.to_thread(shutil.rmtree, self.scratch, ignore_errors=True)

    async def _is_current(self, commit: str) -> bool:
        ref = self.address.ref or "HEAD"
        if ref == commit:
            return True
        lines = (await self._remote("ls-remote")).splitlines()
        return any(f"{commit}\t{kind}{ref}" in lines for kind in ("", "refs/heads/", "refs/tags/"))

    async def _remote(self, *command: str) -> str:
        command += ("--", self.address.url, self.address.ref or "HEAD")
        if self.authorization:
            # Git would repeat the header to wherever a redirect leads. The second try, without
            # it, serves public repositories that have moved or that refuse an expired token.
            scope = f"http.{self.address.url}"
            config = {
                f"{scope}.extraHeader": f"Authorization: {self.authorization}",
                f"{scope}.followRedirects": "false",
            }
            with suppress(_GitFailed):
                return await self._git(*command, remote=config)
        return await self._git(*command, remote={})

    async def _git(self, *args: str, remote: Mapping[str, str] | None = None) -> str:
        process = await asyncio.create_subprocess_exec(
            *("git", f"--git-dir={self.scratch / 'git'}", *args),
            env=_environment(remote),
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
        assert process.stdout and process.stderr
        output = asyncio.gather(self._read(process.stdout), self._read(process.stderr))
        try:
            while not (await asyncio.wait([output], timeout=0.25))[0]:
                if remote is not None:
                    await asyncio.to_thread(self._check_download)
            stdout, stderr = output.result()
            if await process.wait():
                raise _GitFailed(self._explain(stderr))
            return stdout
        finally:
            # The whole group: git leaves the transfer to helpers of its own.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            await asyncio.gather(output, return_exceptions=True)
            await process.communicate()

    async def _read(self, stream: asyncio.StreamReader) -> str:
        try:
            await stream.readexactly(_MAX_OUTPUT)
        except asyncio.IncompleteReadError as end:
            return end.partial.decode(errors="replace")
        raise self._too_large()

    def _check_download(self) -> None:
        size = 0
        for pack in self.scratch.glob("git/objects/pack/*"):
            with suppress(FileNotFoundError):  # Git renames a pack once it is complete.
                size += pack.stat().st_size
        if size > self.limits.megabytes * 1e6:
            raise self._too_large()

    def _check_size(self, listing: str) -> None:
        sizes = re.findall(r"^\d+ blob \w+ +(\d+)\t", listing, re.MULTILINE)
        entries = max(len(sizes), listing.count("\n") - len(sizes))
        if entries > self.limits.files or sum(map(int, sizes)) > self.limits.megabytes * 1e6:
            raise self._too_large()

    def _too_large(self) -> SkillError:
        return SkillError(
            f"{self.address.label} is over the limit of {self.limits.megabytes} MB or "
            f"{self.limits.files:,} files. Download the skill you want and add it as a zip."
        )

    def _explain(self, stderr: str) -> str:
        if re.search(r"couldn't find remote ref|not our ref|unadvertised", stderr):
            cause = "it has no such branch, tag or commit. Write it in full, as address#ref"
        elif re.search(r"Username|Authentication|not found|error: 40|denied|not appear", stderr):
            cause = "the repository does not exist or is private. Check the address, " + (
                "and that its token is valid" if self.authorization else "or set its host's token"
            )
        else:
            # Not the lines that the server wrote, which could say anything.
            said = re.findall(r"^(?:fatal|error|ssh): (?!remote error)(.*)", stderr, re.MULTILINE)
            cause = f"{said[0][:300] if said else 'git failed'}. Check the address and the network"
        return f"{self.address.label} cannot be fetched: {cause}."

    def _keep_bytes_as_committed(self) -> None:
        info = self.scratch / "git" / "info"
        info.mkdir()
        (info / "attributes").write_text("* -text -ident -filter -working-tree-encoding\n")

    def _publish(self, commit: str, previous: str | None) -> None:
        _drop_outward_links(self.tree.resolve())
        try:
            self.tree.rename(self.home / commit)
        except OSError:
            if not (self.home / commit).is_dir():  # Otherwise another caller got there first.
                raise
        (self.scratch / "current").write_text(commit)
        (self.scratch / "current").replace(self.home / "current")
        for old in self.home.iterdir():
            # The previous commit may be in use, and so may anything that another caller just made.
            with suppress(FileNotFoundError):
                if old.name not in (commit, previous, "current") and _is_old(old):
                    old.rename(self.scratch / old.name)


def _is_old(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > 24 * 3600


def _cached(home: Path) -> str | None:
    try:
        commit = (home / "current").read_text()
    except FileNotFoundError:
        return None
    return commit if commit and (home / commit).is_dir() else None


def _drop_outward_links(tree: Path) -> None:
    for folder, folders, files in os.walk(tree):
        for link in filter(Path.is_symlink, (Path(folder, name) for name in folders + files)):
            try:
                inside = Path(os.path.realpath(link, strict=True)).is_relative_to(tree)
            except OSError:  # A loop, or a link to nothing.
                inside = False
            if not inside:
                link.unlink()


def _authorization(address: GitAddress, tokens: Mapping[str, str]) -> str | None:
    if not address.url.startswith(("https://", "http://")):
        return None
    url = urlsplit(address.url)
    login = address.login
    if not login and (url.scheme == "https" or url.hostname in ("localhost", "127.0.0.1", "::1")):
        login = tokens.get(url.netloc) or tokens.get(url.hostname or "")
    if not login:
        return None
    pair = login if ":" in login else f"x-access-token:{login}"
    return f"Basic {b64encode(pair.encode()).decode()}"


def _environment(remote: Mapping[str, str] | None) -> dict[str, str]:
    """Settings travel in the environment because anyone on the machine can read arguments."""
    env = {name: value for name, value in os.environ.items() if _INHERITED.match(name)}
    env.setdefault("GIT_SSH_COMMAND", "ssh -o BatchMode=yes")
    env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "LC_ALL": "C"}
    env["GIT_ALLOW_PROTOCOL"] = "https:http:ssh:git:file"
    if remote is None:
        env |= _NO_CONFIG | {"GIT_CONFIG_COUNT": "0"}
    count = int(env.get("GIT_CONFIG_COUNT") or 0)
    for key, value in {**_SAFE, **(remote or {})}.items():
        env |= {f"GIT_CONFIG_KEY_{count}": key, f"GIT_CONFIG_VALUE_{count}": value}
        count += 1
    return env | {"GIT_CONFIG_COUNT": str(count)}
