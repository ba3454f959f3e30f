"""What an update changes, as a unified diff whose length and cost are bounded."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import Match, SequenceMatcher

from skillwing.skills.install.excerpts import Excerpt
from skillwing.text import revealed

_STEPS = 10_000_000
"""For all the files together. Comparing lines that repeat takes quadratic time, or worse."""


def diff(
    names: Sequence[str], old: Mapping[str, Excerpt], new: Mapping[str, Excerpt], limit: int
) -> str:
    """The changes to these files. After `limit` characters it stops, and says so."""
    matcher = _Matcher()
    lines: list[str] = []
    for done, name in enumerate(names):
        for line in _file_diff(matcher, revealed(name), old.get(name), new.get(name)):
            lines.append(line[:limit])
            limit -= len(line) + 1
            if limit < 0:
                later = len(names) - done - 1
                lines.append(
                    f"(Cut here: the rest of this file's changes, and {later:,} more files.)"
                )
                return "\n".join(lines)
    return "\n".join(lines)


class _Matcher(SequenceMatcher[str]):
    """With its steps spent, it finds no more matches. The diff is then longer, but still true."""

    def __init__(self) -> None:
        self._steps = _STEPS
        self._before: Sequence[str] = ()
        self._repeats = Counter[str]()
        super().__init__()

    def compare(self, before: Sequence[str], after: Sequence[str]) -> None:
        self.set_seqs(before, after)
        self._before = before
        # difflib passes over the lines that make up more than a hundredth of a long file.
        most = len(after) if len(after) < 200 else len(after) // 100 + 1
        self._repeats = Counter({line: n for line, n in Counter(after).items() if n <= most})

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        if self._steps > 0:
            self._steps -= sum(1 + self._repeats[line] for line in self._before[alo:ahi])
        if self._steps <= 0:
            return Match(alo, blo, 0)
        return super().find_longest_match(alo, ahi, blo, bhi)


def _file_diff(
    matcher: _Matcher, name: str, old: Excerpt | None, new: Excerpt | None
) -> Iterator[str]:
    yield f"--- a/{name}" if old else "--- /dev/null"
    yield f"+++ b/{name}" if new else "+++ /dev/null"
    before = old.shown.splitlines() if old else []
    after = new.shown.splitlines() if new else []
    if (old and old.is_cut) or (new and new.is_cut):
        yield "(too long to compare whole: changes further down are not shown)"
    elif before == after:
        yield "(the change is in binary data, line endings or the file's mode)"
    if before == after:
        return
    matcher.compare(before, after)
    for group in matcher.get_grouped_opcodes():
        first, last = group[0], group[-1]
        yield f"@@ -{_range(first[1], last[2])} +{_range(first[3], last[4])} @@"
        for kind, old_start, old_end, new_start, new_end in group:
            if kind == "equal":
                yield from (f" {line}" for line in before[old_start:old_end])
            else:
                yield from (f"-{line}" for line in before[old_start:old_end])
                yield from (f"+{line}" for line in after[new_start:new_end])


def _range(start: int, end: int) -> str:
    if end - start == 1:
        return str(end)
    return f"{start + 1 if end > start else start},{end - start}"
