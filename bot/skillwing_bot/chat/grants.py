"""What one skill has been given in one chat: secrets, settings and leave to use the network."""

import asyncio
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from skillwing import Refused, Skill
from skillwing.skills import is_plain_setting
from skillwing.skills.install import Record, SkillStore
from skillwing.text import some
from skillwing_bot.chat.holding import Need
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Role
from skillwing_bot.store import Session, chats, secrets
from skillwing_bot.store.tables import Chat

if TYPE_CHECKING:
    from skillwing_bot.chat.assistant import Assistant
    from skillwing_bot.chat.session import ChatSession

INSTALLED = "installed/"


def key_of(store: SkillStore, skill: Skill) -> str:
    # A slot is never used again, so a later skill of the same name inherits nothing.
    record = store.record(skill)
    return INSTALLED + record.slot if record else f"{skill.source} {skill.name}"


class Variables(dict[str, str]):
    """The values that a skill has been given, by name."""

    @property
    def secrets(self) -> dict[str, str]:
        return {name: value for name, value in self.items() if not is_plain_setting(name)}

    @property
    def settings(self) -> dict[str, str]:
        return {name: value for name, value in self.items() if is_plain_setting(name)}


class Scripts(BaseModel):
    """An installed skill's scripts, and the files that they may load, as a holder knows them."""

    version: str
    digests: dict[str, str]

    @classmethod
    async def of(cls, store: SkillStore, record: Record) -> Scripts:
        digests = await asyncio.to_thread(_digests, store.folder / record.slot)
        return cls(version=record.content_hash, digests=digests)

    def changed_since(self, old: Scripts) -> list[str]:
        return sorted({name for name, _ in self.digests.items() ^ old.digests.items()})


async def note_scripts_of_holders(assistant: Assistant) -> None:
    """Record which scripts a key or a grant was given to, wherever that is not known yet."""
    store = assistant.skill_store
    for chat, key in await assistant.commit(_holders_with_no_note):
        for record in store.records():
            if key == INSTALLED + record.slot:
                await _write_note(assistant.session_of(chat), key, await Scripts.of(store, record))


class Grants:
    def __init__(self, request: Request, skill: Skill) -> None:
        self._request, self._chat, self._skill = request, request.chat, skill
        self._store = request.assistant.skill_store
        record = self._store.record(skill)
        self._source = record.source if record else skill.source
        self.key = key_of(self._store, skill)

    @property
    def network(self) -> bool:
        return self._request.role >= Role.USER and f"network {self.key}" in self._chat.preferences

    async def allow_network(self) -> None:
        await self._chat.prefer(f"network {self.key}", "always")

    @property
    def packages(self) -> list[str]:
        """Python packages that the user has approved for scripts that do not declare them."""
        return self._chat.preferences.get(f"packages {self.key}", "").split()

    async def add_packages(self, names: Iterable[str]) -> None:
        await self._chat.prefer(f"packages {self.key}", " ".join(sorted({*self.packages, *names})))

    async def stored(self) -> Variables:
        found = await self._request.assistant.commit(secrets.of_chat, self._chat.id)
        return Variables({each.name: each.value for each in found if each.skill == self.key})

    async def variables(self, needed: Iterable[str], optional: Iterable[str] = ()) -> Variables:
        """Ask for those that are missing, but not again for an optional one that was declined."""
        request, chat, needed = self._request, self._chat, list(needed)
        if needed:
            request.require(Role.USER)
        if request.role < Role.USER:
            return Variables()
        await self._confirm_scripts()
        if not chat.address.private:
            optional = filter(is_plain_setting, optional)
        stored, values = await self.stored(), Variables()
        for name in dict.fromkeys([*needed, *optional]):
            declined = f"declined {name} {self.key}"
            if name not in stored and name not in needed and declined in chat.preferences:
                continue
            if value := stored.get(name) or await self._ask(name):
                values[name] = value
            elif name in needed:
                raise Refused(f"{self._skill.name} needs {name}, and the user did not give it.")
            else:
                await chat.prefer(declined, "yes")
        await self._confirm_scripts()  # Again, since a prompt can stay open for long.
        return values

    async def version(self) -> str | None:
        """That of an installed skill, which the owner can update at any moment."""
        await self._store.reload()
        record = self._store.record(self._skill)
        return record.content_hash if record else None

    async def _confirm_scripts(self) -> None:
        """If an update has changed the scripts, ask before they get what the old ones had."""
        await self._store.reload()
        while record := self._store.record(self._skill):
            noted = self._chat.preferences.get(_note(self.key))
            old = Scripts.model_validate_json(noted) if noted else None
            if old and old.version == record.content_hash:
                return
            new = await Scripts.of(self._store, record)
            if old and (changed := new.changed_since(old)):
                await self._ask_about(changed, record)
            await _write_note(self._chat, self.key, new)

    async def accept_scripts(self) -> None:
        """For the chat in which an update was approved, whose card has shown what changed."""
        if record := self._store.record(self._skill):
            await _write_note(self._chat, self.key, await Scripts.of(self._store, record))

    async def revoke(self) -> None:
        await self._request.assistant.commit(secrets.remove, self._chat.id, self.key)
        for key in [key for key in self._chat.preferences if key.endswith(f" {self.key}")]:
            await self._chat.prefer(key, None)

    async def _ask_about(self, changed: list[str], record: Record) -> None:
        given = list((await self.stored()).secrets)
        if self.network:
            given.append("the network")
        question = (
            f"{self._skill.name} ({self._source}) was updated to {record.revision}, and its "
            f"scripts changed: {some(changed, 300)}.\n\nLet the new ones use {' and '.join(given)}?"
        )
        if given and await self._request.ask(question) != 0:
            raise Refused(
                f"The user has not let the changed scripts of {self._skill.name} use what the old "
                "ones had, so nothing ran. They can revoke that access in /skills."
            )

    async def _ask(self, name: str) -> str | None:
        if is_plain_setting(name):
            how = f"It is a plain setting and no secret. Reply with it, or send {name}=value."
        else:
            how = "Paste it here. I will delete your message, and the model never sees it."
        text = f"🔑 {self._skill.name} ({self._source}) needs {name}. {how}"
        need = Need(chat_id=self._chat.id, skill=self.key, name=name)
        return await self._request.assistant.questions.ask_secret(self._request, need, text)


def _note(key: str) -> str:
    """The preference that holds a skill's `Scripts`."""
    return f"{key} scripts"


async def _write_note(chat: ChatSession, key: str, scripts: Scripts) -> None:
    await chat.prefer(_note(key), scripts.model_dump_json())


def _holders_with_no_note(session: Session) -> list[tuple[Chat, str]]:
    return [
        (chat, key)
        for chat, key in secrets.holders(session)
        if key.startswith(INSTALLED) and _note(key) not in chats.preferences(session, chat.id)
    ]


def _digests(folder: Path) -> dict[str, str]:
    """Of every file but the instructions, which run nothing."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix.lower() != ".md")
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()[:32]
        for path in files
    }
