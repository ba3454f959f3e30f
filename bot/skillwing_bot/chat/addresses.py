"""Where an address came from. One that the model made up could carry a chat's words away."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from skillwing_bot.messages import Person
from skillwing_bot.store import inbox

if TYPE_CHECKING:
    from skillwing_bot.chat.session import ChatSession

_REMEMBERED = 5000
_GAP = re.compile(r"""[\s<>"“”‘’`\[\]{}|\\]+""")
_PUNCTUATION = ".,;:!?)'*"


class Addresses:
    def __init__(self, chat: ChatSession) -> None:
        self._chat = chat
        self._seen: dict[str, None] = {}

    def saw(self, text: str, *, given: str = "") -> None:
        """Note the addresses in a page or search result, but not an echo of what it was `given`."""
        self._seen |= {a: None for a in _addresses(text) if a.rstrip(_PUNCTUATION) not in given}
        self._seen = dict.fromkeys(list(self._seen)[-_REMEMBERED:])

    async def known(self, address: str) -> bool:
        return _bare(address) in self._seen or bool(await self.senders(address))

    async def senders(self, address: str) -> list[Person]:
        """The people who have lately written this address in the chat."""
        chat, bare = self._chat, _bare(address)
        messages = await chat.assistant.commit(inbox.mentioning, chat.id, bare) if bare else []
        written = (m for m in messages if not (m.automatic or m.action))
        return [message.sender for message in written if bare in _addresses(message.text)]


def _addresses(text: str) -> Iterator[str]:
    """Each with and without the marks that follow it, which may be its own or the sentence's."""
    for word in _GAP.split(text):
        if re.search(r"\w[./:]\w", word := word.lstrip("('*")):
            shortest = max(len(word.rstrip(_PUNCTUATION)), len(word) - 4)
            yield from (_bare(word[:end]) for end in range(shortest, len(word) + 1))


def _bare(address: str) -> str:
    """Without the few things that people and models add or drop at will."""
    address = address.strip().removesuffix("/").removesuffix(".git")
    return re.sub(r"^(https?://)?(www\.)?(github\.com/)?", "", address)
