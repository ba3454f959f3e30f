"""Telling a key from an ordinary message by its shape alone.

A wrong "key" costs its sender one tap, and a wrong "ordinary" shows a key to the model. So what is
not plainly a word, a link or a path counts as a key.
"""

import json
import re
from typing import NamedTuple

import regex

from skillwing.skills import looks_like_a_secret

MESSAGE_LIMIT = 4096
"""Telegram cuts a paste into messages of at most this many characters, and does not say so."""
_LONGEST_WORD = 45

_BOT_MENTION = re.compile(r"(?i)^@\w+bot\b[\s,:]*|(?<=\s)@\w+bot$")
_CODE_BLOCK = re.compile(r"(?s)```(?:\w*\n)?(.*)```")
_QUOTED = re.compile(r"""(?s)["“'‘`«](.+)["”'’`»]""")
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff]")
_NAMED = re.compile(r"(?sa)(?:export +)?([A-Za-z_][\w-]{0,99}) *(=|:(?![/\\])) *([^\s=].*)")
_SCHEME = re.compile(r"(?i)^(?:bearer|basic|token) +")
_LAST_EMOJI = regex.compile(r"(?r)[\p{So}\p{Sk}\ufe0f]*\Z")  # Backwards, or it is quadratic.
_FIGURES = re.compile(r"(?!.*\d{16})[\d\W_TZ]+")
"""A phone number, a moment, a place or a sum, or nothing but marks."""
_FOUR_BY_FOUR = re.compile(r"[a-z]{4}(?: [a-z]{4}){3}")
"""How mail services show an app password."""
_SETTING = re.compile(
    r"""
      (https?://|[\w.+-]+@)?([\w-]+\.)+[a-z\d]+([:/]\S*)?      # A host, a link or a mail address.
    | [a-z]+(-[a-z]+)+-?\d[a-z]?                              # A region.
    | \d+
    """,
    re.VERBOSE,
)

_LONG_TOKEN = re.compile(r"[!-~]{16,}")
_LINK = re.compile(
    r"""
      [a-zA-Z][a-zA-Z\d+]*://[^/@]*(/.*)?               # An address with no password in it.
    | ([\w.+-]+@)?([a-z\d-]+\.)+[a-z]{2,}([:/?].*)?     # A host, or someone's mail at one.
    | @\w+
    """,
    re.VERBOSE,
)
_FILE_NAME = re.compile(r"[\w.()-]+\.[a-zA-Z][a-zA-Z\d]{0,3}")
_UNSAYABLE = re.compile(r"(?i)[^aeiouy]{8}|q[^u]|[^aeiouy][jxv][^aeiouyr]")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PEM_EDGE = re.compile(r"-----(BEGIN|END) [A-Z\d ]{1,60}-----")
_SECRET_FIELD = re.compile(
    r'(?i)"[\w.-]{0,60}(?:(?:api|access|private|secret)[_-]?key|secret|token|password)"\s*:\s*"'
)


def bare(text: str) -> str:
    """A message without what people and their apps put around a value."""
    text = _BOT_MENTION.sub("", _INVISIBLE.sub("", text).strip()).strip()
    for wrapping in (_CODE_BLOCK, _QUOTED):
        if found := wrapping.fullmatch(text):
            text = found[1].strip()
    return text


class Named(NamedTuple):
    name: str
    sign: str
    """A colon can also begin a sentence, so only "=" leaves no doubt."""
    value: str


def named(text: str) -> Named | None:
    """A message that is one `NAME=value`. Only a credential's value can have several lines."""
    if not (found := _NAMED.fullmatch(bare(text))):
        return None
    value = bare(found[3])
    if "\n" in value and not is_key(value):
        return None
    return Named(found[1], found[2], value)


def named_lines(text: str) -> list[Named]:
    """As `named`, also for each line of something like a `.env` file."""
    if whole := named(text):
        return [whole]
    found = [named(line) for line in _lines(text)]
    return [each for each in found if each] if all(found) else []


def value_of(text: str) -> str:
    """A message without the name in front, if it has one."""
    return found.value if (found := named(text)) else bare(text)


