"""The public directories of skills, skills.sh and ClawHub. They are sent only keywords."""

import asyncio
import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any

from skillwing import tls
from skillwing.skills.address import GitAddress, parse_address
from skillwing.skills.errors import SkillError
from skillwing.skills.install.content import MAX_BYTES, is_zip
from skillwing.text import one_line

if TYPE_CHECKING:
    import httpx

_PER_DIRECTORY = 10
_CACHE_SECONDS, _CACHE_ENTRIES = 600, 100
_DOWNLOAD_SECONDS = 60
_MAX_JSON = 500_000
_NAME = r"\w[\w.-]{0,99}"
_CLAWHUB = re.compile(rf"(?:clawhub:|https://clawhub\.ai/)@?(?:({_NAME})/)?(?:skills/)?({_NAME})/?")


@dataclass(frozen=True, slots=True)
class Listing:
    """A stranger's words, cut to one line each. `source` is for `Sources.fetch`."""

    name: str
    summary: str
    source: str


class Listings(list[Listing]):
    """Search results. `outages` has a sentence for each directory that did not answer."""

    outages: tuple[str, ...] = ()


def clawhub_name(source: str) -> str | None:
    """`clawhub:owner/slug` or `clawhub:slug`, if the text names a skill on ClawHub."""
    if not (match := _CLAWHUB.fullmatch(source.strip())):
        return None
    return "clawhub:" + "/".join(part for part in match.groups() if part not in (None, "skills"))


class Directories:
    def __init__(
        self,
        skills_sh_url: str = "https://skills.sh",
        clawhub_url: str = "https://clawhub.ai",
        *,
        timeout: float = 5,
    ) -> None:
        self._skills_sh = _Directory("skills.sh", skills_sh_url, "/api/search", _from_skills_sh)
        self._clawhub = _Directory("ClawHub", clawhub_url, "/api/v1/search", _from_clawhub)
        self._timeout = timeout

    async def search(self, keywords: str) -> Listings:
        """Ask both directories at once and interleave their results. An outage never raises."""
        query = one_line(keywords, 200)
        outages: list[str] = []

        async def ask(directory: _Directory) -> list[Listing]:
            try:
                return await directory.search(query.lower(), self._timeout) if query else []
            except SkillError as error:
                outages.append(str(error))
                return []

        answers = await asyncio.gather(ask(self._skills_sh), ask(self._clawhub))
        listings = Listings(filter(None, chain.from_iterable(zip_longest(*answers))))
        listings.outages = tuple(sorted(outages))
        return listings

    async def download(self, name: str) -> bytes | GitAddress:
        """A ClawHub skill as a zip, or its address if ClawHub only points to GitHub."""
        owner, _, slug = name.removeprefix("clawhub:").rpartition("/")
        query = {"slug": slug} | ({"ownerHandle": owner} if owner else {})
        refusals = {
            404: f"ClawHub has no skill called {slug}. Check the name, or search again.",
            409: f"Several people publish {slug} on ClawHub. Write clawhub:publisher/{slug}.",
        } | dict.fromkeys((403, 410, 423), f"ClawHub is withholding {slug}. Choose another skill.")
        body = await self._clawhub.get("/api/v1/download", query, _DOWNLOAD_SECONDS, refusals)
        if is_zip(body):
            return body
        try:
            entry = _from_json(body)
            address = parse_address(f"github:{entry['repo']}#{entry['commit']}:{entry['path']}")
        except (ValueError, KeyError, TypeError) as error:
            raise self._clawhub.outage("its answer could not be read") from error
        assert isinstance(address, GitAddress)
        return address


