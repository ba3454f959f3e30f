"""The buttons that decline or remove one."""

from skillwing_bot.chat import intake, questions
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import Request
from skillwing_bot.store import secrets

feature = Feature()


@feature.action(questions.CANCEL_SECRET)
async def cancel_secret(request: Request) -> None:
    if not await request.assistant.commit(secrets.is_awaited, request.chat.id):
        await request.say("I am no longer waiting for that.")
        return
    await request.assistant.commit(secrets.stop_expecting, request.chat.id)
    request.assistant.questions.decline_secret(request.chat.id)
    await request.say("Cancelled. Your next message is an ordinary one.")


@feature.action(intake.REMOVE_SECRET)
async def remove_secret(request: Request) -> None:
    name, _, skill = request.text.partition(" ")
    await request.assistant.commit(secrets.remove, request.chat.id, skill, name)
    await request.show(f"{name} is removed. I will ask again when it is needed.")
