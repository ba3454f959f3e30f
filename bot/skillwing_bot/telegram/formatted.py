"""Text with Telegram's entities, and the styled runs that it is assembled from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class Entity:
    """The fields of the Bot API's MessageEntity. Positions count UTF-16 units."""

    type: str
    offset: int
    length: int
    url: str | None = None
    language: str | None = None


@dataclass(frozen=True, slots=True)
class Formatted:
    text: str = ""
    entities: tuple[Entity, ...] = ()

    def __add__(self, other: Formatted) -> Formatted:
        shift = units(self.text)
        moved = (replace(entity, offset=entity.offset + shift) for entity in other.entities)
        return Formatted(self.text + other.text, (*self.entities, *moved))


class Style(NamedTuple):
    type: str
    url: str | None = None
    language: str | None = None


class Run(NamedTuple):
    text: str
    styles: tuple[Style, ...] = ()  # Outermost first.


BOLD, CODE, QUOTE = Style("bold"), Style("code"), Style("blockquote")


def units(text: str) -> int:
    # Telegram places formatting by UTF-16 unit; len() would shift it left after each 🙂.
    return len(text.encode("utf-16-le")) // 2


def plain(text: str, style: str | None = None) -> Formatted:
    """Text exactly as written, optionally in one style such as "bold" or "pre".

    Only what cannot be sent, a NUL or a lone surrogate, is replaced.
    """
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return assemble([Run(text.replace("\0", "\ufffd"), (Style(style),) if style else ())])


def styled(runs: Iterable[Run], style: Style) -> list[Run]:
    """Wrap runs in a style, as far as Telegram allows: only a quote may hold code."""

    def wrap(run: Run) -> Run:
        is_code = any(inner.type in ("code", "pre") for inner in run.styles)
        if style in run.styles or (is_code and style != QUOTE):
            return run
        return Run(run.text, (style, *run.styles))

    return [wrap(run) for run in runs]


def joined(blocks: Iterable[Sequence[Run]], separator: str) -> list[Run]:
    """Put a separator between the blocks that are not empty."""
    return [run for block in blocks if block for run in (Run(separator), *block)][1:]


def assemble(runs: Iterable[Run]) -> Formatted:
    """Make one entity of each unbroken stretch of a style. Entities nest and never cross."""
    texts: list[str] = []
    entities: list[Entity] = []
    opened: list[tuple[Style, int]] = []
    offset = 0
    for text, styles in [*(run for run in runs if run.text), Run("")]:
        while tuple(style for style, _ in opened) != styles[: len(opened)]:
            style, start = opened.pop()
            entities.append(Entity(style.type, start, offset - start, style.url, style.language))
        opened += [(style, offset) for style in styles[len(opened) :]]
        texts.append(text)
        offset += units(text)
    entities.reverse()  # So that, of two with the same extent, the outer comes first.
    entities.sort(key=lambda entity: (entity.offset, -entity.length))
    return Formatted("".join(texts), tuple(entities))
