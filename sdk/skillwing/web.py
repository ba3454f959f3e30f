"""Reading a public web page as text. Nothing here connects to a private address."""

import asyncio
import json
import os
import re
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from pathlib import Path
from weakref import WeakValueDictionary

import httpx

from skillwing import tls
from skillwing.errors import Refused, SkillwingError

Networks = Sequence[IPv4Network | IPv6Network]
MAX_BYTES = 3 * 2**20
_REDIRECTS = 5
# Not compressed, because a small download could unpack to any size.
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Skillwing)", "Accept-Encoding": "identity"}
_CONVERTER = Path(__file__).with_name("html_to_text.py")
_INHERITED = re.compile(r"PYTHON\w+|HOME|LD_LIBRARY_PATH")
_OUT_OF_MEMORY = ("MemoryError", "selectolax.")
_CONVERTERS_AT_ONCE = 3
_converters = WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore]()
_NAT64 = IPv6Network("64:ff9b::/96")


class PageError(SkillwingError):
    pass


@dataclass(frozen=True, slots=True)
class Page:
    """`url` is where the redirects ended, and `text` is Markdown."""

    url: str
    title: str
    text: str


async def read_page(url: str, *, allowed: Networks = (), timeout: float = 20) -> Page:
    """Private addresses are refused, after DNS and each redirect, unless they are in `allowed`."""
    try:
        async with asyncio.timeout(timeout):
            return await _follow(httpx.URL(url if "://" in url else f"https://{url}"), allowed)
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        cause = str(error) or f"no answer within {timeout:g} seconds"
        raise PageError(f"The page cannot be read: {cause}. Check its address.") from error


async def _follow(url: httpx.URL, allowed: Networks) -> Page:
    trusted = await asyncio.to_thread(tls.context)
    for _ in range(_REDIRECTS + 1):
        # We connect to the very address that was checked, since a second lookup could differ.
        pinned = url.copy_with(host=await _public_address(url, allowed))
        headers = _HEADERS | {"Host": url.netloc.decode()}
        name = {"sni_hostname": url.raw_host.decode()}
        async with (
            httpx.AsyncClient(verify=trusted, trust_env=False, timeout=None) as client,
            client.stream("GET", pinned, headers=headers, extensions=name) as response,
        ):
            if not response.has_redirect_location:
                return await _page(str(url), response)
        url = url.join(response.headers["Location"])
    raise PageError(f"The page redirects more than {_REDIRECTS} times. Try another source.")


async def _public_address(url: httpx.URL, allowed: Networks) -> str:
    if url.scheme not in ("http", "https") or not url.host:
        raise Refused("Only http and https addresses can be read.")
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(url.raw_host.decode(), None, type=socket.SOCK_STREAM)
    addresses = [ip_address(entry[4][0]) for entry in found]
    if not all(is_public(a) or any(a in network for network in allowed) for a in addresses):
        raise Refused(f"{url.host} is a private or local address. Only public pages can be read.")
    return str(addresses[0])


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    local = address.is_multicast or address.is_reserved or getattr(address, "is_site_local", False)
    return address.is_global and not local


async def _body(response: httpx.Response) -> bytes:
    kind = response.headers.get("Content-Type", "text/plain").partition(";")[0][:100]
    if response.is_error:
        raise PageError(f"The site answered with HTTP {response.status_code}. Try another source.")
    if (
        not re.search("^text/|json|xml", kind)
        or response.headers.get("Content-Encoding", "identity") != "identity"
    ):
        raise PageError(f"That is not plain text or a page ({kind}). Download it with a command.")
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_BYTES:
            raise PageError(f"The page is over {MAX_BYTES >> 20} MiB. Download it with a command.")
        await asyncio.sleep(0)  # One read can hold thousands of tiny chunks.
    return bytes(body)


async def _page(url: str, response: httpx.Response) -> Page:
    body = await _body(response)
    loop = asyncio.get_running_loop()
    async with _converters.setdefault(loop, asyncio.Semaphore(_CONVERTERS_AT_ONCE)):
        # Not `response.encoding`: to read the header, httpx runs whichever codec it names.
        return await _converted(body, url, response.headers.get("Content-Type", ""))


async def _converted(body: bytes, url: str, content_type: str) -> Page:
    """In a process, because a thread would hold the GIL and could not be stopped at the timeout."""
    pipe, header = asyncio.subprocess.PIPE, json.dumps([url, content_type]) + "\n"
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", _CONVERTER),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env={name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)},
    )
    try:
        output, complaint = await process.communicate(header.encode() + body)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if process.returncode:
        cause = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        if not cause or cause.startswith(_OUT_OF_MEMORY):
            cause = "it takes too much time or memory"
        raise PageError(f"The page cannot be converted: {cause}. Try another source.")
    title, _, text = output.decode().partition("\n")
    return Page(url, title, text)
