"""Taking secrets out of text."""

import re
from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import quote


def masked(text: str, secrets: Iterable[str]) -> str:
    """The text without these values, whether plain, in an address or in base64."""
    forms = {
        form
        for value in secrets
        for form in (value, quote(value, safe=""), b64encode(value.encode()).decode().rstrip("="))
    }
    longest_first = sorted(filter(None, forms), key=len, reverse=True)
    return re.sub("|".join(map(re.escape, longest_first)), "***", text) if longest_first else text
