import sys
from ipaddress import ip_address, ip_network

import psutil
import pytest
from aiohttp import web

from skillwing import Refused
from skillwing.web import MAX_BYTES, PageError, is_public, read_page
from tests.standins.site import Site

HERE = [ip_network("127.0.0.1/32")]


@pytest.fixture
async def site():
    async with Site() as site:
        yield site


async def test_a_page_reads_as_clean_text_with_whole_links(site):
    site.pages["/a/"] = (
        "<title>Città</title><nav>Menu</nav><script>x()</script>"
        "<main><h1>Rome</h1><p>See <a href='b'>more</a></main><footer>Legal</footer>"
    )

    page = await read_page(f"{site.url}/a/", allowed=HERE)

    assert (page.title, page.text) == ("Città", f"# Rome\n\nSee [more]({site.url}/a/b)")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
async def test_loopback_is_refused_under_any_name(site, host):
    with pytest.raises(Refused, match="private or local"):
        await read_page(site.url.replace("127.0.0.1", host))
    assert site.requests == []


async def test_a_redirect_is_checked_like_the_first_address(site):
    elsewhere = site.url.replace("127.0.0.1", "127.0.0.2")
    site.pages["/"] = lambda: web.Response(status=302, headers={"Location": elsewhere})

    with pytest.raises(Refused, match=r"127\.0\.0\.2 is a private"):
        await read_page(site.url, allowed=HERE)


def test_only_global_addresses_are_public():
    private = "10.0.0.1 169.254.0.9 100.64.0.1 0.0.0.0 224.0.0.1 fd00::1 fe80::1 64:ff9b::a00:1"
    assert not any(is_public(ip_address(address)) for address in private.split())
    assert is_public(ip_address("93.184.215.14"))
    assert is_public(ip_address("2606:2800::1"))


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (lambda: web.Response(text="x" * (MAX_BYTES + 1)), "over 3 MiB"),
        (lambda: web.Response(body=b"%PDF", content_type="application/pdf"), "application/pdf"),
        (lambda: web.Response(status=302, headers={"Location": "/"}), "redirects more than"),
        (lambda: web.Response(status=503), "HTTP 503"),
    ],
)
async def test_what_cannot_be_read_says_why(site, response, cause):
    site.pages["/"] = response
    with pytest.raises(PageError, match=cause):
        await read_page(site.url, allowed=HERE)


async def test_other_schemes_are_refused(tmp_path):
    with pytest.raises(Refused, match="Only http"):
        await read_page(tmp_path.as_uri())


async def test_sloppy_html_in_an_old_encoding_is_read(site):
    html = '<meta charset="latin1"><a href="http://[your-site]/">caffè</a>' + "<li><b>item" * 2000
    site.pages["/"] = lambda: web.Response(body=html.encode("latin1"), content_type="text/html")

    text = (await read_page(site.url, allowed=HERE)).text

    assert text.startswith("caffè\n- item")
    assert text.count("item") == 2000


async def test_the_servers_character_set_is_used(site):
    kind = {"Content-Type": "text/html; charset=koi8-r"}
    site.pages["/"] = lambda: web.Response(body="<p>привет".encode("koi8-r"), headers=kind)

    assert (await read_page(site.url, allowed=HERE)).text == "привет"


async def test_a_page_that_takes_minutes_to_parse_is_given_up(site):
    site.pages["/"] = "<div>" * 600_000
    before = psutil.Process().children()

    with pytest.raises(PageError, match=r"within 0\.5 seconds"):
        await read_page(site.url, allowed=HERE, timeout=0.5)
    assert set(psutil.Process().children()) <= set(before)


@pytest.mark.parametrize("codec", ["punycode", "idna", "unicode_escape", "utf-7", "zlib", "none"])
@pytest.mark.parametrize("kind", ["text/plain", "text/html"])
async def test_a_codec_that_is_no_character_set_of_the_web_is_ignored(site, kind, codec):
    words = r"caffè \x41+AEE-b"
    headers = {"Content-Type": f"{kind}; charset={codec}"}
    body = f"<meta charset={codec}>{words}".encode()
    site.pages["/"] = lambda: web.Response(body=body, headers=headers)

    assert (await read_page(site.url, allowed=HERE)).text.endswith(words)


@pytest.mark.parametrize(
    ("label", "codec", "words"),
    [
        ("ISO-8859-1", "cp1252", "“5 €”"),
        ('"gb2312"', "gbk", "喆"),
        ("x-sjis", "cp932", "①茶"),
        ("windows-874", "cp874", "ชา"),
        ("utf-8", "utf-16", "A mark of byte order wins."),
    ],
)
async def test_a_character_set_means_what_it_does_to_a_browser(site, label, codec, words):
    headers = {"Content-Type": f"text/plain; charset={label}"}
    site.pages["/"] = lambda: web.Response(body=words.encode(codec), headers=headers)

    assert (await read_page(site.url, allowed=HERE)).text == words


@pytest.mark.parametrize("base", ["", f"<base href=/{'b' * 8000}>"], ids=["address", "base"])
async def test_links_under_a_long_address_cannot_multiply_a_page(site, base):
    site.pages["/"] = base + "<a href=#x>x</a>" * 20_000 + "The end."

    text = (await read_page(f"{site.url}/?{'a' * 8000}", allowed=HERE)).text

    assert len(text) < MAX_BYTES
    assert "links are shown without their addresses" in text
    assert text.endswith("xThe end.")


async def test_links_start_from_the_base_and_a_title_is_one_short_line(site):
    site.pages["/"] = f"<title>a\nb{'c' * 100_000}</title><base href=/docs/><a href=x>x</a>"

    page = await read_page(site.url, allowed=HERE)

    assert page.text == f"[x]({site.url}/docs/x)"
    assert page.title == "a b" + "c" * 297


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
async def test_a_page_that_parses_into_gigabytes_is_given_up(site):
    unclosed = "".join(f"<b id={number}>" for number in range(3000))
    site.pages["/"] = f"<p>{unclosed}" + "<p>x" * 3000

    with pytest.raises(PageError, match="too much time or memory"):
        await read_page(site.url, allowed=HERE, timeout=60)
