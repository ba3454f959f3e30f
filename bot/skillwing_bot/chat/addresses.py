"""Which addresses a turn may contact unasked.

One that the model made up could carry a chat's words away. So could its choice among known ones,
given a page with a link for each letter, and so a turn may follow only a few.
"""

import asyncio
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from skillwing import Refused
from skillwing.text import revealed
from skillwing_bot.messages import Incoming, Person, Role
from skillwing_bot.store import inbox

if TYPE_CHECKING:
    from skillwing_bot.chat.request import Request
    from skillwing_bot.chat.session import ChatSession

UNASKED = 8
"""How many links a turn may follow before its sender is asked."""
AFTER_ALLOW = 20
"""How many more each Allow buys."""
_REMEMBERED = 5000
_GAP = re.compile(r"""[\s<>"“”‘’`\[\]{}|\\]+""")
_PUNCTUATION = ".,;:!?)'*"


@dataclass(slots=True)
class _Allowance:
    """One request's, which its subagents share."""

    granted: int = UNASKED
    used: int = 0
    denied: bool = False
    own: set[str] = field(default_factory=set)
    """The addresses that its sender typed, and that have had their one free visit."""
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)

    def take(self) -> bool:
        if self.used >= self.granted:
            return False
        self.used += 1
        return True


class Addresses:
    def __init__(self, chat: ChatSession) -> None:
        self._chat = chat
        self._seen: dict[bytes, None] = {}
        self._allowances = WeakKeyDictionary["Request", _Allowance]()

    def saw(self, text: str, *, given: str = "") -> None:
        """Note the addresses in a page or search result, but not an echo of what it was `given`."""
        for address in _addresses(text):
            if address.rstrip(_PUNCTUATION) not in given:
                self._seen[_digest(address)] = None
        self._seen = dict.fromkeys(list(self._seen)[-_REMEMBERED:])

    async def may_visit(self, request: Request, *spellings: str) -> bool:
        """Whether a request may contact an address unasked. A yes counts as a visit."""
        for address in spellings:
            written = await self._messages_with(address)
            if self._has_a_source(address, written):
                return self._take(request, address, written)
        return False

    async def approve(self, request: Request, address: str) -> None:
        """Count a visit to a page, and ask first where that is needed. Raises Refused."""
        written = await self._messages_with(address)
        if not self._has_a_source(address, written):
            await _ask_about_made_up(request, address)
            return
        allowance = self._allowance(request)
        async with allowance.asking:  # Subagents that read side by side wait for one answer.
            if not self._take(request, address, written):
                await _ask_for_more(request, address, allowance)

    async def senders(self, address: str) -> list[Person]:
        """The people who have lately written this address in the chat."""
        return [message.sender for message in await self._messages_with(address)]

    async def _messages_with(self, address: str) -> list[Incoming]:
        chat, bare = self._chat, _bare(address)
        messages = await chat.assistant.commit(inbox.mentioning, chat.id, bare) if bare else []
        written = [message for message in messages if not (message.automatic or message.action)]
        return await asyncio.to_thread(lambda: [m for m in written if bare in _addresses(m.text)])

    def _has_a_source(self, address: str, written: list[Incoming]) -> bool:
        return bool(written) or _digest(_bare(address)) in self._seen

    def _take(self, request: Request, address: str, written: list[Incoming]) -> bool:
        """A second visit counts even to the sender's own address, since repeats can spell too."""
        allowance = self._allowance(request)
        # A forward, or someone else's message, can hold a link for each letter as a page can.
        typed = any(each.verbatim and each.sender.id == request.sender.id for each in written)
        spelling = _bare(address.partition("#")[0].rstrip(f"{_PUNCTUATION}/"))
        if typed and spelling not in allowance.own:
            allowance.own.add(spelling)
            return True
        return allowance.take()

    def _allowance(self, request: Request) -> _Allowance:
        return self._allowances.setdefault(request, _Allowance())


async def _ask_about_made_up(request: Request, address: str) -> None:
    if request.role < Role.USER:
        raise Refused(
            "That address came from no message or page, and a member of a group cannot approve "
            "it. Ask them to send the address in a message."
        )
    question = "Open this page? The address did not come from you or a page."
    if await request.ask(f"{question}\n\n{revealed(address)}") != 0:
        raise Refused("The user did not allow that address to be opened.")


async def _ask_for_more(request: Request, address: str, allowance: _Allowance) -> None:
    if request.role < Role.USER:
        raise Refused(
            f"{allowance.used} links have been opened for this message, and a member of a group "
            "cannot approve more. Answer from what you have read, and say that they can ask "
            "again to go on."
        )
    if not allowance.denied:
        question = (
            f"Keep reading? I have opened {allowance.used} links for this message. A site sees "
            "which ones I pick, and a hostile page could use that to learn what we have said. "
            f"Allow lets me open {AFTER_ALLOW} more, starting with:\n\n{revealed(address)}"
        )
        allowance.denied = await request.ask(question) != 0
    if allowance.denied:
        raise Refused("The user did not allow more links to be opened. Answer from what you have.")
    allowance.granted += AFTER_ALLOW
    allowance.take()


def _digest(address: str) -> bytes:
    """What is kept of an address, which a page can make as long as it likes."""
    return blake2b(address.encode(errors="surrogatepass"), digest_size=16).digest()


def _addresses(text: str) -> Iterator[str]:
    """Each with and without the sentence's marks that may follow it, and its fragment."""
    for word in _GAP.split(text):
        if re.search(r"\w[./:]\w", word := word.lstrip("('*")):
            shortest = max(len(word.rstrip(_PUNCTUATION)), len(word) - 4)
            yield from (_bare(word[:end]) for end in range(shortest, len(word) + 1))
            if "#" in word:
                yield _bare(word.partition("#")[0])


def _bare(address: str) -> str:
    """Without the few things that people and models add or drop at will."""
    address = address.strip().removesuffix("/").removesuffix(".git")
    return re.sub(r"^(https?://)?(www\.)?(github\.com/)?", "", address)
