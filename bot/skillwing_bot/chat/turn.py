"""A turn of the model's: from a request's messages to the agent, and its events to the chat."""

import logging
import time
from contextlib import aclosing

from skillwing import ModelCalled, Reply, ToolStarted, TurnEnded, Usage
from skillwing_bot.chat import attachments, outcomes
from skillwing_bot.chat.request import Request
from skillwing_bot.chat.view import View, advance

log = logging.getLogger(__name__)


async def answer(request: Request) -> None:
    assistant, chat = request.assistant, request.chat
    assistant.budget.check(chat)
    request.over_budget = None
    request.display(View(request.view.started))
    media = await attachments.fetch(request)
    agent, context = await request.conversation.begin(request, media)
    prompt = outcomes.words(request)
    calls: list[Usage] = []
    async with aclosing(agent.stream(prompt, *media, context=context)) as events:
        async for event in events:
            request.display(advance(request.view, event))
            match event:
                case ModelCalled(usage):
                    calls.append(usage)
                case ToolStarted(call):
                    log.info("Chat %d: running %s", chat.id, call.name)
                case TurnEnded():
                    reply: Reply[None] = event.reply
            for observer in assistant.features.on_event:
                await observer(request, event)
    if request.over_budget:
        raise request.over_budget
    await outcomes.answered(request, reply, calls)
    seconds = time.monotonic() - request.view.started
    log.info("Chat %d: answered in %.2f s, %d tokens", chat.id, seconds, reply.usage.total)
    for follow_up in assistant.features.on_answer:
        await follow_up(request, reply.text)
    await request.conversation.tidy()
