"""`skillwing doctor`. Each check returns what it found, or raises an error that names the fix."""

import argparse
import asyncio
import difflib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from skillwing import Agy, Harness, SkillwingError, sandbox
from skillwing_bot import catalogue, health
from skillwing_bot.chat import folders
from skillwing_bot.cli.first_start import WHERE
from skillwing_bot.settings import DATABASE_FILE, ENV_FILE, Settings, variable
from skillwing_bot.skills import open_skills
from skillwing_bot.store import chats, migrate
from skillwing_bot.telegram import client
from skillwing_bot.terminal.text import harmless

LOW_DISK_MB = 200
Check = Callable[[Settings], Awaitable[str]]


class Fault(SkillwingError):
    pass


class NotChecked(SkillwingError):
    pass


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It calls no model, and is safe beside a running bot. A fault gives exit code 1."
    )


async def run(args: argparse.Namespace, settings: Settings) -> int:
    checks: dict[str, Check] = {
        "settings": _settings,
        "token": _token,
        "key": _key,
        "model": _model,
        "disk": _disk,
        "database": _database,
        "harness": _harness,
        "sandbox": _sandbox,
        "git": _git,
        "skills": _skills,
    }
    if settings.runtime == "agy":
        checks["agy"] = _agy
    # All at once, so that the waits for an unreachable network overlap.
    running = {
        name: asyncio.create_task(_verdict(check, settings)) for name, check in checks.items()
    }
    faults = 0
    for name, task in running.items():
        verdict, detail = await task
        faults += verdict == "FAIL"
        print(f"{verdict:<5}{name:<9}", harmless(detail).replace("\n", "\n" + " " * 15), flush=True)
    print(f"\n{faults} to fix." if faults else "\nNothing to fix.")
    return 1 if faults else 0


async def _verdict(check: Check, settings: Settings) -> tuple[str, str]:
    try:
        return "ok", await check(settings)
    except NotChecked as reason:
        return "skip", str(reason)
    except SkillwingError as error:
        return "FAIL", str(error)
    except OSError as error:
        return "FAIL", (
            f"{error}. Give the data folder to the user who runs the bot (chown -R), free some "
            "space, or set SKILLWING_DATA_DIR to another folder."
        )


async def _settings(settings: Settings) -> str:
    """Loading them has already refused any that is misspelt or not valid."""
    if not ENV_FILE.is_file():
        return f"From the environment; there is no {ENV_FILE} in {Path.cwd()}"
    if ENV_FILE.stat().st_mode & 0o044:
        raise Fault(f"Other users can read your credentials. Run: chmod 600 {ENV_FILE.resolve()}")
    return f"From {ENV_FILE.resolve()} and the environment"


def _require(settings: Settings, field: str) -> None:
    if field in settings.missing(telegram=True):
        raise Fault(f"{variable(field)} is not set in {ENV_FILE}. To get one, {WHERE[field]}")


async def _token(settings: Settings) -> str:
    _require(settings, "telegram_bot_token")
    return f"@{await client.bot_name(settings)}"


async def _key(settings: Settings) -> str:
    _require(settings, "gemini_api_key")
    try:
        await catalogue.list_models(settings)
    except catalogue.NoCatalogue:
        raise NotChecked("The service lists no models. Try `skillwing ask hello`.") from None
    return "A local model needs none" if settings.local_model_url else "Accepted"


async def _model(settings: Settings) -> str:
    try:
        if "gemini_api_key" in settings.missing(telegram=False):
            raise NotChecked
        offered = await catalogue.list_models(settings)
    except SkillwingError:  # The key's line gives the cause.
        raise NotChecked("There is no list of models to look in; see the line above.") from None
    wanted = {"gemini_model": settings.gemini_model}
    if not (settings.whisper or settings.local_model_url):
        wanted["gemini_transcription_model"] = settings.gemini_transcription_model
    for field, name in wanted.items():
        if not {name.removeprefix("models/"), f"{name}:latest"} & {*offered}:
            near = ", ".join(difflib.get_close_matches(name, offered, cutoff=0)) or "none is listed"
            raise Fault(f"The service does not offer {name}. Change {variable(field)}: {near}")
    return settings.gemini_model


async def _disk(settings: Settings) -> str:
    folder = settings.data_dir
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        file.write(b"room")
    if (free := shutil.disk_usage(folder).free >> 20) < LOW_DISK_MB:
        raise Fault(f"Only {free} MB is free for {folder}. Free at least {LOW_DISK_MB} MB.")
    return f"{free / 1024:.1f} GB free for {folder}"


async def _database(settings: Settings) -> str:
    folder, version = settings.data_dir, None
    health.require_finished_restore(folder)
    if (path := folder / DATABASE_FILE).exists():
        if not os.access(path, os.R_OK | os.W_OK):
            raise Fault(
                f"{path} is not this user's to write. Run as the bot's user, or chown -R it."
            )
        version = await asyncio.to_thread(migrate.verify, path)
    health.require_no_reported_fault(folder)
    folders.Labels.read(folder).check(chats.addresses_in(path) if version else {})
    return f"Format {version}, intact" if version else "None yet; the first start makes it"


async def _harness(settings: Settings) -> str:
    with tempfile.TemporaryDirectory() as folder:
        async with Harness(folder, binary=settings.antigravity_harness_path).hold():
            return "It starts and answers"


async def _sandbox(settings: Settings) -> str:
    if cause := await sandbox.probe():
        raise Fault(cause)
    return "It confines commands"


async def _git(settings: Settings) -> str:
    if not (path := shutil.which("git")):
        raise Fault("git is not on the PATH, and skills from repositories need it. Install git.")
    said = await asyncio.to_thread(subprocess.check_output, [path, "--version"], text=True)
    if [*map(int, re.findall(r"\d+", said)[:2])] < [2, 32]:
        raise Fault(f"{said.strip()} ignores the settings that keep a fetch safe. Install 2.32+.")
    return path


async def _skills(settings: Settings) -> str:
    library, store = await open_skills(settings)
    try:
        if damage := await store.damage():
            raise Fault(damage)
        if problems := "\n".join(map(str, library.problems)):
            raise Fault(
                f"{len(library)} loaded, but not these. Correct them, or take their source out of "
                f"TELEGRAM_SKILLS:\n{problems}"
            )
        return f"{len(library)} loaded"
    finally:
        library.close()


async def _agy(settings: Settings) -> str:
    agy = Agy(
        path=settings.agy_path,
        model=settings.agy_model,
        mode=settings.agy_mode,
        skip_permissions=settings.agy_skip_permissions,
    )
    await agy.check(settings.model())
    return "It starts and lists its models"
