"""Taking secrets out of text, in the encodings that programs print them in by accident.

Each form of a secret is a fixed string, and is looked for with `str.find`. That takes linear time
whatever the text and the secret are, which one regular expression for all the forms would not.
"""

import base64
import html
import json
import re
import shlex
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from skillwing.sandbox.secret_parts import parts_of, pem_lines

MASK = "***"
# A shorter form occurs inside ordinary words and numbers, so it counts only as a whole one.
_SHORT = 8
# Fewer characters than this occur by chance in base64 and in binary data.
_BY_CHANCE = 6
_WORD_CHARACTERS = ("[0-9]", "[A-Za-z]", r"[^\W\x00-\x7f]")
_GAP = re.compile(r"(?:\s|\\[nr])++")
_MARKED = re.compile(rb"\x01+")
_LINE = re.compile(r"[^\r\n]+")
_URL_SAFE = str.maketrans("+/", "-_")

type _Spans = Iterator[tuple[int, int]]


def masked(text: str, secrets: Iterable[str]) -> str:
    """The text without these values, their usual encodings and their secret parts."""
    return Masker(secrets).mask(text)


class Masker:
    """The forms of some secrets, worked out once for any number of texts."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._exact: set[str] = set()
        self._wrapped: set[str] = set()
        """Forms that are found across spaces and line breaks."""
        for value in {part for secret in secrets for part in parts_of(secret)}:
            self._exact.update(_escaped_forms(value), pem_lines(value))
            self._wrapped.update(_encoded_forms(value))
            if len(unbroken := _without_gaps(value)) >= 2 * _SHORT:
                self._wrapped.add(unbroken)

    def mask(self, text: str, start: int = 0, end: int | None = None) -> str:
        """`text[start:end]`, also without the piece of a secret that lies across either end.

        Line breaks stay, so that lines keep their numbers.
        """
        end = len(text) if end is None else end
        pieces = []
        for secret in _MARKED.finditer(self._marks(text), start, end):
            pieces.append(text[start : secret.start()])
            pieces.append(_LINE.sub(MASK, text[secret.start() : secret.end()]))
            start = secret.end()
        return "".join(pieces) + text[start:end]

    def found_in(self, data: bytes) -> bool:
        """Whether data that cannot be masked, such as a PDF, holds a secret as text."""
        if not self._exact:
            return False
        return b"\1" * _BY_CHANCE in self._marks(data.decode(errors="replace"))

    def _marks(self, text: str) -> bytearray:
        """A 1 for each character that belongs to a secret. Secrets may overlap."""
        marks = bytearray(len(text))
        for form in self._exact:
            find = _as_a_word if len(form) < _SHORT else _anywhere
            _mark(marks, find(form, text))
        if self._wrapped:
            unbroken = _without_gaps(text)
            unbroken_marks = bytearray(len(unbroken))
            for form in self._wrapped:
                _mark(unbroken_marks, _anywhere(form, unbroken))
            _mark(marks, _with_gaps(unbroken_marks, text))
        return marks


def _escaped_forms(value: str) -> set[str]:
    """The value as it is, and as addresses, JSON, Python, shells and HTML write it."""
    data = value.encode(errors="replace")
    forms = {value}

    # The last two are what JavaScript's encodeURIComponent and encodeURI keep.
    quoted = {quote(data, safe) for safe in ("", "/", "!*'()", "!*'();/?:@&=+$,#")}
    quoted |= {quote_plus(data), quote_plus(data, "/"), quote_plus(data, "*").replace("~", "%7E")}
    forms |= quoted
    forms |= {quote(form, safe="") for form in quoted}  # An address inside an address.
    forms |= {re.sub("%..", lambda code: code[0].lower(), form) for form in quoted}

    for as_json in (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]):
        forms.add(as_json)
        forms.add(json.dumps(as_json)[1:-1])  # A JSON body inside a JSON log.
        forms.add(as_json.replace("/", r"\/"))  # PHP.
        forms.add(re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", as_json))  # Go.

    forms |= {repr(value)[1:-1], ascii(value)[1:-1], repr(data)[2:-1]}
    forms.add(repr(f'{value}"')[1:-2])  # Inside a string that holds both kinds of quote.

    forms.add(shlex.quote(value).removeprefix("'").removesuffix("'"))
    forms.add(value.replace("'", r"'\''"))  # set -x.
    forms.add(re.sub(r'["$`\\]', r"\\\g<0>", value))  # export -p.
    forms.add(re.sub(r"""[ !"$&'()*,;<>?\[\\\]^`{|}]|^[#~]""", r"\\\g<0>", value))  # printf %q.

    as_html = html.escape(value)
    forms |= {as_html, html.escape(value, quote=False)}
    for apostrophe in ("'", "&#39;", "&#039;", "&apos;"):
        form = as_html.replace("&#x27;", apostrophe)
        forms |= {form, form.replace("&quot;", "&#34;")}

    forms.add(base64.b64encode(data).decode())
    return forms - {""}


def _encoded_forms(value: str) -> set[str]:
    """The value in hex and in base64, also as a piece of something longer, such as `user:key`."""
    data = value.encode(errors="replace")
    forms = {data.hex(), data.hex().upper()} if len(data.hex()) >= _SHORT else set()
    for bytes_ahead in range(3):
        encoded = base64.b64encode(bytes(bytes_ahead) + data).decode()
        # A character holds 6 bits. Those at the ends depend on the neighbouring bytes too.
        first, last = (8 * bytes_ahead + 5) // 6, 8 * (bytes_ahead + len(data)) // 6
        if len(own := encoded[first:last]) >= _BY_CHANCE:
            forms |= {own, own.translate(_URL_SAFE), quote(own, safe="")}
    return forms


def _mark(marks: bytearray, spans: _Spans) -> None:
    for start, end in spans:
        marks[start:end] = b"\1" * (end - start)


def _anywhere(form: str, text: str) -> _Spans:
    end = 0
    while (start := text.find(form, end)) >= 0:
        end = start + len(form)
        yield start, end


def _as_a_word(form: str, text: str) -> _Spans:
    pattern = literal = re.escape(form)
    for kind in _WORD_CHARACTERS:
        if re.match(kind, form[0]):
            # The last character of an escape, such as \n or %3D, does not begin a word.
            pattern += rf"(?<!(?<!\\)(?<!%.){kind}{literal})"
        if re.match(kind, form[-1]):
            pattern += f"(?!{kind})"
    return (found.span() for found in re.finditer(pattern, text))


def _without_gaps(text: str) -> str:
    """Removes what `_GAP` matches, several times as fast as it would."""
    return "".join(text.replace("\\n", " ").replace("\\r", " ").split())


def _with_gaps(marks: bytearray, text: str) -> _Spans:
    """Where in the text are the characters that are marked in `_without_gaps(text)`."""
    gaps = _GAP.finditer(text)
    gap, skipped = next(gaps, None), 0

    def place(index: int) -> int:
        nonlocal gap, skipped
        while gap and gap.start() <= index + skipped:
            skipped += len(gap[0])
            gap = next(gaps, None)
        return index + skipped

    for secret in _MARKED.finditer(marks):
        yield place(secret.start()), place(secret.end() - 1) + 1
