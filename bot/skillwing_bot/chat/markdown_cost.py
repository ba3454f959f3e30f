"""How much work it is to render some Markdown, judged without parsing it."""

import re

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
