"""The buttons under a prompt for a secret, a held message and a saved one."""

from collections.abc import Callable, Sequence

from skillwing import SkillwingError
from skillwing.skills import looks_like_a_secret
from skillwing_bot.chat import grants, holding, keys, questions
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.holding import Answer, Need
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Incoming, Outgoing, Role
from skillwing_bot.store import Session, held, inbox, outbox, secrets
from skillwing_bot.store.inbox import Row

feature = Feature()
feature.startup(grants.note_scripts_of_holders)
MAX_FILE_BYTES = 64_000
NOT_HELD = "That message was edited, or is no longer held. Send it again if you still need it."


@feature.action(questions.CANCEL_SECRET)
async def cancel(request: Request) -> None:
    need, person = Need.model_validate_json(request.text), request.sender.id
    closed = await request.assistant.commit(
        secrets.close_prompts, need.chat_id, person, skill=need.skill, name=need.name
    )
    request.assistant.questions.prompts_changed()
    await request.say("Cancelled." if closed else "I am no longer waiting for that.")


@feature.action(holding.REMOVE_SECRET)
async def remove(request: Request) -> None:
    need = Need.model_validate_json(request.text)
    await request.assistant.commit(secrets.remove, need.chat_id, need.skill, need.name)
    await request.show(f"{need.name} is removed. I will ask again when it is needed.")


@feature.action(holding.SAVE)
@feature.action(holding.REPLACE)
async def save(request: Request) -> None:
    record, need = request.chat.record, Need.model_validate_json(request.text.partition(" ")[2])
    messages = await request.assistant.commit(held.get, record.id, _held_id(request))
    value, problem = "", ""
    try:
        value = await _value(request, need, messages) if messages else ""
    except SkillwingError as error:
        problem = str(error)

    def ask_again(session: Session, taken: Sequence[Incoming], why: str, needs: list[Need]) -> None:
        """The buttons are used up, and the message must not be left with no way out."""
        outbox.add(session, record, Outgoing(text=f"⚠️ {why}"))
        holding.hold(session, record, taken, holding.Doubt(needs, at_prompt=False))

    def store(session: Session, taken: Sequence[Incoming]) -> None:
        if problem:
            ask_again(session, taken, problem, [])
        elif request.incoming.action == holding.SAVE and holding.is_given(session, need):
            ask_again(session, taken, f"You have given {need.name} since I asked.", [need])
        else:
            holding.save(session, record, Answer(need, value), taken)

    await _decide(request, store)
    await grants.note_scripts_of_holders(request.assistant)


@feature.action(holding.DELETE, role=Role.MEMBER)
async def delete(request: Request) -> None:
    record = request.chat.record
    if record.address.private:
        text = "I have not kept it. What you saved before stays, and NAME=value changes it."
    else:
        text = "I have not kept it. Others here may have seen it, so replace it where it was made."

    def drop(session: Session, taken: Sequence[Incoming]) -> None:
        holding.delete(session, record, taken)
        outbox.add(session, record, Outgoing(text=text))

    await _decide(request, drop)


@feature.action(holding.RELEASE, role=Role.MEMBER)
@feature.action(holding.SKIP, role=Role.MEMBER)
async def release(request: Request) -> None:
    """The message is an ordinary one. A prompt that nobody waits on any more ends with it."""
    chat = request.chat
    only = {} if request.incoming.action == holding.SKIP else {"abandoned": True}

    def queue(session: Session, taken: Sequence[Incoming]) -> list[Row]:
        secrets.close_prompts(session, chat.id, request.sender.id, **only)
        return [inbox.add(session, chat.id, None, message) for message in taken]

    for row in await _decide(request, queue) or ():
        chat.worker.receive(row)


async def _decide[T](
    request: Request, outcome: Callable[[Session, Sequence[Incoming]], T]
) -> T | None:
    """End the hold, act on the messages and settle the press, all or nothing."""

    def decide(session: Session) -> T | None:
        inbox.change(session, request.rows, done=True, turn=None)
        if taken := held.take(session, request.chat.id, _held_id(request)):
            return outcome(session, taken)
        outbox.add(session, request.chat.record, Outgoing(text=NOT_HELD))
        return None

    result = await request.assistant.commit(decide)
    request.settled = True
    request.assistant.questions.prompts_changed()
    return result


def _held_id(request: Request) -> int:
    return int(request.text.partition(" ")[0])


async def _value(request: Request, need: Need, messages: Sequence[Incoming]) -> str:
    """The text of the messages, or of the file that was sent."""
    text = keys.joined([message.text for message in messages])
    file = messages[0].attachment
    if file and not file.quoted:
        problem = SkillwingError(
            f"I take {need.name} only as text, or as one text file of up to "
            f"{MAX_FILE_BYTES // 1000} kB. Paste it as a message."
        )
        if len(messages) > 1 or file.size > MAX_FILE_BYTES:
            raise problem
        try:
            text = (await request.assistant.channel.download(file)).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise problem from None
    value = keys.bare(text)
    named = keys.named_lines(text)
    for each in named:
        if each.name == need.name or (len(named) == 1 and looks_like_a_secret(each.name.upper())):
            value = each.value
    if not value or "\0" in value:
        raise SkillwingError(f"That holds no text to save as {need.name}. Paste it as a message.")
    return value
