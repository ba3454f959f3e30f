"""Keeping the work of rendering Markdown within bounds, for every channel."""

import re

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock

MAX_COST = 40_000
"""What costs more is never parsed."""
_CELL_COST = 4
_LINE_END = re.compile(r"\r\n?|\n")
_UNDER_A_HEADER = re.compile(r"[\s>|:-]+")


def cost(markdown: str) -> int:
    """Roughly in characters of ordinary text. It stops counting once it is over `MAX_COST`.

    Only a table costs much more than its length: a row of one letter is filled up with empty
    cells, and may be shown with the whole header.
    """
    total, row_cost, previous = len(markdown), 0, ""
    if total > MAX_COST or "|" not in markdown:
        return total
    for line in _LINE_END.split(markdown):
        if not line.strip(" \t"):
            row_cost = 0
        elif "|" in previous and _UNDER_A_HEADER.fullmatch(line):
            header = " ".join(previous.split())
            row_cost = max(row_cost, len(header) + _CELL_COST * header.count("|"))
        total += row_cost
        if total > MAX_COST:
            break
        previous = line
    return total


def strict_quotes(parser: MarkdownIt) -> None:
    """End a quote at the first line with no ">". Looking further takes quadratic time."""
    parser.block.ruler.at("blockquote", _quote, {"alt": ["paragraph", "blockquote", "list"]})


def _quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    is_quote = rules_block.blockquote(state, start, end, True)
    if silent or not is_quote:
        return is_quote
    last = start + 1
    while last < end and rules_block.blockquote(state, last, end, True):
        last += 1
    line_max, state.lineMax = state.lineMax, last
    rules_block.blockquote(state, start, last, False)
    state.lineMax = line_max
    return True
