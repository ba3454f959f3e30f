"""Showing text that a stranger wrote.

A character that cannot be seen is spelt out, as `\\u200b`, unless it stands where a writing system
or an emoji needs it. The patterns use `regex`, because `re` knows no Unicode properties.
"""

import re
import unicodedata
from collections.abc import Sequence

import regex

# The last three are symbols that are drawn as a blank. No property tells them apart.
_INVISIBLE = (
    r"[[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800\ufffc\U0001d159]"
    r"--[\t\n\r]]"
)
_OTHER_SPACE = r"[\p{Zs}--\x20]"
# Chat apps delete these marks from a message, wherever they stand.
_DELETED_MARKS = r"\u030a\u0333\u033f"
_MARK = rf"[\p{{M}}--\p{{Default_Ignorable_Code_Point}}--[{_DELETED_MARKS}]]"
_LETTER = r"[\p{L}--\p{ASCII}--\p{Default_Ignorable_Code_Point}]"
_JOINING_LETTER = rf"[{_LETTER}--[\p{{Latin}}\p{{Greek}}\p{{Cyrillic}}\p{{Han}}]]"
_WIDE = r"[\p{East_Asian_Width=Wide}&&[\p{L}\p{P}]--\p{Default_Ignorable_Code_Point}]"
_PICTURE = r"\p{Extended_Pictographic}"
_TAG = r"[\U000e0061-\U000e007a]"

# Each of these ends with the character that it excuses.
_NEEDED_ANYWHERE = (
    rf"[A-Za-z][{_MARK}&&\p{{Inherited}}]{{1,4}}",
    rf"{_LETTER}[\p{{M}}\u200c\u200d]{{0,7}}{_MARK}",
    rf"{_JOINING_LETTER}{_MARK}{{0,4}}[\u200c\u200d]",  # As in Persian and Hindi.
    r"\p{Line_Break=Complex_Context}\u200b(?=\p{Line_Break=Complex_Context})",  # As in Thai.
    rf"{_WIDE}\u3000(?={_WIDE})",
    r"\p{Han}[\ufe00-\ufe02\U000e0100-\U000e011f]",
    r"[\p{Mongolian}&&\p{L}][\u180b-\u180f]",
    rf"{_PICTURE}[\ufe0e\ufe0f]",
    rf"{_PICTURE}[\ufe0f\p{{Emoji_Modifier}}]?\u200d(?={_PICTURE})",
    r"[0-9]\ufe0f(?=\u20e3)|[0-9]\ufe0f?\u20e3",
    # The flags of England, Scotland and Wales. Other tags could spell a message.
    rf"(?=\U0001f3f4\U000e0067\U000e0062{_TAG}{{3}}\U000e007f).{{2,7}}",
)
# In a command these could change a word, or disguise a # or the order of the line.
_NEEDED_IN_PROSE = (
    r"[#*]\ufe0f(?=\u20e3)|[#*]\ufe0f?\u20e3",
    rf"\p{{L}}[{_DELETED_MARKS}]",
    # Editors leave soft hyphens, direction marks and emoji selectors about. One alone is harmless.
    rf"(?<!{_INVISIBLE})[\xad\u061c\u200e\u200f\ufe0e\ufe0f]",
    r"\p{Line_Break=Complex_Context}\u200b{1,3}|\u200b(?=\p{Line_Break=Complex_Context})",
    r"\p{Prepended_Concatenation_Mark}",
    r"[\p{L}\p{M}]\u200c(?=\p{L})",
)


def _any_of(characters: str, *, unless: Sequence[str]) -> regex.Pattern[str]:
    # The character comes first, so that a search passes quickly over all the others.
    return regex.compile(f"[{characters}](?<!{'|'.join(unless)})", regex.VERSION1)


