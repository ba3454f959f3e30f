"""Taking one request from the inbox to an answer or an explanation, whatever goes wrong."""

import logging
from collections.abc import Sequence

from skillwing import SkillwingError
from skillwing.errors import ConversationError, EmptyAnswer, HarnessDied, Stalled
from skillwing_bot.chat import attachments, outcomes, turn
from skillwing_bot.chat.feature import Feature, Handler
from skillwing_bot.chat.intake import MAX_TEXT
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Incoming, Role
from skillwing_bot.store import DatabaseDamaged, Session, inbox
from skillwing_bot.store.inbox import Row

log = logging.getLogger(__name__)
MAX_ATTEMPTS = 4


class Interrupted(SkillwingError):
    def __init__(self) -> None:
        super().__init__("I was interrupted by a restart while working on this.")


class SetAside(SkillwingError):
    def __init__(self) -> None:
        super().__init__(
            f"I crashed {MAX_ATTEMPTS} times while working on this message, so I set it aside. "
            "Try putting it another way; the bot's log may say more."
        )


def handler_for(features: Feature, incoming: Incoming) -> Handler | None:
    if incoming.action:
        return features.actions.get(incoming.action)
    return None if incoming.edited else features.commands.get(incoming.command or "")


def belong_together(rows: Sequence[Row], following: Row) -> bool:
    """One sender's waiting messages become one turn. After a crash, they regroup as they were."""
    first = rows[0]
    if first.turn or following.turn:
        return first.turn == following.turn
    # The parts of an album or a paste can all be replies. Any other reply is a turn of its own.
    return (
        (rows[-1].incoming.more or not (first.incoming.quote or following.incoming.quote))
        and _plain(first.incoming)
        and _plain(following.incoming)
        and first.incoming.sender.id == following.incoming.sender.id
        and first.incoming.ran == following.incoming.ran
        and sum(len(row.incoming.text) for row in (*rows, following)) <= MAX_TEXT
    )


def steers(request: Request, row: Row) -> bool:
    incoming = row.incoming
    return (
        bool(request.view.tools)
        and not request.waiting
        # After a crash its rows are read by id, and the first must be the one with its effects.
        and row.id > request.rows[-1].id
        and not (
            request.settled or incoming.attachment or incoming.more or incoming.quote or row.turn
        )
        and _plain(incoming)
        and incoming.verbatim
        and incoming.sender.id == request.sender.id
    )


async def handle(request: Request) -> None:
    outage = request.assistant.outage
    outage.tell_again(request.chat.address)
    try:
        await _handle(request)
    except DatabaseDamaged as error:  # Its rows stay open, for a start that follows the repair.
        log.error("%s", error)
        await outage.report(error, [request.chat.address])


async def _handle(request: Request) -> None:
    try:
        await request.chat.prepare()
        if request.role is not Role.STRANGER:  # Access can be withdrawn while a message waits.
            await _attempts(request)
        if not request.settled:
            await request.settle()
    except DatabaseDamaged:
        raise
    except Exception as error:
        if isinstance(error, SkillwingError):
            log.warning(
                "Chat %d: request %d: %s", request.chat.id, request.id, type(error).__name__
            )
        else:
            log.exception("Chat %d: request %d failed", request.chat.id, request.id)
        await outcomes.failed(request, error)


async def _attempts(request: Request) -> None:
    """What changed nothing is tried again by itself. What did is left to its sender."""
    attempts, assistant = request.rows[0].attempts, request.assistant
    handler = handler_for(assistant.features, request.incoming)
    request.to_model = not handler
    while not request.effects:
        if attempts >= MAX_ATTEMPTS:
            raise SetAside
        async with request.alone:
            if attempts >= 2:
                await request.alone.enter_async_context(assistant.suspects)
            attempts += 1
            await assistant.commit(_begin, request, attempts)
            try:
                return await _attempt(request, handler)
            except (HarnessDied, ConversationError) as error:
                log.warning("Chat %d: %s", request.chat.id, error)
                await request.conversation.lost(error)
            except Stalled, EmptyAnswer:
                # A long skill can silence the model. It gets one more try, with the skill in hand.
                if not request.skill or request.effects or attempts > 1:
                    raise
    raise Interrupted


async def _attempt(request: Request, handler: Handler | None) -> None:
    if handler:
        request.require(handler.role)
        await handler.handle(request)
        return
    await attachments.transcribe(request)
    request.to_model = False
    for claim in request.assistant.features.claim:
        if await claim(request):
            return
    request.to_model = True
    await turn.answer(request)


def _begin(session: Session, request: Request, attempts: int) -> None:
    inbox.change(session, request.rows, turn=request.id, attempts=attempts)
    if request.to_model:
        request.conversation.check_out(session)


def _plain(incoming: Incoming) -> bool:
    voice = incoming.attachment and incoming.attachment.voice
    special = incoming.action or incoming.command or incoming.edited or incoming.automatic
    return not (special or voice)
