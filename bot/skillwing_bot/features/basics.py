"""The commands that every chat has, and the buttons of questions."""

import asyncio
import os
import shutil
from pathlib import Path

from skillwing_bot.chat import budget, intake, questions
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Button, Role
from skillwing_bot.store import Session, chats, inbox, secrets, transcript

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
    doing = "Idle"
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
    stopped, dropped = await request.chat.worker.stop(request, everyones=request.role >= Role.USER)
    await request.assistant.commit(secrets.stop_expecting, request.chat.id)
    lines = ["Stopped."] if stopped else []
    lines += filter(None, [await end(request) for end in request.assistant.features.on_stop])
    if dropped:
        lines.append(f"I dropped {len(dropped)} waiting message{'s' * (len(dropped) > 1)}:")
        lines += [f"• {_glimpse(row)}" for row in dropped[:10]]
    await request.say("\n".join(lines) or "Nothing is running.")


@feature.command("reset", "Start a new conversation", queued=True)
async def reset(request: Request) -> None:
    chat = request.chat
    chat.skills.loaded.clear()

    def start_over(session: Session) -> None:
        chat.change(session, summary="", summarised=transcript.last_id(session, chat.id))
        chat.conversation.renew(session)
        inbox.forget_turns(session, chat.id)
        secrets.stop_expecting(session, chat.id)

    await request.assistant.commit(start_over)
    await chat.conversation.discard()
    await request.say("New conversation. No skill is loaded; your files and /memory are kept.")


@feature.command("forget", "Erase this chat's data")
async def forget(request: Request) -> None:
    erase = Button(label="Erase everything", action="forget")
    keep = Button(label="Cancel", action="dismiss", argument="Nothing was erased.")
    await request.say(
        "This erases this chat's history, memory, reminders, secrets, settings, own skills and "
        "files, for good. Backups and Telegram's own copy of the chat stay.",
        [[erase, keep]],
        only=request.sender.id,
    )


@feature.action("forget", queued=True)
async def erase(request: Request) -> None:
    assistant, chat = request.assistant, request.chat
    for erase_part in assistant.features.on_forget:
        await erase_part(chat)
    chat.skills.loaded.clear()
    await chat.conversation.discard()
    await chat.conversation.close()
    await assistant.skill_store.forget(str(chat.id))
    await assistant.skills_changed()
    await asyncio.to_thread(_remove, chat.folder)

    def erase_rows(session: Session) -> None:
        chats.erase(session, chat.id, request.id, keep=budget.KEY)  # Which is the owner's to set.
        chat.change(session, summary="", summarised=0, seen=0, model=None)

    await assistant.commit(erase_rows)
    await assistant.db.scrub()
    await chat.prepare(again=True)
    await request.say("Erased. I know nothing of this chat any more.")


@feature.action("dismiss", role=Role.MEMBER)
async def dismiss(request: Request) -> None:
    await request.say(request.text)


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


def _remove(folder: Path) -> None:
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink():
                path.chmod(0o700)  # A command can leave a folder read-only.
    shutil.rmtree(folder)


def _glimpse(row: inbox.Row) -> str:
    incoming = row.incoming
    text = incoming.text or (incoming.attachment.name if incoming.attachment else incoming.context)
    return "a button press" if incoming.action else text if len(text) <= 60 else f"{text[:59]}…"
