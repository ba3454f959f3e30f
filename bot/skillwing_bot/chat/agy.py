"""The owner's private chat on the agy CLI. No other gets it: agy runs outside our sandbox."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from skillwing import (
    Agent,
    Agy,
    Limits,
    Media,
    ModelCalled,
    Reply,
    SkillwingError,
    ToolEnded,
    ToolStarted,
    Usage,
)
from skillwing_bot.chat.conversation import INSTRUCTIONS, Conversation
from skillwing_bot.chat.request import Request
from skillwing_bot.store import Session, chats, transcript

if TYPE_CHECKING:
    from skillwing_bot.chat.session import ChatSession

KEPT = "agy.conversation"
"""The preference with the conversation's id and the last entry that it knows."""


def _runtime(chat: ChatSession) -> Agy:
    settings = chat.assistant.settings
    return Agy(
        chat.folder / "agy",
        path=settings.agy_path,
        model=settings.agy_model,
        mode=settings.agy_mode,
        project=settings.agy_project,
        folders=settings.agy_folders,
        log_file=settings.agy_log_file,
        skip_permissions=settings.agy_skip_permissions,
    )


class AgyConversation(Conversation):
    """Not a cache: it lasts until /reset, and one that cannot be resumed is an error."""

    def __init__(self, chat: ChatSession) -> None:
        super().__init__(chat)
        self._denied: list[str] = []

    def describe(self) -> list[str]:
        chat, settings = self._chat, self._assistant.settings
        model = _runtime(chat).chosen(settings.model(chat.record.model)) or "its default model"
        tools = ", ".join(tool.name for tool in self._assistant.tools)
        return [
            f"Runtime: agy, with {model} and its own tools",
            f"Off on agy: our sandbox, approvals, steering, MCP servers, bundled skills, {tools}",
            "agy runs every tool without asking." * settings.agy_skip_permissions,
        ]

    async def begin(self, request: Request, media: Sequence[Media]) -> tuple[Agent, str]:
        chat, record = self._chat, self._chat.record
        await self._assistant.skill_store.reload()
        agent = self._agent = self._agent or self._new_agent()
        # A first turn that failed, or a spell on the harness, leaves nothing to go on with.
        fresh = not record.summarised < self._kept()[1] == record.seen
        if fresh:
            await self.discard()
        self._denied.clear()
        chat.skills.loaded = {id: s for id in chat.skills.loaded if (s := chat.skills.get(id))}
        agent.state, agent.model = request, self._assistant.settings.model(record.model)
        return agent, await self._context(request, fresh)

    def check_in(self, session: Session, last: int, calls: Sequence[Usage], may_end: bool) -> None:
        assert self._agent is not None
        chat = self._chat
        transcript.move_notes(session, chat.id, self._told, last)
        chat.change(session, seen=last, skills=list(chat.skills.loaded))
        chat.preferences[KEPT] = f"{self._agent.conversation} {last}"
        chats.prefer(session, chat.id, KEPT, chat.preferences[KEPT])

    async def lost(self, error: SkillwingError) -> None:
        raise SkillwingError(f"{error} Send /reset to do that.") from error

    async def tidy(self) -> None:
        """agy keeps its own context in bounds."""

    async def discard(self) -> None:
        await super().discard()
        if KEPT in self._chat.preferences:
            await self._chat.prefer(KEPT, None)

    async def close(self) -> None:
        self._clean = self._kept()[0]
        await super().close()

    def _kept(self) -> tuple[str | None, int]:
        id, _, seen = self._chat.preferences.get(KEPT, " 0").partition(" ")
        return id or None, int(seen)

    def _new_agent(self) -> Agent:
        chat, settings = self._chat, self._assistant.settings
        agent = Agent(
            instructions="\n".join(filter(None, [INSTRUCTIONS, settings.persona])),
            skills=chat.skills,
            workspace=chat.sandbox(),
            limits=Limits(settings.stall_seconds, settings.turn_seconds, settings.model_calls),
            conversation=self._kept()[0],
            runtime=_runtime(chat),
        )
        # Hooks, because they see a tool at once, and even if the turn is about to fail.
        agent.on(ToolStarted, self._note_effect)
        agent.on(ToolStarted, self._pay_or_stop)  # agy does not ask first.
        agent.on(ModelCalled, self._count)
        agent.on(ToolEnded, self._note_denial)
        agent.after_prompt(self._with_denials)
        return agent

    async def _note_effect(self, event: ToolStarted) -> None:
        if request := self._chat.worker.request:
            await request.will(
                " ".join([event.call.name, *map(str, event.call.arguments.values())])
            )

    def _note_denial(self, event: ToolEnded) -> None:
        if event.outcome == "refused":
            self._denied.append(event.call.name)

    def _with_denials(self, reply: Reply[Any]) -> Reply[Any]:
        if not self._denied:
            return reply
        notice = (
            f"🚫 agy denied {', '.join(dict.fromkeys(self._denied))}, because it cannot ask you. "
            "`SKILLWING_AGY_MODE=accept-edits` allows edits, and "
            "`SKILLWING_AGY_SKIP_PERMISSIONS=true` everything."
        )
        return replace(reply, text=f"{reply.text.rstrip()}\n\n{notice}".lstrip())
