"""Telling a key from an ordinary message by its shape alone.

A wrong "key" costs its sender one tap, and a wrong "ordinary" shows a key to the model. So what is
not plainly a word, a link or a path counts as a key.
"""

import json
import re

MESSAGE_LIMIT = 4096
"""Telegram cuts a paste into messages of at most this many characters, and does not say so."""
_LONGEST_WORD = 45

_BOT_MENTION = re.compile(r"(?i)^@\w+bot\b[\s,:]*|(?<=\s)@\w+bot$")
_CODE_BLOCK = re.compile(r"(?s)```(?:\w*\n)?(.*)```")
_QUOTED = re.compile(r"""(?s)["“'‘`«](.+)["”'’`»]""")
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff]")
_NAMED = re.compile(r"(?s)(?:export +)?([A-Za-z_]\w{0,99}) *[=:] *(\S.*)", re.ASCII)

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


def named(text: str) -> tuple[str, str] | None:
    """The name and the value of `NAME=value`."""
    found = _NAMED.fullmatch(bare(text))
    return (found[1], bare(found[2])) if found else None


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
    text = bare(text)
    return bool(re.fullmatch(r"\w[!-~]*[.@/-][!-~]*\w|\d+", text)) and not is_key(text)


def _is_token(text: str) -> bool:
    if not _LONG_TOKEN.fullmatch(text) or not re.search(r"[A-Za-z\d]", text):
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
    sayable = all(_vowels(word) and len(word) <= _LONGEST_WORD for word in words)
    return sayable and _vowels(letters) >= len(letters) / 4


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
