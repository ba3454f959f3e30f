"""A long list, a phone screen at a time."""

from collections.abc import Mapping, Sequence

from skillwing_bot.messages import Button

SIZE = 8


def page_of[T](
    items: Sequence[T], argument: str, action: str
) -> tuple[Sequence[T], list[list[Button]]]:
    """The items of a page, and the buttons to its neighbours. `argument` is `number [rest]`."""
    number, _, rest = argument.partition(" ")
    last = max(0, (len(items) - 1) // SIZE)
    page = min(int(number), last) if number.isdecimal() else 0
    turns = [
        Button(
            label=f"{label} {to + 1}/{last + 1}",
            action=action,
            argument=f"{to} {rest}",
            closes=False,
        )
        for label, to in (("‹ Back", page - 1), ("Next ›", page + 1))
        if 0 <= to <= last
    ]
    return items[page * SIZE : (page + 1) * SIZE], [turns] if turns else []


def rows(buttons: Sequence[Button], width: int) -> list[list[Button]]:
    return [list(buttons[start : start + width]) for start in range(0, len(buttons), width)]


def numbered(
    lines: Mapping[int, str], page: str, action: str, verb: str
) -> tuple[str, list[list[Button]]]:
    """A page of lines by id. Each has a button whose action is `action.drop`, with `page id`."""
    shown, turns = page_of(list(enumerate(lines.items(), 1)), page, action)
    drops = [
        Button(
            label=f"{verb} {n}",
            action=f"{action}.drop",
            argument=f"{(n - 1) // SIZE} {id}",
            closes=False,
        )
        for n, (id, _) in shown
    ]
    return "\n".join(f"{n}. {line}" for n, (_, line) in shown), [*rows(drops, 4), *turns]
