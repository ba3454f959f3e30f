"""The Markdown that a model means: CommonMark and tables, less what eats ordinary text.

HTML, character references, `<autolinks>` and link definitions are left off, because each makes
something vanish: `List<String>`, `&amp;`, the brackets of `<std::vector>`, a list of sources.
"""

import re

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit, getLine
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from skillwing_bot.chat.markdown_cost import strict_quotes

MAX_NESTING = 20
MAX_COLUMNS, MAX_HEADER_LENGTH = 20, 500

VERBATIM = re.compile(
    r"""
      (?:(?<=http)|(?<=https)) :// [^\s<>\[\]`*]* (?:[^\W_]|/)      # the rest of an address
    | (?: (?<=\b[A-Za-z]):(?=\\) | \\\\?[^\W_] )                    # C:\dir\_x, \\host, \d+\.
      (?: \\\*(?!\*) | [^\s\[\]`*] )*
    | \\[(){}]                                                      # LaTeX
    | (?<!\w) __[^\W_]\w*__                                         # __init__
    """,
    re.VERBOSE,
)
# Chinese and Japanese (from U+2E80) put no space around emphasis, so their letters are no "word".
LETTER = r"[^\W\d_\u2e80-\U0010ffff]"
NEVER_OPENS = re.compile(
    rf"""
      (?<={LETTER}|[\d)\]])         # 2*3*4, (a+b)*(c+d)
    | (?<=[/.]) (?!\*\*\w)          # src/**/*.py, /*comment*/
    | [*_] [./]                     # *.py
    """,
    re.VERBOSE,
)
NEVER_CLOSES = re.compile(rf"\*+\d | \*{LETTER} | [*_]\.{LETTER}", re.VERBOSE)


def parse(markdown: str) -> list[Token]:
    return _PARSER.parse(markdown)


def _verbatim(state: StateInline, silent: bool) -> bool:
    if not (match := VERBATIM.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("text", "", 0).content = match[0]
    state.pos = match.end()
    return True


def _emphasis(state: StateInline, silent: bool) -> bool:
    start, known = state.pos, len(state.delimiters)
    if not rules_inline.emphasis.tokenize(state, silent):
        return False
    opens = not NEVER_OPENS.match(state.src, start)
    closes = not NEVER_CLOSES.match(state.src, start)
    for delimiter in state.delimiters[known:]:
        delimiter.open &= opens
        delimiter.close &= closes
    return True


def _too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    # The parser would drop whatever lies below its nesting limit, and a list takes two levels.
    return state.level >= MAX_NESTING - 2 and rules_block.paragraph(state, start, end, silent)


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    # Every row repeats the header's cost, so a huge header is left as text.
    header, known = getLine(state, start), len(state.tokens)
    if len(header) > MAX_HEADER_LENGTH or header.count("|") > MAX_COLUMNS + 1:
        return False
    if not rules_block.table(state, start, end, silent):
        return False
    # The parser drops a row's surplus cells, as from `a|b` in code. Keep them in the last one.
    cells: list[Token] = []
    for token in state.tokens[known:]:
        if token.type == "inline":
            cells.append(token)
        elif token.type == "tr_close" and (lines := cells[-1].map):
            written = escapedSplit(getLine(state, lines[0]).strip().removeprefix("|"))
            cells[-1].content = "|".join(written[len(cells) - 1 :]).removesuffix("|").strip()
            cells = []
    return True


class _Parser(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("commonmark", {"html": False, "maxNesting": MAX_NESTING})
        self.enable(["table", "strikethrough"]).disable(["entity", "autolink", "reference"])
        self.inline.ruler.before("escape", "verbatim", _verbatim)
        self.inline.ruler.at("emphasis", _emphasis)
        self.block.ruler.at("table", _table, {"alt": ["paragraph"]})
        self.use(strict_quotes)
        self.block.ruler.before("table", "too_deep", _too_deep)

    def validateLink(self, url: str) -> bool:
        """Whether this is an address at all: `handlers[name](event)` is not a link."""
        return bool(re.match(r"\w+:|\.{0,2}/|#", url))


_PARSER = _Parser()
