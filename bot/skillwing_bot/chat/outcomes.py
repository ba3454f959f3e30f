"""The three ways in which a request ends, each as one transaction: answered, stopped or failed."""

from collections.abc import Sequence

from skillwing import Reply, SkillwingError, Usage, errors
from skillwing_bot.chat import history
from skillwing_bot.chat.budget import OverBudget
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Button, Incoming, Outgoing
from skillwing_bot.store import Session, transcript

REDO, DISCARD, CONTINUE = "redo", "discard", "continue"
# After these, the message itself is not to blame, so it stays in the history.
_NOT_ITS_FAULT = (
    errors.Stalled,
    errors.DeadlineExceeded,
    errors.Overloaded,
    errors.QuotaExceeded,
    errors.Unreachable,
    errors.StreamCut,
    errors.KeyRejected,
    errors.ModelNotFound,
)


def words(request: Request) -> str:
    """The request's messages as the model reads them and the transcript keeps them."""
    return "\n".join(
        spelled(request, row.incoming, request.files.get(row.id, "")) for row in request.rows
    )


def spelled(request: Request, incoming: Incoming, file: str = "") -> str:
    address = request.chat.address
    quote = incoming.quote and f"[In reply to: {incoming.quote}]"
    text = "\n".join(filter(None, (incoming.context, quote, file, incoming.text)))
    if address.private:
        return text
    # The role comes first, where nothing that a person chooses can stand.
    speaker = f"({request.role.name.lower()}) [{incoming.sender.name}]"
    return history.fenced(f"{speaker} {text}", address)


async def answered(request: Request, reply: Reply[None], calls: Sequence[Usage]) -> None:
    chat, text = request.chat, reply.text.strip()
    messages = [_answer(request, reply.text)] if text else []
    if reply.reason == "limit":
        notice = f"I paused at the limit of {request.assistant.settings.model_calls} model calls."
        go_on = Button(label="Continue", action=CONTINUE)
        messages.append(Outgoing(text=notice, buttons=[[go_on]], only=request.sender.id))
    elif not text:
        messages.append(Outgoing(text="The model finished without saying anything. Try /retry."))

    def record(session: Session) -> None:
        transcript.add(session, chat.id, "user", words(request), request.id)
        last = transcript.add(
            session, chat.id, "assistant", _with_effects(request, text), request.id
        )
        request.conversation.check_in(session, last, calls, may_end=reply.reason == "done")
        request.bill(session)

    await request.settle(*messages, also=record)


async def stopped(request: Request) -> None:
    """Keep what was said so far, in the chat and in its history."""
    chat, partial = request.chat, request.view.answer.strip()

    def record(session: Session) -> None:
        if request.to_model and (said := words(request)):
            told = _with_effects(request, f"{partial}\n[The user stopped this answer.]".strip())
            transcript.add(session, chat.id, "unanswered", said, request.id)
            transcript.add(session, chat.id, "assistant", told, request.id)
        request.bill(session)

    messages = [_answer(request, partial)] if partial else []
    await request.settle(*messages, also=record)


async def failed(request: Request, error: Exception) -> None:
    """Say what went wrong and what had run, and offer to go on."""
    chat = request.chat
    if isinstance(error, SkillwingError):
        text = f"⚠️ {error}"
        offers = request.assistant.features.remedies
        remedies = [button for offer in offers for button in await offer(request, error)]
    else:
        text = f"⚠️ That failed inside the bot ({type(error).__name__}). Its log has the details."
        remedies = []
    if request.settled:  # The answer is out, and what failed came after it.
        await request.say(text)
        return
    buttons = [[button] for button in remedies]
    again = str(request.id)
    if request.effects:
        text += f"\n\nThis had already started:\n{listed(request.effects)}"
        discard = Button(label="Discard", action=DISCARD, argument=again)
        buttons.append([Button(label="Resume", action=REDO, argument=again), discard])
    elif request.to_model:
        buttons.append([Button(label="Retry", action=REDO, argument=again)])
    request.to_model = bool(buttons)  # Which keeps its rows for the buttons to find.

    def record(session: Session) -> None:
        if isinstance(error, errors.RequestRejected | errors.SafetyBlock):
            transcript.drop_unanswered(session, chat.id, chat.record.summarised)
        elif isinstance(error, (*_NOT_ITS_FAULT, OverBudget)) and (said := words(request)):
            transcript.add(session, chat.id, "unanswered", said, request.id)
        if request.effects:
            note = f"A turn was cut short after it had started:\n{listed(request.effects)}"
            transcript.add(session, chat.id, "note", note)
        request.bill(session)

    explanation = Outgoing(
        text=text,
        buttons=buttons,
        only=request.sender.id,
        reply_to=request.incoming.message_id or None,
    )
    await request.settle(explanation, also=record)


def listed(effects: Sequence[str]) -> str:
    return "\n".join(f"• {effect}" for effect in effects)


def _answer(request: Request, text: str) -> Outgoing:
    return Outgoing(text=text, markdown=True, asker=request.sender.id)


def _with_effects(request: Request, text: str) -> str:
    """A later conversation sees no tool calls, but must know what has been done."""
    return f"[Done: {'; '.join(request.effects)}]\n{text}" if request.effects else text
