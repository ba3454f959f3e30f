"""The commands that every chat has."""

from skillwing.text import one_line
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Role
from skillwing_bot.store import Session, inbox, secrets, transcript

feature = Feature()
WELCOME = "Write, speak or send a file. I find the skill I need, or you can teach me one."
_FIRST = ("skills", "stop", "reset", "retry", "status")


@feature.command("start", role=Role.MEMBER)
async def start(request: Request) -> None:
    who = "You are paired as my owner." if request.role is Role.OWNER else "You are in."
    await request.say(f"👋 {who} {WELCOME} /help lists the commands.")


@feature.command("help", "What I can do", role=Role.MEMBER)
async def help_(request: Request) -> None:
    commands = request.assistant.features.commands
    names = [name for name in dict.fromkeys([*_FIRST, *commands]) if name in commands]
    shown = [c for name in names if (c := commands[name]).description and c.role <= request.role]
    lines = [
        f"/{command.name} {command.description}" for command in shown if command.name != "help"
    ]
    await request.say("\n".join([WELCOME, "", *lines]))


@feature.command("status", "What I am doing", role=Role.MEMBER)
async def status(request: Request) -> None:
    chat, running = request.chat, request.chat.worker.request
    doing = "Waiting for an answer" if chat.worker.jobs else "Idle"
    if running:
        doing = "Waiting for an answer" if running.waiting else running.view.status or "Answering"
    loaded = ", ".join(chat.skills.loaded) or "none"
    lines = [
        doing + (f", {len(chat.worker.queue)} waiting" if chat.worker.queue else ""),
        *chat.conversation.describe(),
        f"Skills: {len(chat.skills)} available; loaded: {loaded}",
        *[await line(chat) for line in request.assistant.features.status],
    ]
    await request.say("\n".join(filter(None, lines)))


@feature.command("stop", "Stop, and drop what waits", role=Role.MEMBER)
async def stop(request: Request) -> None:
    # First, because stopping a turn posts what it has said so far, and that is to be sent.
    asker = None if request.role >= Role.USER else request.sender.id
    cut_short = await request.assistant.channel.stop_answers(request.chat.address, asker)
    stopped, dropped = await request.chat.worker.stop(request, everyones=request.role >= Role.USER)
    # A secret stays awaited after its turn has ended, so this is due even if nothing runs.
    await request.assistant.commit(secrets.close_prompts, request.chat.id, request.sender.id)
    lines = ["Stopped."] if stopped or cut_short else []
    if cut_short:
        lines.append("I will not send the rest of the answer.")
    lines += filter(None, [await end(request) for end in request.assistant.features.on_stop])
    if dropped:
        lines.append(f"I dropped {len(dropped)} waiting message{'s' * (len(dropped) > 1)}:")
        lines += [f"• {_glimpse(row)}" for row in dropped[:10]]
    await request.say("\n".join(lines) or "Nothing is running.")


@feature.command("reset", "Start a new conversation", queued=True)
async def reset(request: Request) -> None:
    chat = request.chat
    if await chat.worker.stop_those_aside():
        await request.say("I stopped what was waiting for an answer here.")
    chat.skills.loaded.clear()

    def start_over(session: Session) -> None:
        chat.change(session, summary="", summarised=transcript.last_id(session, chat.id))
        chat.conversation.renew(session)
        inbox.forget_turns(session, chat.id)
        secrets.close_prompts(session, chat.id, request.sender.id)

    await request.assistant.commit(start_over)
    await chat.conversation.discard()
    await request.say("New conversation. No skill is loaded; your files and /memory are kept.")


@feature.action("dismiss", role=Role.MEMBER)
async def dismiss(request: Request) -> None:
    await request.say(request.text)


def _glimpse(row: inbox.Row) -> str:
    incoming = row.incoming
    text = incoming.text or (incoming.attachment.name if incoming.attachment else incoming.context)
    return "a button press" if incoming.action else one_line(text, 60)
