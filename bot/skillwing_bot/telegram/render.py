"""Turns a model's Markdown into text and entities, the one form in which answers are sent."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import unquote

import regex
from markdown_it.token import Token

from skillwing_bot.chat.markdown_cost import MAX_COST, cost
from skillwing_bot.telegram.formatted import (
    BOLD,
    CODE,
    QUOTE,
    Entity,
    Formatted,
    Run,
    Style,
    assemble,
    joined,
    plain,
    styled,
)
from skillwing_bot.telegram.markdown import parse
from skillwing_bot.telegram.split import MAX_UNITS, split
from skillwing_bot.telegram.tables import table

__all__ = ["Entity", "Formatted", "plain", "render", "split", "tail"]

EMPHASIS = {"strong": BOLD, "em": Style("italic"), "s": Style("strikethrough")}
# One address that Telegram rejects fails the whole message, so only the plainly valid pass.
WEB_ADDRESS = re.compile(
    r"(?=.{,2048}$)https?://([a-z\d][a-z\d-]*\.)+[a-z\d-]+(:([1-5]\d{4}|[1-9]\d{,3}))?([/?#].*)?",
    re.IGNORECASE | re.ASCII,
)
# An @ is safe inside an address, but only one that Telegram is sure to take for an address.
ADDRESS_OR_MENTION = re.compile(
    r"https?://(?:[A-Za-z0-9-]{,62}[A-Za-z0-9]\.){1,8}[A-Za-z]{2,63}/[\w/@.%-]*|(?<!\w)(@\w+|@\Z)"
)
REMOVED_BY_TELEGRAM = re.compile("[\r\u030a\u0333\u033f\u2028-\u202e]")
FENCE = re.compile(r"^( {,16})(`{3,}|~{3,})([^`\n]*)$", re.MULTILINE)
FENCE_LOOKBACK = 32_000
QUICK_COST = 1000


async def off_the_loop[T](work: Callable[[], T], markdown: str) -> T:
    """Do work that renders this Markdown in a thread, unless it is too quick to be worth one."""
    if len(markdown) <= QUICK_COST and cost(markdown) <= QUICK_COST:
        return work()
    return await asyncio.to_thread(work)


def render(markdown: str) -> Formatted:
    """Format an answer; `split` then makes messages of it. A costly one stays as written.

    The result can hold no button, image or mention, and links only to http(s) addresses.
    """
    if cost(markdown) > MAX_COST:
        return literal(markdown)
    source = plain(markdown)
    formatted = assemble(joined(_blocks(iter(parse(source.text)), 0), "\n\n"))
    return formatted if formatted.text.strip() else assemble(_text(source.text))


def literal(text: str) -> Formatted:
    """Text as written. As in `render`, an @name in it notifies nobody."""
    return assemble(_text(plain(text).text))


def tail(markdown: str, limit: int = MAX_UNITS) -> Formatted:
    """The end of an answer in progress, as one message, at a cost that its length cannot raise."""
    size = limit
    while True:
        cut = len(markdown) > size
        preview = plain("…\n") + render(_ending(markdown, size)) if cut else render(markdown)
        parts = split(preview, limit)
        if len(parts) <= 1 or not size:
            return parts[-1] if parts else Formatted()
        size = min(size, len(markdown)) * 2 // 3


def _ending(markdown: str, size: int) -> str:
    """Up to `size` characters from the end, with the code fence that they begin in reopened."""
    start = len(markdown) - size
    breaks = (markdown.find(gap, start, start + size // 2) for gap in "\n ")
    if at := next((at + 1 for at in breaks if at >= 0), 0):
        start = at
    elif grapheme := regex.compile(r"\X").match(markdown, start):
        start = grapheme.end()

    opener = None
    for fence in FENCE.finditer(markdown, max(0, start - FENCE_LOOKBACK), start):
        if not opener:
            opener = fence
        elif fence[2].startswith(opener[2]) and not fence[3].strip():
            opener = None
    if not opener:
        return markdown[start:].lstrip()
    code = re.sub(rf"(?m)^ {{,{len(opener[1])}}}", "", markdown[start:])
    return f"{opener[2]}{opener[3]}\n{code}"


def _blocks(tokens: Iterator[Token], depth: int) -> list[list[Run]]:
    """Consume tokens up to the end of the enclosing block. `depth` counts the lists around it."""
    blocks = []
    while (token := next(tokens, None)) and token.nesting >= 0:
        blocks.append(_block(token, tokens, depth))
    return blocks


def _block(token: Token, tokens: Iterator[Token], depth: int) -> list[Run]:
    match token.type:
        case "inline":
            return _inline(token.children or [])
        case "fence" | "code_block":
            return [_code(token.info.strip(), token.content)]
        case "hr":
            return [Run("─" * 12)]
        case "heading_open":
            return styled(joined(_blocks(tokens, depth), ""), BOLD)
        case "blockquote_open":
            return styled(joined(_blocks(tokens, 0), "\n\n"), QUOTE)
        case "bullet_list_open" | "ordered_list_open":
            return _list(tokens, depth)
        case "table_open":
            return _table(tokens)
        case _:
            return joined(_blocks(tokens, depth), "")


def _code(info: str, code: str) -> Run:
    code = code.expandtabs(4)  # Telegram would make each tab a single space.
    if re.fullmatch(r"[\w+#.-]{1,32}", info):
        return Run(code.strip("\n"), (Style("pre", language=info),))
    # Anything else on the fence's line may be a file name, or code that began too early.
    return Run(f"{info}\n{code}".strip("\n"), (Style("pre"),))


def _list(tokens: Iterator[Token], depth: int) -> list[Run]:
    items: list[list[Run]] = []
    first = ""
    while (item := next(tokens)).nesting > 0:
        first = first or item.info
        # Numbers stay as written, except that "1. 1. 1." counts up.
        number = (
            str(int(first) + len(items)) if items and first and item.info == first else item.info
        )
        marker = number + item.markup if number else "•◦"[depth % 2]
        body = joined(_blocks(tokens, depth + 1), "\n")
        own_line = body and any(s.type in ("pre", "blockquote") for s in body[0].styles)
        items.append([Run("    " * depth + marker + ("\n" if own_line else " ")), *body])
    return joined(items, "\n")


def _table(tokens: Iterator[Token]) -> list[Run]:
    rows: list[list[list[Run]]] = []
    right_aligned = []
    while (token := next(tokens)).type != "table_close":
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "th_open":
            right_aligned.append(token.attrGet("style") == "text-align:right")
        elif token.type == "inline":
            for child in token.children or []:
                if child.type == "text":  # A cell has no other way to break a line.
                    child.content = re.sub(r"<br ?/?>", "\n", child.content)
            rows[-1].append(_inline(token.children or []))
    return table(rows, right_aligned)


def _inline(tokens: Sequence[Token]) -> list[Run]:
    runs: list[Run] = []
    stack: list[tuple[Style, ...]] = [()]
    stream = iter(tokens)
    for token in stream:
        styles = stack[-1]
        if token.type == "link_open":
            label = []
            while (inner := next(stream)).type != "link_close":
                label.append(inner)
            runs += _within(styles, _link(_inline(label), str(token.attrs["href"])))
        elif token.type == "image":
            runs += _within(styles, _link(_inline(token.children or []), str(token.attrs["src"])))
        elif token.nesting > 0:
            stack.append(
                styles if EMPHASIS[token.tag] in styles else (*styles, EMPHASIS[token.tag])
            )
        elif token.nesting < 0:
            stack.pop()
        elif token.type == "code_inline":
            runs.append(Run(token.content, (CODE,)))
        else:
            runs += _within(styles, _text("\n" if token.type.endswith("break") else token.content))
    return [run for run in runs if run.text]


def _within(styles: Sequence[Style], runs: list[Run]) -> list[Run]:
    for style in reversed(styles):
        runs = styled(runs, style)
    return runs


def _text(text: str) -> list[Run]:
    # Telegram notifies whoever a bare @name belongs to, unless it stands in code.
    text = REMOVED_BY_TELEGRAM.sub("", text)  # One of them could hide an @name from us.
    runs, done = [], 0
    for match in ADDRESS_OR_MENTION.finditer(text):
        if match[1]:
            runs += [Run(text[done : match.start()]), Run(match[1], (CODE,))]
            done = match.end()
    return [*runs, Run(text[done:])]


def _link(label: list[Run], url: str) -> list[Run]:
    text = "".join(run.text for run in label).strip()
    if not WEB_ADDRESS.fullmatch(url):
        address = plain(unquote(url)).text
        if text == address:
            return label
        return [*label, *_text(f" ({address})")] if text else _text(address)
    # A link can hold neither code nor another link.
    inner = [Run(r.text, tuple(s for s in r.styles if s in EMPHASIS.values())) for r in label]
    return styled(inner if text else [Run(url)], Style("text_link", url))
