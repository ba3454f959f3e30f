"""The program that `web` runs on what it has downloaded, within limits of time and memory.

It reads a line of JSON, with the address and the Content-Type, and then the body. It writes the
title on one line, and then the text, in UTF-8.
"""

import codecs
import json
import re
import resource
import sys
from collections.abc import Iterator
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser

_CPU_SECONDS = 10
_MEMORY = 384 * 2**20
_MAX_TITLE = 300
_MAX_TEXT = 4_000_000
_MAX_ADDRESSES = 2_000_000
"""Characters, for all the links of a page. Each short link can repeat a long base address."""

_CHARSET = re.compile(r"""charset\s*=[\s"']*(?:x-)?([\w.:-]{1,40})""", re.IGNORECASE | re.ASCII)
# Python has codecs that are no character sets, such as punycode, which takes quadratic time.
_WEB_CODECS = re.compile(
    r"utf-(8|16|32).*|cp\d+|iso8859-\d+|iso2022_jp|koi8-.|mac-.+|euc_jp|gb18030|big5hkscs"
)
# Browsers read these as the larger sets that pages with such a label really use.
_SUPERSETS = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "tis-620": "cp874",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "big5hkscs",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}
_LABELS = {"windows-874": "cp874", "iso-8859-8-i": "iso8859-8"}
_CLUTTER = "script, style, noscript, template, svg, nav, footer, aside, dialog, [hidden]"
_MARKS = (
    *((f"h{level}", f"\n\n{'#' * level} ", "\n\n") for level in range(1, 7)),
    ("p, table, blockquote, section, article", "\n\n", "\n"),
    ("div, tr, br, dt, dd", "\n", ""),
    ("li", "\n- ", ""),
    ("td, th", "", " | "),
    ("pre", "\n```\n", "\n```\n"),
)


def decoded(body: bytes, content_type: str) -> str:
    """By the first declaration that names a character set of the web, or else as UTF-8."""
    if body.startswith(codecs.BOM_UTF8):
        return body.decode("utf-8-sig", "replace")
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return body.decode("utf-16", "replace")
    codec = _codec(content_type)
    if not codec and "html" in content_type:
        codec = next(_codecs_in_meta_tags(body), None)
    return body.decode(codec or "utf-8", "replace")


def _codecs_in_meta_tags(body: bytes) -> Iterator[str]:
    for tag in LexborHTMLParser(body[:1024]).css("meta[charset], meta[http-equiv]"):
        codec = _codec(tag.html or "")
        # A tag that can be read as ASCII is not in UTF-16, whatever it says.
        if codec and not codec.startswith(("utf-16", "utf-32")):
            yield codec


def _codec(declaration: str) -> str | None:
    if not (found := _CHARSET.search(declaration)):
        return None
    label = found[1].lower()
    try:
        name = codecs.lookup(_LABELS.get(label, label)).name
    except LookupError:
        return None
    name = _SUPERSETS.get(name, name)
    return name if _WEB_CODECS.fullmatch(name) else None


def markdown(page: LexborHTMLParser, url: str) -> str:
    for clutter in reversed(page.css(_CLUTTER)):  # Inner ones first.
        clutter.decompose()
    _write_links(page, url)
    for selector, before, after in _MARKS:
        for node in page.css(selector):
            node.insert_before(before)
            node.insert_after(after)
    content = page.css_first("main") or page.body
    text = re.sub(r"(?m)(?<![ \t])[ \t]+$", "", content.text() if content else "")
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _write_links(page: LexborHTMLParser, url: str) -> None:
    if base := page.css_first("base[href]"):
        url = _joined(url, base.attrs["href"]) or url
    room = _MAX_ADDRESSES
    for link in page.css("a[href]"):
        if not (address := _joined(url, link.attrs["href"])):
            continue  # What is no address stays plain words.
        room -= len(address)
        if room < 0:
            link.insert_before("[From here on, links are shown without their addresses.] ")
            return
        link.insert_before("[")
        link.insert_after(f"]({address})")


def _joined(base: str, link: str | None) -> str | None:
    try:
        return urljoin(base, link or "")
    except ValueError:
        return None


def _limit_this_process() -> None:
    """Deep nesting takes minutes to parse, and unclosed tags can be copied into gigabytes."""
    limits = {resource.RLIMIT_CPU: _CPU_SECONDS, resource.RLIMIT_CORE: 0}
    if sys.platform == "linux":  # macOS does not enforce it.
        limits[resource.RLIMIT_DATA] = _MEMORY
    for kind, wanted in limits.items():
        _, most = resource.getrlimit(kind)
        limit = wanted if most == resource.RLIM_INFINITY else min(wanted, most)
        resource.setrlimit(kind, (limit, limit))


def main() -> None:
    _limit_this_process()
    url, content_type = json.loads(sys.stdin.buffer.readline())
    title, text = "", decoded(sys.stdin.buffer.read(), content_type)
    if "html" in content_type:
        page = LexborHTMLParser(text)
        title = "".join(node.text(strip=True) for node in page.css("head > title"))
        text = markdown(page, url)
    if len(text) > _MAX_TEXT:
        text = f"{text[:_MAX_TEXT]}\n\n[The rest of the page is left out.]"
    title = " ".join(title[:_MAX_TITLE].split())
    sys.stdout.buffer.write(f"{title}\n{text}".encode(errors="replace"))


if __name__ == "__main__":
    main()
