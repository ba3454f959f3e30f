"""What one skill has been given in one chat: secrets, and a standing leave to use the network."""

from collections.abc import Iterable

from skillwing import Refused, Skill
from skillwing_bot.chat.request import Request
from skillwing_bot.messages import Role
from skillwing_bot.store import secrets

INSTALLED = "installed/"


class Grants:
    def __init__(self, request: Request, skill: Skill) -> None:
        self._request, self._chat, self._skill = request, request.chat, skill
        record = request.assistant.skill_store.record(skill)
        self._source = record.source if record else skill.source
        # A slot is never used again, so a later skill of the same name inherits nothing.
        self.key = INSTALLED + record.slot if record else f"{skill.source} {skill.name}"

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

    async def stored(self) -> dict[str, str]:
        found = await self._request.assistant.commit(secrets.of_chat, self._chat.id)
        return {secret.name: secret.value or "" for secret in found if secret.skill == self.key}

    async def secrets(self, needed: Iterable[str], optional: Iterable[str] = ()) -> dict[str, str]:
        """Ask for those that are missing, but not again for an optional one that was declined."""
        request, chat, needed = self._request, self._chat, list(needed)
        if not needed and not (request.role >= Role.USER and chat.address.private):
            return {}
        request.require(Role.USER)
        stored, values = await self.stored(), {}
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
        return values

    async def revoke(self) -> None:
        await self._request.assistant.commit(secrets.remove, self._chat.id, self.key)
        for key in [key for key in self._chat.preferences if key.endswith(f" {self.key}")]:
            await self._chat.prefer(key, None)

    async def _ask(self, name: str) -> str | None:
        text = (
            f"🔑 {self._skill.name} ({self._source}) needs {name}. Send it as your next message. "
            "I will delete that message, and the model never sees it."
        )
        return await self._request.assistant.questions.ask_secret(
            self._request, self.key, name, text
        )