_IN_PROSE = (*_NEEDED_ANYWHERE, *_NEEDED_IN_PROSE)
HIDDEN = _any_of(_INVISIBLE, unless=_IN_PROSE)
"""A character that a model reads but a person does not see, or that steers a terminal."""
FALSE_COMMENT = regex.compile(
    rf"#(?<=(?:{_OTHER_SPACE}|(?<![^\s;&|(])[\p{{M}}{_INVISIBLE}]{{1,100}})#)", regex.VERSION1
)
"""A # that seems to start a word, and so a comment, but to a shell does not."""
_UNCLEAR_IN_PROSE = _any_of(rf"{_INVISIBLE}\p{{M}}", unless=_IN_PROSE)
_UNCLEAR_IN_CODE = _any_of(
    rf"{_INVISIBLE}{_OTHER_SPACE}\r\p{{M}}\p{{Private_Use}}\p{{Unassigned}}"
    r"\p{Grapheme_Cluster_Break=Prepend}"
    r"\uff02\uff03\uff07\uff3c\ufe5f\ufe68",  # Wide and small forms of " # ' and \.
    unless=_NEEDED_ANYWHERE,
)

_SYNTAX = r"[[!-/:-@\[-`{-~]--[,.:!?\-]]"
_LEFTWARD = r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}\p{Bidi_Class=AN}]"
_NEUTRAL = rf"[^\p{{Bidi_Class=L}}{_LEFTWARD}\n]"
_DIGIT = r"\p{Bidi_Class=EN}"
_HAS_LEFTWARD = regex.compile(_LEFTWARD)
# Punctuation is drawn from right to left between two such letters, or one and a number.
_BEFORE_REVERSED_SYNTAX = regex.compile(
    rf"{_LEFTWARD}\p{{M}}*+(?=[{_NEUTRAL}--{_SYNTAX}]*+{_SYNTAX}"
    rf"[{_NEUTRAL}--{_DIGIT}]*+[{_LEFTWARD}{_DIGIT}])",
    regex.VERSION1,
)
# So is a whole line whose first letter is one.
_REVERSED_LINE = regex.compile(
    rf"^(?={_NEUTRAL}*+{_LEFTWARD})(?=.*?{_SYNTAX})", regex.VERSION1 | regex.MULTILINE
)


def revealed(text: str) -> str:
    """A command, an address or code, written so that a person sees what a program would read.

    Where right-to-left words would move the punctuation, a left-to-right mark holds it in place.
    """
    text = _UNCLEAR_IN_CODE.sub(_spelt_out, text)
    if _HAS_LEFTWARD.search(text):
        text = _BEFORE_REVERSED_SYNTAX.sub("\\g<0>\N{LEFT-TO-RIGHT MARK}", text)
        text = _REVERSED_LINE.sub("\N{LEFT-TO-RIGHT MARK}", text)
    return text


def one_line(text: str, limit: int) -> str:
    """The start of a name or a sentence, in at most `limit` characters. It is not for commands."""
    words = text.split(maxsplit=limit)
    # A little more than fits, because what follows a character can excuse it.
    line = _UNCLEAR_IN_PROSE.sub(_spelt_out, " ".join(words)[: limit + 8])
    return line if len(line) <= limit else line[: limit - 1] + "…"


def _spelt_out(match: regex.Match[str]) -> str:
    return ascii(match[0])[1:-1]


def some(items: Sequence[str], limit: int) -> str:
    """As many items as fit in about `limit` characters of one line, and a count of the rest."""
    shown: list[str] = []
    for item in items:
        line = one_line(item, 70)
        if shown and (limit := limit - len(line) - 2) < len(shown[0]):
            return f"{', '.join(shown)} and {len(items) - len(shown):,} more"
        shown.append(line)
    return ", ".join(shown)


def slug(name: str) -> str:
    """Lower-case letters, digits and single inner hyphens."""
    return re.sub(r"[\W_]+", "-", unicodedata.normalize("NFKC", name).lower()).strip("-")
