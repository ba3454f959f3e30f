"""What the terminal shows, as pure functions from text and views to styled lines."""

import io

from markdown_it import MarkdownIt
from rich.console import Console, Group, RenderableType
from rich.markdown import Markdown
from rich.segment import Segment, Segments
from rich.text import Text
from rich.tree import Tree

from skillwing_bot.chat.view import View
from skillwing_bot.terminal.text import harmless

PROMPT = "› "
LIVE_CHARACTERS = 4000
# Without HTML, which rich would drop along with any text in angle brackets.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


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


def markdown(text: str) -> Markdown:
    # Addresses are written out, so that a link cannot pass for another.
    rendered = Markdown("", hyperlinks=False, code_theme="ansi_dark")
    rendered.parsed = _PARSER.parse(harmless(text))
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
    # Parsing a long answer again for every chunk would hold up the turn.
    answer = view.answer[-LIVE_CHARACTERS:]
    return Group(markdown(answer) if answer == view.answer else plain(answer), tree)


def _line(text: str) -> Text:
    return Text(harmless(" ".join(text.split())), "dim", no_wrap=True, overflow="ellipsis")
