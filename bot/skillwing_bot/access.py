"""Who may do what. Nobody is let in by default."""

import hashlib
import secrets
import time

from skillwing_bot.messages import TERMINAL, Address, Person, Role
from skillwing_bot.store import Database, Session, chats
from skillwing_bot.store.tables import Admitted

PAIRING_MINUTES = 15
_CLOCK_SLACK_SECONDS = 60


class Access:
    def __init__(self, db: Database, listed: list[int]) -> None:
        self._db = db
        self.listed = listed
        """From TELEGRAM_CHAT_ID."""
        self.admitted: dict[int, Admitted] = {}
        self._moved: dict[int, int] = {}

    async def load(self) -> None:
        def read(session: Session) -> tuple[list[Admitted], dict[int, int]]:
            moves = {g: chats.setting(session, f"moved:{g}") for g in self.listed if g < 0}
            return chats.admitted(session), {old: int(new) for old, new in moves.items() if new}

        admitted, self._moved = await self._db.run(read)
        self.admitted = {who.peer: who for who in admitted}

    @property
    def owner(self) -> int | None:
        paired = (who.peer for who in self.admitted.values() if who.owner)
        return next((peer for peer in self.listed if peer > 0), None) or next(paired, None)

    def allows(self, peer: int) -> bool:
        return peer in self.admitted or peer in self.listed or peer in self._moved.values()

    def role(self, person: Person, address: Address) -> Role:
        if address == TERMINAL:
            return Role.OWNER
        if not self.allows(address.peer):
            return Role.STRANGER
        if person.id == self.owner:
            return Role.OWNER
        return Role.USER if person.id > 0 and self.allows(person.id) else Role.MEMBER

    async def admit(self, peer: int, name: str) -> None:
        if peer != self.owner:
            await self._db.run(chats.admit, Admitted(peer=peer, name=name))
            await self.load()

    async def expel(self, peer: int) -> None:
        await self._db.run(chats.expel, peer)
        await self.load()

    async def move(self, old: int, new: int) -> None:
        """Follow an allowed group to its new id."""

        def follow(session: Session) -> None:
            chats.move(session, old, new)
            if old in self.listed:  # So that taking the old id off the list still shuts it out.
                chats.set_setting(session, f"moved:{old}", str(new))
            if who := self.admitted.get(old):
                chats.expel(session, old)
                chats.admit(session, Admitted(peer=new, name=who.name))

        await self._db.run(follow)
        await self.load()

    async def new_pairing_code(self) -> str:
        """A code that works once, for a while, and replaces any earlier one."""
        code = secrets.token_urlsafe(16)
        stored = f"{_digest(code)} {time.time() + PAIRING_MINUTES * 60}"
        await self._db.run(chats.set_setting, "pairing", stored)
        return code

    async def pair(self, code: str, person: Person) -> bool:
        """Let the holder of the code in: as the owner if there is none."""

        def redeem(session: Session) -> bool:
            digest, _, expiry = (chats.setting(session, "pairing") or "").partition(" ")
            if not secrets.compare_digest(digest, _digest(code)):
                return False
            # One that was made while the clock was ahead must not last until then.
            if not 0 <= float(expiry) - time.time() <= PAIRING_MINUTES * 60 + _CLOCK_SLACK_SECONDS:
                return False
            if person.id == self.owner:  # They tapped an invitation that is meant for someone else.
                return False
            chats.set_setting(session, "pairing", None)
            chats.admit(session, Admitted(peer=person.id, name=person.name, owner=not self.owner))
            return True

        if paired := await self._db.run(redeem):
            await self.load()
        return paired


def _digest(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()
