"""What the terminal shows, as pure functions from text and views to styled lines."""

import io
from dataclasses import dataclass

from markdown_it import MarkdownIt
from rich.console import Console, Group, RenderableType
from rich.markdown import Markdown
from rich.segment import Segment, Segments
from rich.text import Text
from rich.tree import Tree

from skillwing_bot.chat.markdown_cost import MAX_COST, cost, strict_quotes
from skillwing_bot.chat.view import View
from skillwing_bot.terminal.text import harmless

PROMPT = "› "
LIVE_CHARACTERS, LIVE_LINES = 4000, 100
# Highlighting runs regular expressions that no thread can interrupt, and some are very slow on
# some text. So it is for small blocks in the common languages.
HIGHLIGHTED = {
    *("bash", "sh", "shell", "python", "py", "javascript", "js", "typescript", "ts", "json"),
    *("yaml", "yml", "toml", "html", "xml", "css", "sql", "diff", "go", "rust", "java", "c", "cpp"),
}
HIGHLIGHTED_CHARACTERS = 4000
# Without HTML, which rich would drop along with any text in angle brackets.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
# Each use of a link definition would be written out with the whole address.
_PARSER.disable("reference").use(strict_quotes)


def drawn(item: RenderableType, width: int, *, last: int | None = None) -> str:
    """The lines, or the `last` of them, with no escapes but our own colours and styles."""
    console = Console(file=io.StringIO(), width=width, force_terminal=True, color_system="256")
    lines = console.render_lines(item, pad=False)
    # Again after rendering, because Markdown can spell a control character as an entity.
    segments = [
        Segment(harmless(part.text), part.style)
        for line in lines[-last if last else 0 :]
        for part in (*line, Segment.line())
    ]
    with console.capture() as capture:
        console.print(Segments(segments), end="")
    return capture.get()


def plain(text: str, style: str = "") -> Text:
    return Text(harmless(text), style=style)


def said(text: str) -> Text:
    return plain(PROMPT + text, "bold")


def markdown(text: str, *, highlight: bool = True) -> RenderableType:
    """It is parsed only when it is drawn, which can then be done in a thread."""
    return _Markdown(text, highlight)


@dataclass(frozen=True, slots=True)
class _Markdown:
    text: str
    highlight: bool

    def __rich__(self) -> RenderableType:
        text = harmless(self.text)
        if cost(text) > MAX_COST:
            return Text(text)
        # Addresses are written out, so that a link cannot pass for another.
        rendered = Markdown("", hyperlinks=False, code_theme="ansi_dark")
        rendered.parsed = _PARSER.parse(text)
        for token in rendered.parsed:
            language = token.info.partition(" ")[0].lower()
            is_safe = language in HIGHLIGHTED and len(token.content) <= HIGHLIGHTED_CHARACTERS
            if token.type == "fence" and not (self.highlight and is_safe):
                token.info = ""
        return rendered


def live(view: View, now: float) -> RenderableType:
    """The answer so far, then a status line with a branch for each subagent and its tools."""
    own = [call.name for call in view.tools if not call.subagent]
    status = f"🔧 {', '.join(own)}" if own else view.activity or "Answering"
    tree = Tree(_line(f"{status} · {now - view.started:.0f} s · Ctrl-C stops"), guide_style="dim")
    for subagent in view.subagents:
        branch = tree.add(_line(f"🤖 {subagent.name}: {subagent.task}"))
        for call in view.tools:
            if call.subagent == subagent.id:
                branch.add(_line(f"🔧 {call.name}"))
    # This is drawn on the event loop, for every chunk, so only a small answer is formatted.
    ending = "\n".join(view.answer[-LIVE_CHARACTERS:].split("\n")[-LIVE_LINES:])
    if ending == view.answer and cost(ending) <= LIVE_CHARACTERS:
        return Group(markdown(ending, highlight=False), tree)
    return Group(plain(ending.rstrip("\n")), tree)


def _line(text: str) -> Text:
    return Text(harmless(" ".join(text.split())), "dim", no_wrap=True, overflow="ellipsis")
