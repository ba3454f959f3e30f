"""Every skill from a list of sources, kept up to date and searchable."""

import asyncio
import logging
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from os.path import abspath, expanduser, realpath
from pathlib import Path
from typing import Self

from skillwing.skills import git
from skillwing.skills.address import GitAddress, parse_address
from skillwing.skills.catalogue import (
    BUNDLED,
    BUNDLED_LABEL,
    Catalogue,
    Listing,
    Source,
    handle,
    list_files,
)
from skillwing.skills.document import MAX_BYTES
from skillwing.skills.errors import Problem, SkillError, SkillNotFound
from skillwing.skills.index import Index
from skillwing.skills.parse import format_skill, parse_skill
from skillwing.skills.search import Match
from skillwing.skills.skill import Skill

log = logging.getLogger(__name__)

Visible = Callable[[Skill], bool]
_QUICK_SCAN_FILES = 50
_QUICK_SCAN_SECONDS = 0.02
_REST_PER_SCAN = 150  # So that scans in the background take under 1% of a processor.


def everything(skill: Skill) -> bool:
    return True


class SkillLibrary(Collection[Skill]):
    """Skills from folders, git repositories and code. Any number of agents can share one."""

    def __init__(self, cache: Path | None = None, tokens: Mapping[str, str] = {}) -> None:
        self._cache = cache
        self._tokens = tokens
        self._index = Index(cache)
        self._catalogue = Catalogue(self._index, Listing())
        self._sources: dict[Path | GitAddress, Source | None] = {}
        self._failures: dict[object, Problem] = {}
        self._lock = asyncio.Lock()
        self._background: asyncio.Task[None] | None = None
        self._scanned_at = self._scan_seconds = 0.0

    @classmethod
    async def open(
        cls,
        sources: Iterable[str | Path],
        *,
        cache: Path | None = None,
        tokens: Mapping[str, str] = {},
    ) -> Self:
        """Load what can be loaded, and list the rest in `problems`.

        Args:
            sources: Folders and git addresses. A repository is fetched only if it is not cached.
            cache: A folder for clones and the index, so that a restart parses no unchanged file.
            tokens: Access tokens for private repositories, by host.
        """
        library = cls(cache, tokens)
        given = [sources] if isinstance(sources, str | Path) else sources
        for number, source in enumerate(given, 1):
            try:
                library._sources[await asyncio.to_thread(_address, source)] = None
            except SkillError as error:  # Not named by its text, which may hold a password.
                library._failures[number] = Problem(f"Source {number}", str(error))
        await library._fetch_all(update=False)
        return library

    def __len__(self) -> int:
        return len(self._catalogue.skills)

    def __iter__(self) -> Iterator[Skill]:
        return iter(self._catalogue.skills)

    def __contains__(self, item: object) -> bool:
        if isinstance(item, Skill):
            return self.get(item.id) == item
        return isinstance(item, str) and self.get(item) is not None

    def __getitem__(self, name: str) -> Skill:
        return self.resolve(name)

    @property
    def problems(self) -> list[Problem]:
        """Each source or file that did not load, with the cause."""
        return [*self._failures.values(), *self._catalogue.problems]

    @property
    def files_parsed(self) -> int:
        """How many files were parsed since opening, rather than taken from the index."""
        return self._index.parsed

    def get(self, name: str, visible: Visible = everything) -> Skill | None:
        """The one skill with this id or name, in any case, or None."""
        found = self._called(name, visible)
        return found[0] if len(found) == 1 else None

    def resolve(self, name: str, visible: Visible = everything) -> Skill:
        """Like `get`, but raises SkillNotFound with the ids to try instead."""
        found = self._called(name, visible)
        if len(found) == 1:
            return found[0]
        near = found[:20] or [match.skill for match in self.matches(name, (), 3, visible)]
        raise SkillNotFound(name, [skill.id for skill in near], ambiguous=bool(found))

    def search(self, query: str, keywords: Sequence[str] = (), limit: int = 5) -> list[Skill]:
        """The best skills for a name or a request, best first. Keywords should be in English."""
        return [match.skill for match in self.matches(query, keywords, limit)]

    def matches(
        self,
        query: str,
        keywords: Sequence[str] = (),
        limit: int = 5,
        visible: Visible = everything,
    ) -> list[Match]:
        """`search`, with how and how well each skill matched."""
        return self._catalogue.search.matches(query, keywords, limit, visible)

    async def add(self, source: str | Path) -> list[Skill]:
        """Add a folder or git address and return its skills. Raises SkillError if it has none."""
        address = await asyncio.to_thread(_address, source)
        found = await self._fetch(address, update=False)
        is_new = address not in self._sources
        self._sources[address] = found
        self._failures.pop(address, None)
        await self.refresh()
        if skills := await asyncio.to_thread(self._catalogue.of, found):
            return skills
        broken = [p for p in self.problems if Path(p.file).is_relative_to(found.folder)]
        if is_new:
            self._sources.pop(address, None)
            await self.refresh()
        raise SkillError(str(broken[0] if broken else _empty(found)))

    async def add_inline(self, name: str, description: str, instructions: str) -> Skill:
        """Add a skill that lasts as long as this library. The same name again replaces it."""
        if not name.strip():
            raise SkillError("The name is missing. Give the skill a short one, such as plan-trip.")
        source = await asyncio.to_thread(self._write_inline, name, description, instructions)
        self._sources[source.folder] = source
        await self.refresh()
        return (await asyncio.to_thread(self._catalogue.of, source))[0]

    async def refresh(self) -> None:
        """Notice skills that were edited, added or deleted on disk."""
        asked_at = time.monotonic()
        async with self._lock:
            if self._scanned_at <= asked_at:  # Otherwise a scan that began since has answered.
                began = time.monotonic()
                sources = [source for source in self._sources.values() if source]
                self._catalogue = await asyncio.to_thread(self._rescan, sources)
                self._scanned_at = began

    async def scrub(self) -> None:
        """Refresh, and leave no trace in the index of any skill that is gone."""
        await self.refresh()
        async with self._lock:
            await asyncio.to_thread(self._index.scrub)

    async def refresh_soon(self) -> None:
        """Refresh now if that is quick; otherwise in the background, and not too often."""
        files, rested = len(self._catalogue.listing.stamps), time.monotonic() - self._scanned_at
        if files <= _QUICK_SCAN_FILES and self._scan_seconds < _QUICK_SCAN_SECONDS:
            await self.refresh()
        elif rested > self._scan_seconds * _REST_PER_SCAN and not self._background:
            self._background = asyncio.create_task(self.refresh())
            self._background.add_done_callback(self._refreshed)

    async def update(self) -> None:
        """Fetch git sources again. One that fails keeps its cached copy and joins `problems`."""
        await self._fetch_all(update=True)

    def close(self) -> None:
        """Release the index. A program that is about to exit need not."""
        if self._background:
            self._background.cancel()
        self._index.close()

    def _called(self, name: str, visible: Visible) -> list[Skill]:
        catalogue, key = self._catalogue, handle(name)
        if (skill := catalogue.ids.get(key)) and visible(skill):
            return [skill]
        return list(filter(visible, catalogue.namesakes.get(key, ())))

    def _refreshed(self, task: asyncio.Task[None]) -> None:
        self._background = None
        if not task.cancelled() and (error := task.exception()):
            log.error("Skills could not be refreshed: %s", error)

    def _rescan(self, sources: list[Source]) -> Catalogue:
        began = time.thread_time()
        listing = list_files(sources)
        self._scan_seconds = time.thread_time() - began
        if listing == self._catalogue.listing:
            return self._catalogue
        self._index.sync(listing.stamps)
        return Catalogue(self._index, listing)

    async def _fetch_all(self, *, update: bool) -> None:
        async def fetch(address: Path | GitAddress) -> None:
            try:
                self._sources[address] = await self._fetch(address, update=update)
                self._failures.pop(address, None)
            except SkillError as error:
                label = address.label if isinstance(address, GitAddress) else str(address)
                self._failures[address] = Problem(label, str(error))

        await asyncio.gather(*map(fetch, self._sources))
        await self.refresh()
        # A folder may be waiting for its first skill, but a repository was named for what it has.
        for address, source in list(self._sources.items()):
            fetched = source if isinstance(address, GitAddress) else None
            if fetched and not await asyncio.to_thread(self._catalogue.of, fetched):
                self._failures.setdefault(address, _empty(fetched))

    async def _fetch(self, address: Path | GitAddress, *, update: bool) -> Source:
        if isinstance(address, Path):
            label = BUNDLED_LABEL if address == BUNDLED else str(address)
            return self._sources.get(address) or Source(label, address)
        cache = self._cache or await asyncio.to_thread(_default_cache)
        checkout = await git.checkout(address, cache, update=update, tokens=self._tokens)
        return Source(address.label, checkout.folder, address.skill)

    def _write_inline(self, name: str, description: str, instructions: str) -> Source:
        data = format_skill(name, description, instructions).encode(errors="replace")
        if len(data) > MAX_BYTES:
            raise SkillError("The instructions are over 2 MB. Shorten them.")
        skill = parse_skill(data.decode(), Path(), "inline")
        folder = self._inline_folder / sha256(handle(skill.name).encode()).hexdigest()[:12]
        folder.mkdir(exist_ok=True)
        (folder / "SKILL.md").write_bytes(data)
        return Source("inline", folder)

    @cached_property
    def _inline_folder(self) -> Path:
        folder = tempfile.mkdtemp(prefix="skillwing-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)


def _default_cache() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("skillwing")


def _address(source: str | Path) -> Path | GitAddress:
    address = source if isinstance(source, Path) else parse_address(source)
    if isinstance(address, GitAddress):
        return address
    # Links stay unresolved, so that pointing one somewhere else takes effect at the next refresh.
    folder = Path(abspath(expanduser(address)))  # noqa: PTH100, PTH111
    return BUNDLED if Path(realpath(folder)) == BUNDLED else folder


def _empty(source: Source) -> Problem:
    wanted = f"skill named {source.only!r}" if source.only else "usable SKILL.md"
    return Problem(source.label, f"It holds no {wanted}. Check the address.")
