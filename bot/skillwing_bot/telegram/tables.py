"""Tables for a phone: aligned columns when they fit its width, else one block per row."""

from collections.abc import Sequence
from unicodedata import east_asian_width

import regex

from skillwing_bot.telegram.formatted import BOLD, Run, Style, joined, styled

PHONE_COLUMNS = 34
GAP = "  "
DRAWN_AS_EMOJI = regex.compile(r"\ufe0f|\p{Regional_Indicator}")

Row = Sequence[Sequence[Run]]


def table(rows: Sequence[Row], right_aligned: Sequence[bool]) -> list[Run]:
    """Lay out a table whose first row is its header."""
    texts = [["".join(run.text for run in cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*texts, strict=True)]
    fits = sum(widths) + len(GAP) * (len(widths) - 1) <= PHONE_COLUMNS
    if not fits or not all(_suits_grid(run) for row in rows for cell in row for run in cell):
        return joined((_block(rows[0], row) for row in rows[1:]), "\n\n") or joined(rows[0], " · ")
    texts.insert(1, ["─" * width for width in widths])
    lines = (
        GAP.join(map(_padded, row, widths, right_aligned, strict=True)).rstrip() for row in texts
    )
    return [Run("\n".join(lines), (Style("pre"),))]


def _suits_grid(run: Run) -> bool:
    # Monospace text can hold no link, and would show struck-out text as if it still stood.
    lost = any(style.type in ("text_link", "strikethrough") for style in run.styles)
    return not lost and "\n" not in run.text


def _block(header: Row, row: Row) -> list[Run]:
    lines = [joined(pair, ": ") for pair in zip(header, row, strict=True) if pair[1]]
    return joined([styled(lines[0], BOLD), *lines[1:]], "\n") if lines else []


def _padded(text: str, width: int, right_aligned: bool) -> str:
    padding = " " * (width - _width(text))
    return padding + text if right_aligned else text + padding


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        2 if east_asian_width(grapheme[0]) in "WF" or DRAWN_AS_EMOJI.search(grapheme) else 1
        for grapheme in regex.findall(r"\X", text[: 10 * PHONE_COLUMNS])  # More can never fit.
    )
