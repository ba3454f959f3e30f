"""Questions that a running turn waits on: approvals, choices and secrets."""

import asyncio
import secrets as random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from skillwing import Refused
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Address, Button, Outgoing, Role
from skillwing_bot.store import Session, outbox, secrets

ANSWER = "answer"
CANCEL_SECRET = "secret.cancel"
CANCEL_SECRET_BUTTON = Button(label="Cancel", action=CANCEL_SECRET)
WAIT_MINUTES = 30


class Questions:
    """They live in memory. After a restart their buttons say that they have expired."""

    def __init__(self) -> None:
        self._choices: dict[str, asyncio.Future[int]] = {}
        self._secrets: dict[tuple[int, str], asyncio.Future[str | None]] = {}

    async def ask(
        self,
        request: Request,
        text: str,
        choices: Sequence[str],
        role: Role,
        extra: Sequence[Button],
    ) -> int | None:
        chat, asked, owner = request.chat, request.sender.id, request.assistant.access.owner
        if role is Role.OWNER and request.role is Role.USER and owner:
            chat, asked = await request.assistant.chat(Address(owner)), owner
            text = f"For {request.sender.name} ({request.sender.id}):\n\n{text}"
            await request.say("That needs the owner's approval, so I have asked them.")
        else:
            request.require(role)
        key = random.token_hex(8)
        buttons = [
            Button(label=choice, action=ANSWER, argument=f"{key} {index}")
            for index, choice in enumerate(choices)
        ]
        rows = [buttons] if sum(map(len, choices)) <= 24 else [[button] for button in buttons]
        with (
            _awaiting(self._choices, key) as answer,
            request.paused(text[:400] * (chat is request.chat)),
        ):
            rows += [[button] for button in extra]
            await chat.post(Outgoing(text=text, buttons=rows, only=asked))
            await asyncio.wait([answer], timeout=WAIT_MINUTES * 60)
            return answer.result() if answer.done() else None

    def is_open(self, button: Button) -> bool:
        return button.argument.partition(" ")[0] in self._choices

    def answer(self, button: Button) -> None:
        key, _, index = button.argument.partition(" ")
        _resolve(self._choices.get(key), int(index))

    async def ask_secret(self, request: Request, skill: str, name: str, text: str) -> str | None:
        """Ask for a skill's secret, which intake then diverts. None if it is declined."""
        request.require(Role.USER)
        chat = request.chat
        if not chat.address.private:
            raise Refused(
                f"The skill needs {name}, which I take only in a private chat. Ask there."
            )
        cancel = [[CANCEL_SECRET_BUTTON]]

        def expect(session: Session) -> str | None:
            if not (value := secrets.expect(session, chat.id, skill, name)):
                outbox.add(session, chat.record, Outgoing(text=text, buttons=cancel))
            return value

        with _awaiting(self._secrets, (chat.id, name)) as answer, request.paused(text):
            if value := await request.assistant.commit(expect):
                return value
            await asyncio.wait([answer], timeout=WAIT_MINUTES * 60)
        if answer.done():
            return answer.result()
        # It stays awaited, because a key that comes late must not reach the model.
        await request.say(f"I will still take your next message as {name}.", cancel)
        raise Refused(f"The user has not given {name} yet. They can ask again once they have.")

    def give_secret(self, chat_id: int, name: str, value: str) -> None:
        _resolve(self._secrets.get((chat_id, name)), value)

    def decline_secret(self, chat_id: int) -> None:
        for (chat, _), answer in self._secrets.items():
            _resolve(answer if chat == chat_id else None, None)


@contextmanager
def _awaiting[K, T](waiting: dict[K, asyncio.Future[T]], key: K) -> Iterator[asyncio.Future[T]]:
    answer = waiting[key] = asyncio.get_running_loop().create_future()
    try:
        yield answer
    finally:
        waiting.pop(key, None)


def _resolve[T](answer: asyncio.Future[T] | None, value: T) -> None:
    if answer and not answer.done():
        answer.set_result(value)
