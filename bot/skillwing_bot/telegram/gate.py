"""The one way in. Access is checked here, ahead of any download, handler or model call."""

import logging
from collections.abc import Sequence
from typing import Any

from telegram import CallbackQuery, ChatMember, ChatMemberUpdated, Message, Update
from telegram.error import TelegramError

from skillwing_bot.chat import intake
from skillwing_bot.messages import Address, Arrival, Button, Incoming, Outgoing, Person, Role
from skillwing_bot.store import StoreError
from skillwing_bot.telegram import client, updates
from skillwing_bot.telegram.mentions import Mentions
from skillwing_bot.telegram.outbox import Outbox

log = logging.getLogger(__name__)
STOPPED = "stopped_message_generation"
WANTED = ["message", "edited_message", "callback_query", "my_chat_member", STOPPED]
PRIVACY_MODE = (
    "Privacy mode is on, so in that group I see only commands and replies to me, not mentions. "
    "Make me an admin there, or turn it off with /setprivacy in @BotFather and add me again."
)


class Gate:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox, self._bot = outbox, outbox.bot
        self._assistant, self._access = outbox.assistant, outbox.assistant.access
        self._mentions = Mentions()

    async def take(self, batch: Sequence[dict[str, Any]]) -> None:
        """When this returns, the updates are on disk and may be confirmed."""
        before = self._mentions.copy()
        try:
            await self._take(batch)
        except StoreError:
            self._mentions = before  # The batch comes again, and must be read in the same way.
            raise

    async def _take(self, batch: Sequence[dict[str, Any]]) -> None:
        arrivals: list[Arrival] = []
        for raw in batch:
            if arrivals and _acts_at_once(raw):
                await intake.accept(self._assistant, arrivals)
                arrivals = []
            try:
                arrivals += await self._update(updates.parse(raw, self._bot))
            except StoreError:
                raise
            except Exception:  # Left unconfirmed, it would stop the bot again at every start.
                log.exception("Update %s cannot be read, and is set aside", raw.get("update_id"))
                await self._set_aside(raw)
        if arrivals:
            await intake.accept(self._assistant, arrivals)

    async def _set_aside(self, raw: dict[str, Any]) -> None:
        """Tell the sender, if enough can be read to know that they wrote to the bot."""
        match raw:
            case {"message": {"chat": {"id": int(peer)}, "message_id": int(id), **rest}}:
                mentioned = f"@{self._bot.username}".lower() in str(rest).lower()
                if self._access.allows(peer) and (peer > 0 or mentioned):
                    topic = rest.get("message_thread_id") if rest.get("is_topic_message") else 0
                    key = f"{self._bot.id}:{raw.get('update_id')}"
                    incoming = Incoming(sender=Person(id=peer), message_id=id)
                    arrival = Arrival(
                        key, Address(peer, topic if isinstance(topic, int) else 0), incoming
                    )
                    await intake.set_aside(self._assistant, arrival)

    async def _update(self, update: Update) -> list[Arrival]:
        # With the bot's id, because another bot's updates can have the same numbers.
        key = f"{self._bot.id}:{update.update_id}"
        if message := update.message or update.edited_message:
            return await self._message(key, message, bool(update.edited_message))
        if stop := update.api_kwargs.get(STOPPED):
            address = Address(stop["chat"]["id"], stop.get("message_thread_id") or 0)
            if self._access.allows(address.peer):  # Drafts exist only in private chats.
                command = Incoming(sender=Person(id=address.peer), text="/stop")
                return [Arrival(key, address, command)]
        elif query := update.callback_query:
            await self._press(key, query)
        elif change := update.my_chat_member:
            await self._outbox.set_blocked(change.chat.id, not _is_in(change.new_chat_member))
            await self._joined(change)
        return []

    async def _message(self, key: str, message: Message, edited: bool) -> list[Arrival]:
        if message.migrate_to_chat_id:
            await self._outbox.move(message.chat.id, message.migrate_to_chat_id)
        elif message.migrate_from_chat_id:
            await self._outbox.move(message.migrate_from_chat_id, message.chat.id)
        address, me = updates.address(message), self._bot.bot
        incoming = updates.incoming(message, me, edited=edited)
        # A live location is edited every few seconds, and a voice note's words cannot change.
        if not incoming or (edited and (message.voice or not incoming.text)):
            return []
        sender = incoming.sender
        if incoming.command == "start" and incoming.arguments and address.private:
            await self._access.pair(incoming.arguments, sender)
            incoming = incoming.model_copy(update={"text": "/start"})
        lets_in = incoming.command == "allow" and not (edited or incoming.arguments)
        if lets_in and sender.id == self._access.owner and not self._access.allows(address.peer):
            await self._access.admit(address.peer, message.chat.effective_name or "")
        if self._access.role(sender, address) is Role.STRANGER:
            log.info("Ignored user %d in chat %d, who is not allowed", sender.id, address.peer)
            return []
        if not edited:  # A reaction can arrive as an edit, and says nothing about a block.
            await self._outbox.set_blocked(address.peer, False)
        return self._mentions.pick(message, Arrival(key, address, incoming), me)

    async def _press(self, key: str, query: CallbackQuery) -> None:
        if not (message := query.message):
            return
        address = (
            updates.address(message) if isinstance(message, Message) else Address(message.chat.id)
        )
        person = updates.person(query.from_user)
        if self._access.role(person, address) is not Role.STRANGER:
            shown = getattr(message, "text", None) or ""
            notice = await intake.press(
                self._assistant, key, address, person, query.data or "", message.message_id, shown
            )
            self._assistant.spawn(self._acknowledge(query, notice))

    async def _acknowledge(self, query: CallbackQuery, notice: str) -> None:
        try:
            await self._bot.answer_callback_query(query.id, notice[:190] or None)
        except TelegramError as error:  # It only stops a spinner; the press itself is stored.
            log.info("A button press was not acknowledged: %s", client.cause(self._bot, error))

    async def _joined(self, change: ChatMemberUpdated) -> None:
        """Tell the owner of a group that someone they trust has added the bot to."""
        group, owner, status = change.chat, self._access.owner, change.new_chat_member.status
        added = _is_in(change.new_chat_member) and not _is_in(change.old_chat_member)
        trusted = self._access.allows(change.from_user.id) or self._access.allows(group.id)
        if not (owner and added and trusted and group.type in ("group", "supergroup")):
            return
        name = group.effective_name or ""
        lines = [f"I was added to the group “{name}” ({group.id})."]
        if status != "administrator" and not self._bot.bot.can_read_all_group_messages:
            lines.append(PRIVACY_MODE)
        allow = Button(label="Allow this group", action="admit", argument=f"{group.id} {name}")
        buttons = [] if self._access.allows(group.id) else [[allow]]
        chat = await self._assistant.chat(Address(owner))
        await chat.post(Outgoing(text="\n\n".join(lines), buttons=buttons))


def _acts_at_once(raw: dict[str, Any]) -> bool:
    """So the messages before it must be stored first."""
    moves = {"migrate_to_chat_id", "migrate_from_chat_id"}
    return "callback_query" in raw or not moves.isdisjoint(raw.get("message") or ())


def _is_in(member: ChatMember) -> bool:
    # Restrictions outlast a membership.
    return member.status not in ("left", "kicked") and getattr(member, "is_member", True)