def may_be_secret(text: str) -> bool:
    """Whether a message is a key, or nothing but keys and named values with a secret among them."""
    if is_key(text) or is_key(value_of(text)):
        return True
    lines = _lines(text)
    others = [line for line in lines if not _is_about_a_key(line)]
    return len(others) < len(lines) and all(map(named, others))


def is_key(text: str) -> bool:
    """Whether all of a message is a key or a credential, or the first piece of one."""
    text = bare(text)
    return _is_token(text) or _is_json_credential(text) or _is_pem(text)


def is_whole_key(text: str) -> bool:
    """As `is_key`, but false if Telegram may have put the rest in another message."""
    text = bare(text)
    if _is_json_credential(text):
        try:
            return isinstance(json.loads(text), dict)
        except ValueError, RecursionError:
            return False
    if _is_pem(text):
        return text.startswith("-----BEGIN") and _PEM_EDGE.findall(text)[-1] == "END"
    return _is_token(text) and len(text) % MESSAGE_LIMIT != 0


def joined(pieces: list[str]) -> str:
    """A paste as it was before Telegram cut it, which drops the space at each cut."""
    attempts = []
    for gap in ("\n", " "):
        cuts = ("" if len(piece) == MESSAGE_LIMIT else gap for piece in pieces)
        attempts.append("".join(piece + cut for piece, cut in zip(pieces, cuts, strict=True)))
    return next(filter(is_whole_key, attempts), attempts[0]).strip()


def is_setting(text: str) -> bool:
    """Whether a message is plainly a host, an address, a region or a port, and not chatter."""
    return bool(_SETTING.fullmatch(bare(text))) and not is_key(text)


def _lines(text: str) -> list[str]:
    """Without empty ones and comments."""
    lines = (line.strip() for line in bare(text).splitlines())
    return [line for line in lines if line and not line.startswith("# ")]


def _is_about_a_key(line: str) -> bool:
    """A key, perhaps with its name, a word such as "Bearer" or an emoji."""
    if (found := named(line)) and looks_like_a_secret(found.name):
        return True
    value = _SCHEME.sub("", value_of(_LAST_EMOJI.sub("", line, count=1)))
    if _FOUR_BY_FOUR.fullmatch(value):
        return not _is_words(value)
    return _is_token(value) or _is_token(line)


def _is_token(text: str) -> bool:
    if not _LONG_TOKEN.fullmatch(text) or _FIGURES.fullmatch(text):
        return False
    sentence = text.rstrip(".,!?")
    return not (_is_words(sentence) or _LINK.fullmatch(sentence) or _is_path(sentence))


def _is_words(text: str) -> bool:
    """One word, or several that are joined by marks or capitals, as in `mother-in-law`."""
    words = _WORD.findall(re.sub(r"'[a-z]{1,2}\b", "", text))
    letters = "".join(words)
    if re.search(r"[\d=+]", text):
        return False
    if len(set(letters.lower())) < 4:  # A sound that is drawn out, as in "hmmmmm".
        return True
    if any(len(word) > _LONGEST_WORD or _UNSAYABLE.search(word) for word in words):
        return False
    return all(map(_vowels, words)) and _vowels(letters) >= len(letters) / 4


def _is_path(text: str) -> bool:
    """Keys hold slashes and dots too, but also a run of characters that nobody would type."""
    if not (re.search(r"[/\\]", text) or _FILE_NAME.fullmatch(text)) or re.search("://|=", text):
        return False
    for run in re.findall(r"[A-Za-z\d]+", text):
        mixes_cases = len(run) >= 5 and re.search(r"[a-z\d][A-Z]", run)
        if (mixes_cases or len(run) >= 12) and not _is_words(run.strip("0123456789")):
            return False
    return True


def _vowels(text: str) -> int:
    return len(re.findall(r"(?i)[aeiouy]", text))


def _is_json_credential(text: str) -> bool:
    return text.startswith("{") and bool(_SECRET_FIELD.search(text))


def _is_pem(text: str) -> bool:
    return bool(_PEM_EDGE.search(text)) and (text.startswith("-----") or text.endswith("-----"))