class _Directory:
    def __init__(self, name: str, url: str, path: str, read: Callable[[Any], list[Listing]]):
        self._name, self._url, self._path, self._read = name, url.rstrip("/"), path, read
        self._cache: dict[str, tuple[float, list[Listing]]] = {}
        self._quiet_until = 0.0

    async def search(self, query: str, timeout: float) -> list[Listing]:
        expiry, listings = self._cache.get(query, (0, []))
        if time.monotonic() < expiry:
            return listings
        body = await self.get(self._path, {"q": query, "limit": str(_PER_DIRECTORY)}, timeout)
        try:
            listings = await asyncio.to_thread(lambda: self._read(_from_json(body)))
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            raise self.outage("its answer could not be read") from error
        del listings[_PER_DIRECTORY:]
        self._cache[query] = (time.monotonic() + _CACHE_SECONDS, listings)
        if len(self._cache) > _CACHE_ENTRIES:
            del self._cache[next(iter(self._cache))]
        return listings

    async def get(
        self, path: str, query: Mapping[str, str], timeout: float, refusals: Mapping[int, str] = {}
    ) -> bytes:
        if time.monotonic() < self._quiet_until:
            raise self.outage("it asked for a pause")
        client = await asyncio.to_thread(_client)
        import httpx  # Already loaded, off the loop.

        request = client.stream("GET", self._url + path, params=query)
        try:
            async with client, asyncio.timeout(timeout), request as response:
                if response.status_code in refusals:
                    raise SkillError(refusals[response.status_code])
                return await self._body(response)
        except TimeoutError:
            raise self.outage(f"it did not answer in {timeout:g} seconds") from None
        except httpx.HTTPError as error:
            raise self.outage("it cannot be reached") from error

    async def _body(self, response: httpx.Response) -> bytes:
        if response.status_code != 200:
            asked = response.headers.get("Retry-After", "60" if response.status_code == 429 else "")
            self._quiet_until = time.monotonic() + min(_seconds(asked), 24 * 3600)
            raise self.outage(f"it answered with status {response.status_code}")
        body = bytearray()
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > MAX_BYTES:
                raise SkillError(
                    f"{self._name} sent more than {MAX_BYTES // 10**6} MB. Choose another skill."
                )
        return bytes(body)

    def outage(self, cause: str) -> SkillError:
        wait = self._quiet_until - time.monotonic()
        when = f"in {wait:.0f} seconds" if wait >= 2 else "later"
        return SkillError(f"{self._name} is not available: {cause}. Try again {when}.")


def _client() -> httpx.AsyncClient:
    import httpx

    # Not compressed, because a small download could unpack to any size.
    headers = {"Accept-Encoding": "identity"}
    return httpx.AsyncClient(verify=tls.context(), timeout=None, headers=headers)


def _from_json(body: bytes) -> Any:
    """Raises ValueError, also for a text so long that parsing it would hold up other threads."""
    if len(body) > _MAX_JSON:
        raise ValueError("The answer is too long.")
    try:
        return json.loads(body)
    except RecursionError as error:
        raise ValueError("The answer is nested too deeply.") from error


def _seconds(retry_after: str) -> float:
    if retry_after.isdecimal():
        return float(retry_after)
    date = parsedate_tz(retry_after)
    return mktime_tz(date) - time.time() if date else 0


def _from_skills_sh(answer: Any) -> list[Listing]:
    listings = []
    for entry in answer["skills"]:
        source = f"{entry.get('source')}@{str(entry.get('id')).rpartition('/')[2]}"
        # Some entries are hosted on websites, not in repositories.
        if re.fullmatch(rf"\w[\w-]*/{_NAME}@\w[\w.:-]{{0,99}}", source):
            summary = f"{int(entry.get('installs') or 0):,} installs on skills.sh"
            listings.append(Listing(one_line(str(entry.get("name")), 64), summary, source))
    return listings


def _from_clawhub(answer: Any) -> list[Listing]:
    listings = []
    for entry in answer["results"]:
        owner, slug = entry.get("ownerHandle"), entry.get("slug")
        if slug and (source := clawhub_name(f"clawhub:{f'{owner}/' if owner else ''}{slug}")):
            name = one_line(str(entry.get("displayName") or slug), 64)
            listings.append(Listing(name, one_line(str(entry.get("summary") or ""), 200), source))
    return listings
