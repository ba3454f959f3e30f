"""A to-do list, kept as Markdown checkboxes in TODO.md. Other lines stay as they are."""

import re
import sys
from pathlib import Path

FILE = Path("TODO.md")
TASK = re.compile(r"(\s*(?:[-*+]|\d+[.)]) )\[([ xX])\] (.*)")
USAGE = "Use: list | add TASK... | done NUMBER... | undo NUMBER... | remove NUMBER... | clear"


def tasks(lines: list[str]) -> dict[int, re.Match[str]]:
    """The tasks, by the index of their line."""
    return {index: task for index, line in enumerate(lines) if (task := TASK.fullmatch(line))}


def chosen(lines: list[str], words: list[str]) -> dict[int, re.Match[str]]:
    numbered = {str(number): item for number, item in enumerate(tasks(lines).items(), 1)}
    numbers = " ".join(words).replace(",", " ").split()
    for number in numbers:
        if number not in numbered:
            sys.exit(f"There is no task {number}. Choose a number from the list.\n{show(lines)}")
    return dict(numbered[number] for number in numbers)


def change(lines: list[str], words: list[str]) -> list[str]:
    match words:
        case [] | ["list"]:
            return lines
        case ["add", *texts] if any(text.strip() for text in texts):
            new = [f"- [ ] {' '.join(text.split())}" for text in texts if text.strip()]
            return [*(lines or ["# To do", ""]), *new]
        case ["done" | "undo" as action, *numbers] if numbers:
            mark = "x" if action == "done" else " "
            marked = {i: f"{t[1]}[{mark}] {t[3]}" for i, t in chosen(lines, numbers).items()}
            return [marked.get(index, line) for index, line in enumerate(lines)]
        case ["remove", *numbers] if numbers:
            gone = set(chosen(lines, numbers))
        case ["clear"]:
            gone = {index for index, task in tasks(lines).items() if task[2] != " "}
        case _:
            sys.exit(USAGE)
    return [line for index, line in enumerate(lines) if index not in gone]


def show(lines: list[str]) -> str:
    listed = [f"{n}. [{t[2].lower()}] {t[3]}" for n, t in enumerate(tasks(lines).values(), 1)]
    return "\n".join([f"File: {FILE.absolute()}", *(listed or ["No tasks."])])


def main() -> None:
    try:
        before = FILE.read_text(encoding="utf-8-sig").splitlines() if FILE.exists() else []
        after = change(before, sys.argv[1:])
        if after != before:
            # Beside it first, so that a stopped command or a full disk cannot empty the list.
            draft = FILE.with_name(".TODO.md.new")
            draft.write_text("".join(f"{line}\n" for line in after), encoding="utf-8")
            draft.replace(FILE)
    except (OSError, UnicodeError) as error:
        sys.exit(f"{FILE} cannot be used: {error}. Check that it is a writable UTF-8 text file.")
    print(show(after))


if __name__ == "__main__":
    main()
