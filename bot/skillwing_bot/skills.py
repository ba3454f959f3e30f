"""The one way that the bot and the command line open their skills."""

import asyncio
from pathlib import Path

from skillwing.skills import BUNDLED, SkillLibrary
from skillwing.skills.install import Directories, SkillStore
from skillwing_bot.settings import Settings

SKILLS = "skills"


async def skill_damage(data_dir: Path) -> str | None:
    """What is wrong with the installed skills, and the fix. It writes nothing."""
    return await SkillStore(data_dir / SKILLS).damage()


async def open_skills(settings: Settings) -> tuple[SkillLibrary, SkillStore]:
    """The bundled skills, the operator's and the installed ones, and the store of the last."""
    cache, tokens = settings.data_dir / "cache", settings.tokens_by_host
    store = await asyncio.to_thread(
        SkillStore,
        settings.data_dir / SKILLS,
        tokens=tokens,
        directories=Directories(settings.skills_sh_url, settings.clawhub_url),
        staging=cache / "staging",
    )
    await store.reload()
    sources: list[str | Path] = [BUNDLED, *settings.telegram_skills, store.folder]
    return await SkillLibrary.open(sources, cache=cache, tokens=tokens), store
