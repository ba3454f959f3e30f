"""A rate for what the bot says without the model, such as its replies to commands.

Those cost their sender nothing, and Telegram lets the bot send a group only 20 messages a minute.
"""

import time
from collections import defaultdict, deque
from collections.abc import Hashable

from skillwing_bot.messages import Address, Person, Role
from skillwing_bot.store import Session, on_rollback

PERIOD_SECONDS = 60
FOR_A_MEMBER = 5
FOR_ALL_MEMBERS = 10
FOR_A_USER_IN_A_GROUP = 15
IN_A_PRIVATE_CHAT = 60
REACHED = (
    "That is over the limit of commands and replies in a minute here. I am dropping what would "
    "need one; send it again in a minute."
)


class ReplyRate:
    """It counts for a whole private chat or group, with all its topics. Use it in transactions."""

    def __init__(self) -> None:
        self._moments = defaultdict[Hashable, deque[float]](deque)

    def allows(
        self, session: Session, address: Address, person: Person, role: Role, apart: str = ""
    ) -> bool:
        """Count a reply if there is room for it. Those with an `apart` name have their own room."""
        if address.private:
            most = IN_A_PRIVATE_CHAT
        else:
            most = FOR_A_USER_IN_A_GROUP if role >= Role.USER else FOR_A_MEMBER
        limits: dict[Hashable, int] = {(address.peer, person.id, apart): most}
        if role < Role.USER:
            limits[address.peer, "members", apart] = FOR_ALL_MEMBERS
        return self._count(session, limits)

    def may_say_so(self, session: Session, address: Address, role: Role) -> bool:
        """That the limit is reached is a reply too, so it is said once a minute."""
        return self._count(session, {(address.peer, "reached", role): 1})

    def _count(self, session: Session, limits: dict[Hashable, int]) -> bool:
        now = time.monotonic()
        for key, most in limits.items():
            moments = self._moments[key]
            while moments and now - moments[0] > PERIOD_SECONDS:
                moments.popleft()
            if len(moments) >= most:
                return False
        for key in limits:
            self._moments[key].append(now)
            on_rollback(session, self._moments[key].pop)
        return True
