"""Buttons, as numbers to type."""

from collections.abc import Callable
from dataclasses import dataclass

from skillwing_bot.chat import holding
from skillwing_bot.chat.questions import ANSWER
from skillwing_bot.messages import Button, Letter


@dataclass(frozen=True, slots=True)
class Choice:
    letter: Letter
    position: int
    button: Button


class Choices:
    """Numbers go on from those still open, so a new question never takes an older one's answer."""

    def __init__(self) -> None:
        self.open: dict[str, Choice] = {}

    def offer(self, letter: Letter) -> list[str]:
        """Open a letter's buttons. Returns a line for each of their rows."""
        first, position, lines = max(map(int, self.open), default=0) + 1, 0, []
        for row in letter.outgoing.buttons:
            labels = []
            for button in row:
                self.open[str(first + position)] = Choice(letter, position, button)
                labels.append(f"[{first + position}] {button.label}")
                position += 1
            lines.append("  ".join(labels))
        return lines

    def take(self, typed: str) -> Choice | None:
        """The choice with this number, or the only one with this label."""
        typed = typed.strip().casefold()
        named = [each for each in self.open.values() if each.button.label.casefold() == typed]
        choice = self.open.get(typed) or (named[0] if len(named) == 1 else None)
        if choice and choice.button.closes:
            self._keep(lambda each: each.letter is not choice.letter)
        return choice

    def withdraw(self, *, questions: bool = True) -> None:
        """Let numbers be ordinary messages again, except perhaps those that a turn waits on.

        Those about a held message always stay, because nothing else can free it.
        """
        kept = holding.CHOICES if questions else (*holding.CHOICES, ANSWER)
        self._keep(lambda each: each.button.action in kept)

    def _keep(self, wanted: Callable[[Choice], bool]) -> None:
        self.open = {number: each for number, each in self.open.items() if wanted(each)}
