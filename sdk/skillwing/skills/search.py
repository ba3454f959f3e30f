"""Ranking: exact names, then misspelt names, then BM25 over name, description and body."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from skillwing.skills.index import Index
from skillwing.skills.skill import Skill
from skillwing.skills.words import ASKING, FILLER, STOP_WORDS, Speller, terms, words

_MAX_CHARACTERS = 2000
_MAX_TERMS = 32
_MAX_NAME_WORDS = 10
_CANDIDATES = 40
_SCORED = 500
_COLUMN_WEIGHTS = (6, 3, 1)  # Name, description, body.
_KEYWORD_WEIGHT = 2
_COMPOUND = re.compile(r"[^\W_]+(?:[-_:/][^\W_]+)+")

Kind = Literal["name", "misspelt name", "words", "few words"]


@dataclass(frozen=True, slots=True)
class Match:
    """A search result. Scores compare only within one search and one kind."""

    skill: Skill
    score: float
    kind: Kind

    @property
    def fits(self) -> bool:
        """Whether the match is good enough to bring up unasked."""
        return self.kind != "few words"


@dataclass(frozen=True, slots=True)
class _Term:
    text: str
    weight: int
    count: int


class Search:
    """Searches one state of a library."""

    def __init__(self, index: Index, skills: Mapping[int, Skill]) -> None:
        self._index, self._skills = index, skills
        self._names: defaultdict[str, list[int]] = defaultdict(list)
        vocabulary: set[str] = set()
        for row, skill in skills.items():
            vocabulary.update(parts := words(skill.name))
            for name in {"".join(parts), "".join(words(skill.id))}:
                self._names[name].append(row)
        self._name_speller, self._word_speller = Speller(self._names), Speller(vocabulary)

    def matches(
        self, query: str, keywords: Sequence[str], limit: int, visible: Callable[[Skill], bool]
    ) -> list[Match]:
        if len(query) > _MAX_CHARACTERS:  # A request comes before a long paste, or after it.
            query = f"{query[: _MAX_CHARACTERS // 2]} {query[-_MAX_CHARACTERS // 2 :]}"
        extra = keywords if isinstance(keywords, str) else " ".join(keywords)
        wanted, unknown = self._terms(query, extra[:_MAX_CHARACTERS])
        ranked = self._ranked(wanted, max(limit, _CANDIDATES), visible)
        found: dict[int, Match] = {}
        for name, kind in self._names_in(query, unknown):
            scores = {r: ranked[r].score if r in ranked else 0 for r in self._names.get(name, ())}
            for row in sorted(scores, key=lambda r: self._precedence(r, query, scores[r])):
                if visible(self._skills[row]):
                    found.setdefault(row, Match(self._skills[row], scores[row], kind))
        rest = (match for row, match in ranked.items() if row not in found)
        return [*found.values(), *rest][: max(limit, 0)]

    def _precedence(self, row: int, query: str, score: float) -> tuple[bool, bool, float]:
        """Among names that differ only in punctuation, the one that was typed comes first."""
        skill, typed = self._skills[row], query.lower()
        return skill.id.lower() not in typed, skill.name.lower() not in typed, -score

    def _names_in(self, query: str, unknown: set[str]) -> Iterator[tuple[str, Kind]]:
        """Squeezed phrases that the query puts forward as a name, likeliest first."""
        said = words(query)
        content = [i for i, w in enumerate(said) if w not in STOP_WORDS and w not in FILLER]
        whole, pointed = [], []
        for start in range(len(said)):
            for end in range(start + 1, min(start + _MAX_NAME_WORDS, len(said)) + 1):
                phrase = "".join(said[start:end])
                if content and start <= content[0] and end > content[-1]:
                    whole.append(phrase)
                elif _is_pointed_at(said, start, end) and phrase not in STOP_WORDS:
                    pointed.append(phrase)
        if said:
            yield "".join(said), "name"
        compounds = ["".join(words(compound)) for compound in _COMPOUND.findall(query)]
        # "The cod-review skill" is a slip for code-review, and does not name one called review.
        pointed = [p for p in pointed if not any(p in compound for compound in compounds)]
        ignored = FILLER if content else {"skill", "skills"}
        for phrase in sorted({*whole, *compounds, *pointed}, key=lambda p: (-len(p), p)):
            if phrase in self._names and phrase not in ignored:
                yield phrase, "name"
        # A query of words that skills use is taken as spelt: "testing" is no slip for "texting".
        core = ["".join(said[content[0] : content[-1] + 1])] if content else []
        beside = [w for i, w in enumerate(said) if w in unknown and _is_pointed_at(said, i, i + 1)]
        for phrase in list(dict.fromkeys(core + compounds + beside))[:4]:
            is_odd = any(word in phrase for word in unknown) or [phrase] == core == compounds
            if is_odd and phrase not in self._names:
                yield from ((name, "misspelt name") for name in self._name_speller.near(phrase))

    def _terms(self, query: str, keywords: str) -> tuple[list[_Term], set[str]]:
        """The terms to search for, rarest first, and the words that no skill uses."""
        said = terms(query)
        if len(said) > _MAX_TERMS:
            said = said[: _MAX_TERMS // 2] + said[-_MAX_TERMS // 2 :]
        weights = dict.fromkeys(terms(keywords)[:_MAX_TERMS], _KEYWORD_WEIGHT)
        for text in said:
            weights[text] = weights.get(text, 0) + 1
        counts = {text: self._index.count(f'"{text}"') for text in weights}
        unknown = [text for text in weights if not counts[text]]
        for text in unknown if len(unknown) <= 2 else ():  # More is another language, not slips.
            for meant in self._word_speller.near(text)[:1]:
                weights.setdefault(meant, weights[text])
                counts[meant] = self._index.count(f'"{meant}"')
        found = (_Term(text, weights[text], count) for text, count in counts.items() if count)
        return sorted(found, key=lambda term: term.count / term.weight), set(unknown)

    def _ranked(
        self, wanted: list[_Term], limit: int, visible: Callable[[Skill], bool]
    ) -> dict[int, Match]:
        scores = self._bm25(wanted, limit * 5) if wanted else {}
        rows = [r for r in scores if r in self._skills and visible(self._skills[r])][:limit]
        names = [self._index.matching(f'name: "{term.text}"') for term in wanted]
        descriptions = [self._index.matching(f'description: "{term.text}"') for term in wanted]
        matches = {}
        for row in rows:
            skill = self._skills[row]
            named = sum(row in found for found in names)
            shared = sum(row in n or row in d for n, d in zip(names, descriptions, strict=True))
            # One word in common is usually chance, unless it is half of the name.
            fits = shared > 1 or (named and len(terms(skill.name)) <= 2)
            matches[row] = Match(skill, scores[row], "words" if fits else "few words")
        return matches

    def _bm25(self, wanted: list[_Term], limit: int) -> dict[int, float]:
        # BM25 is a sum over terms, so repeating one is how FTS5 lets it weigh more.
        expression = " OR ".join(f'"{t.text}"' for t in wanted for _ in range(t.weight))
        # Scoring is what takes time, and a skill with only the commonest terms will not win.
        before = accumulate((term.count for term in wanted), initial=0)
        rare = (t for t, rows in zip(wanted, before, strict=False) if rows < max(limit, _SCORED))
        among = " OR ".join(f'"{term.text}"' for term in rare)
        return self._index.ranked(expression, among, _COLUMN_WEIGHTS, limit)


def _is_pointed_at(said: list[str], start: int, end: int) -> bool:
    """As in "load X", "a skill called X" and "the X skill"."""
    return (start > 0 and said[start - 1] in ASKING) or said[end : end + 1] == ["skill"]
