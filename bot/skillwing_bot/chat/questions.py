"""Questions that a running turn waits on: approvals, choices and secrets."""

import asyncio
import secrets as random
from collections.abc import Sequence
from contextlib import suppress

from skillwing import Refused
from skillwing.skills import is_plain_setting
from skillwing_bot.chat.holding import Need, is_given
from skillwing_bot.chat.request import OpenQuestion, Request
from skillwing_bot.messages import Address, Button, Outgoing, Role
from skillwing_bot.store import Session, outbox, secrets
from skillwing_bot.store.tables import Prompt

ANSWER = "answer"
CANCEL_SECRET = "prompt.cancel"
WAIT_MINUTES = 30


class Questions:
    """Choices live in memory, and expire with a restart. Prompts for secrets are stored."""

    def __init__(self) -> None:
        self._choices: dict[str, asyncio.Future[int]] = {}
        self._prompt_watchers: set[asyncio.Event] = set()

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
        rows += [[button] for button in extra]
        answer = self._choices[key] = asyncio.get_running_loop().create_future()
        try:
            async with request.paused(OpenQuestion(text, asked if chat is request.chat else None)):
                await chat.post(Outgoing(text=text, buttons=rows, only=asked))
                await asyncio.wait([answer], timeout=WAIT_MINUTES * 60)
                del self._choices[key]
        finally:
            self._choices.pop(key, None)
        return answer.result() if answer.done() else None

    def is_open(self, button: Button) -> bool:
        return button.argument.partition(" ")[0] in self._choices

    def answer(self, button: Button) -> None:
        key, _, index = button.argument.partition(" ")
        if (answer := self._choices.get(key)) and not answer.done():
            answer.set_result(int(index))

    async def ask_secret(self, request: Request, need: Need, text: str) -> str | None:
        """Ask for a secret or a plain setting, which intake stores. None if it is declined."""
        request.require(Role.USER)
        chat, person = request.chat, request.sender.id
        if not (chat.address.private or is_plain_setting(need.name)):
            raise Refused(
                f"The skill needs {need.name}, which I take only in a private chat. Ask there."
            )
        prompt = Prompt(**need.model_dump(), person=person)
        cancel = [[Button(label="Cancel", action=CANCEL_SECRET, argument=need.model_dump_json())]]

        def open_unless_given(session: Session) -> None:
            if not is_given(session, need):
                secrets.open_prompt(session, prompt)
                outbox.add(session, chat.record, Outgoing(text=text, buttons=cancel, only=person))

        async with request.paused(OpenQuestion(text, holds=None)):
            await request.assistant.commit(open_unless_given)
            with suppress(TimeoutError):
                async with asyncio.timeout(WAIT_MINUTES * 60):
                    return await self._when_closed(request, prompt)
            # It stays on record, because a password that comes late must not reach the model.
            await request.assistant.commit(secrets.abandon, prompt)
        raise Refused(
            f"The user did not give {need.name} within {WAIT_MINUTES} minutes. They can still "
            "send it, and then ask again."
        )

    def prompts_changed(self) -> None:
        """Call this once a transaction has answered or closed a prompt."""
        for changed in self._prompt_watchers:
            changed.set()

    async def _when_closed(self, request: Request, prompt: Prompt) -> str | None:
        self._prompt_watchers.add(changed := asyncio.Event())
        try:
            while await request.assistant.commit(secrets.is_open, prompt):
                await changed.wait()
                changed.clear()
        finally:
            self._prompt_watchers.remove(changed)
        return await request.assistant.commit(
            secrets.value, prompt.chat_id, prompt.skill, prompt.name
        )
