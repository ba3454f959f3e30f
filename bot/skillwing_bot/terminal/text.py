"""Text that a terminal shows, and never obeys."""

_CONTROLS = [*range(0x20), *range(0x7F, 0xA0)]
_REORDERING = [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_SURROGATES = range(0xD800, 0xE000)
_MARKED = {
    code: "\N{REPLACEMENT CHARACTER}"
    for code in (*_CONTROLS, *_REORDERING, *_SURROGATES)
    if chr(code) not in "\n\t"
}


def harmless(text: str) -> str:
    """Control characters are marked, not dropped, so that an approval hides none of them."""
    return text.replace("\r\n", "\n").translate(_MARKED)
