"""Turning what people type into words worth searching for."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches

# Chinese and Japanese put no spaces between words, so each character counts as one.
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")
_WORD = re.compile(r"[^\W_]+")
_ACCENT = re.compile(r"[\u0300-\u036f]")

_GRAMMAR = """
a about after again all almost already also always am an and another any anybody anyone anything
are aren around as at away be because been before being between bit both but by can cannot cant
could couldn d did didn do does doesn doing don done dont down each either else even ever every
everything few for from get gets getting give go going gone gonna got had hadn has hasn have haven
having he her here hers him his how however i if im in into is isn it its itself ive just keep
kind know let lets like ll lot lots m many may maybe me might mine more most much must my myself
need needs never no nor not nothing now of off on once one only onto or other others our ours out
over own pretty put quite rather re really s said same say see she should shouldn since so some
somebody someone something sort still stuff such t take tell than that thats the their them then
there these they thing things think this those though through to too try trying until up upon us ve
very via wanna want wanted wants was wasn way we well were weren what whats when where whether
which while who whom whose why will with within without won would wouldn yet you your yours yourself
"""
_SMALL_TALK = """
actually afternoon ah alright amazing anyway awesome basically bye cheers cool day evening fine
glad good goodbye goodnight great haha hello help hey hi hmm honestly hope kindly later lol love
lovely mind morning nice night nope oh ok okay oops perfect please pls right sorry sounds sure thank
thanks thx today tomorrow tonight welcome wow yeah yep yes yesterday
"""
# The commonest words of other languages, where they collide with English words or acronyms.
_FOREIGN = """
al che ciao come con da das de dei del della den der des di die du ein eine el en es est et grazie
gracias hallo hola ich il ist je la las le les lo los ma merci mi mio mir mit na o para per por que
se si su te ti tu un una und une uno y
"""
ASKING = frozenset(["activate", "called", "load", "named", "run", "skill", "use", "using"])
"""Words that put a skill's name next."""
FILLER = ASKING | {"enable", "find", "open", "show", "skills"}
STOP_WORDS = frozenset((_GRAMMAR + _SMALL_TALK + _FOREIGN).split())  # fmt: skip


def spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text)


def words(text: str) -> list[str]:
    """Lower-case words, without accents or punctuation."""
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFC", text)
    return _WORD.findall(spaced(text).lower())


def terms(text: str) -> list[str]:
    """The distinct words that say something. Unspaced scripts give pairs of characters."""
    found = words(text)
    paired = (
        word if not _UNSPACED.match(word) else f"{word} {after}" if _UNSPACED.match(after) else ""
        for word, after in zip(found, [*found[1:], ""], strict=False)
    )
    return [t for t in dict.fromkeys(paired) if t and t not in STOP_WORDS and t not in ASKING]


class Speller:
    """Finds what a misspelt word was meant to be."""

    def __init__(self, vocabulary: Iterable[str]) -> None:
        # A slip leaves the length nearly right and one end intact; the rest need no comparing.
        self._shelves: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
        for word in filter(None, vocabulary):
            self._shelves[word[:2], len(word)].append(word)
            self._shelves[f"-{word[-2:]}", len(word)].append(word)

    def near(self, word: str) -> list[str]:
        """The closest words, best first."""
        if len(word) < 4:
            return []
        lengths = range(len(word) - 2, len(word) + 3)
        shelves = ((end, length) for end in (word[:2], f"-{word[-2:]}") for length in lengths)
        known = {other for shelf in shelves for other in self._shelves.get(shelf, ())}
        swaps = {word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in range(len(word) - 1)}
        letters = set(word)
        alike = [other for other in known if len(letters.symmetric_difference(other)) <= 3]
        return sorted(swaps & known) or get_close_matches(word, alike, cutoff=0.82)
