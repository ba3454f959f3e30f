"""Doing a turn again: after an edit, a misheard word, a failure or /retry."""

from collections.abc import Sequence
from dataclasses import replace

from skillwing import SkillwingError
from skillwing_bot.chat import outcomes
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Button, Incoming, Outgoing, Role
from skillwing_bot.store import Session, inbox, transcript
from skillwing_bot.store.inbox import Row

feature = Feature()
GONE = "There is no such message to answer again. Send it once more."


@feature.command("retry", "Answer again", role=Role.MEMBER, queued=True)
async def retry(request: Request) -> None:
    rows = await _turn(request)
    await _redo(request, rows, [row.incoming for row in rows])


@feature.action(outcomes.REDO, role=Role.MEMBER, queued=True)
async def resume(request: Request) -> None:
    """The message that had this button named what ran, so the press is the consent."""
    rows = await _turn(request, int(request.text))
    await _redo(request, rows, [row.incoming for row in rows], consented=True)


@feature.action(outcomes.DISCARD, role=Role.MEMBER, queued=True)
async def discard(request: Request) -> None:
    if await _is_theirs(request, await _turn(request, int(request.text)), pressed=True):
        await request.assistant.commit(_drop, request, int(request.text))
        await request.say("Discarded.")


@feature.action(outcomes.CONTINUE, role=Role.MEMBER)
async def go_on(request: Request) -> None:
    message = Incoming(sender=request.sender, text="Continue.", verbatim=False)
    await _queue(request, [message])


@feature.command("correct", "Fix a misheard voice note", role=Role.MEMBER, queued=True)
async def correct(request: Request) -> None:
    """`/correct the right words` puts those in place of the last voice note's transcript."""
    rows = await _turn(request)
    heard = next((row for row in rows if row.incoming.spoken), None)
    if not (heard and request.text):
        raise SkillwingError(
            "/correct works only while a voice note is the last message that I answered, and takes "
            "the whole of what you said. Otherwise just tell me what to change."
        )
    await _redo(request, rows, _reworded(rows, heard, request.text))


@feature.claim
async def edit(request: Request) -> bool:
    """An edit of the last message has it answered again. An edited command never runs."""
    new = request.incoming
    if not new.edited or new.command:
        return new.edited
    rows = await _turn(request)
    old = next((row for row in rows if row.incoming.message_id == new.message_id), None)
    if not old or old.incoming.sender.id != new.sender.id:
        await request.say("Only an edit of the last message is answered again. Send it anew.")
    elif old.incoming.text != new.text:
        await _redo(request, rows, _reworded(rows, old, new.text))
    return True


def _reworded(rows: list[Row], changed: Row, text: str) -> list[Incoming]:
    return [
        row.incoming.model_copy(update={"text": text}) if row is changed else row.incoming
        for row in rows
    ]


async def _turn(request: Request, turn: int | None = None) -> list[Row]:
    return await request.assistant.commit(inbox.of_turn, request.chat.id, turn)


async def _is_theirs(request: Request, rows: list[Row], *, pressed: bool) -> bool:
    """Whether a turn is the sender's to redo or discard. If not, they are told."""
    if not rows:
        await request.say(GONE)
        return False
    sender = rows[0].incoming.sender.id
    # An anonymous admin writes as the group, but presses as a person.
    if sender == request.sender.id or (pressed and sender < 0 and request.role >= Role.USER):
        return True
    await request.say("That was someone else's message, so only they can redo or discard it.")
    return False


async def _redo(
    request: Request, rows: list[Row], messages: list[Incoming], *, consented: bool = False
) -> None:
    if not await _is_theirs(request, rows, pressed=consented):
        return
    ran = (*rows[0].incoming.ran, *rows[0].effects)
    if ran and not consented:
        await _offer(request, rows, messages, ran)
        return
    again = [message.model_copy(update={"ran": ran, "more": False}) for message in messages]
    await _queue(request, again, replacing=rows[0].place)


async def _offer(
    request: Request, rows: list[Row], messages: list[Incoming], ran: Sequence[str]
) -> None:
    """With buttons that can wait, so that the chat goes on if they are ignored."""

    def keep_the_correction(session: Session) -> None:
        for row, message in zip(rows, messages, strict=True):
            inbox.rewrite(session, replace(row, incoming=message))

    redo = Button(label="Redo", action=outcomes.REDO, argument=str(rows[0].place))
    leave = Button(label="Leave it", action="dismiss", argument="I left it as it was.")
    text = f"Last time, this had already run:\n{outcomes.listed(ran)}\n\nAnswer it again?"
    question = Outgoing(text=text, buttons=[[redo, leave]], only=request.sender.id)
    await request.settle(question, also=keep_the_correction)


async def _queue(request: Request, messages: list[Incoming], replacing: int | None = None) -> None:
    def settle(session: Session) -> None:
        inbox.change(session, request.rows, done=True, turn=None)
        if replacing:
            _drop(session, request, replacing)

    request.settled = True
    await request.chat.enqueue(*messages, place=request.id, also=settle)


def _drop(session: Session, request: Request, turn: int) -> None:
    chat = request.chat
    transcript.drop_turn(session, chat.id, turn)
    inbox.forget_turns(session, chat.id, turn)
    chat.conversation.renew(session)
