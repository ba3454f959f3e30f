"""The pieces of a secret that a program may print alone, and that are secret by themselves."""

import json
import re
from collections.abc import Iterator
from urllib.parse import unquote

_SECRET_NAME = re.compile(
    r"(?i)key|secret|token|pass|pwd|credential|auth|cookie|session|private|sig|^pin$"
)
# Such as `token_type` and `auth_uri`, which only describe a secret.
_DESCRIBING_NAME = re.compile(r"(?i)(?:type|ur[il]|endpoint|method|expiry|expires_?(?:at|in))s?$")
_PUBLIC_NAME = re.compile(
    r"(?i)(?:id|name|user|account|email|host|domain|region|location|project|scope|version)s?$"
)
_ADDRESS = re.compile(r"(?i)[a-z][a-z\d+.:-]*://(?:(?P<login>\S*)@)?[^/\s]*(?P<path>[^?#\s]*)\S*")
_PAIR = re.compile(r"(?<![\w.-])([\w.-]++)=([^\s&;]+)")
_PREFIXED = re.compile(r"(?:(?i:bearer|basic|token) +|[\w.@-]+:)([^\s/]{8,})")
_PEM_BODY = re.compile(r"-----BEGIN [A-Z\d ]+-----(.*?)(?:-----END|\Z)", re.DOTALL)
_TOKEN_LENGTH = 16


def parts_of(secret: str) -> set[str]:
    """The secret, and those within it: fields of JSON, the password of an address and the like."""
    found: set[str] = set()
    waiting = [secret]
    while waiting:
        value = waiting.pop().strip()
        if value and value not in found:
            found.add(value)
            waiting.extend(_inner_secrets(value))
    return found


def pem_lines(secret: str) -> list[str]:
    """The lines of a PEM credential's body, without its headers."""
    bodies = " ".join(_PEM_BODY.findall(secret)).replace("\\n", " ").replace("\\r", " ")
    return [line for line in bodies.split() if re.fullmatch(r"[A-Za-z\d+/]+=*", line)]


def _inner_secrets(value: str) -> Iterator[str]:
    if document := _json_document(value):
        yield from _secret_fields(document)
    elif lines := pem_lines(value):
        yield "".join(lines)
    else:
        yield from _address_secrets(value)
        for name, inner in _PAIR.findall(value):  # A query, a cookie or a connection string.
            if _names_a_secret(name):
                yield from (inner.strip("\"'"), unquote(inner))
        if prefixed := _PREFIXED.fullmatch(value):
            yield prefixed[1]


def _json_document(value: str) -> object:
    if not value.startswith(("{", "[")):
        return None
    try:
        return json.loads(value, strict=False, parse_int=str)
    except ValueError, RecursionError:
        return None


def _secret_fields(document: object) -> Iterator[str]:
    waiting = [("", document)]
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, dict):
            waiting.extend(value.items())
        elif isinstance(value, list):
            waiting.extend((name, item) for item in value)
        elif isinstance(value, str):
            if _is_secret_field(name, value):
                yield value
            else:
                yield from _address_secrets(value)


def _is_secret_field(name: str, value: str) -> bool:
    """A field whose name says nothing is secret, unless it is short or an ordinary word."""
    if _names_a_secret(name):
        return True
    if _DESCRIBING_NAME.search(name) or _PUBLIC_NAME.search(name):
        return False
    return len(value) >= 8 and not re.fullmatch(r"[A-Z]?[a-z]{1,14}", value)


def _names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _DESCRIBING_NAME.search(name)


def _address_secrets(value: str) -> Iterator[str]:
    if not (address := _ADDRESS.fullmatch(value)):
        return
    user, _, password = (address["login"] or "").partition(":")
    yield from (password, unquote(password))
    # A token can also stand in the user's place, or in the path, as a webhook's does.
    for piece in (user, *address["path"].split("/")):
        if len(piece) >= _TOKEN_LENGTH and re.fullmatch(r"[\w:-]+", piece) and not _is_words(piece):
            yield piece


def _is_words(piece: str) -> bool:
    return all(word.isalpha() and word.islower() for word in re.split("[-_]", piece))
