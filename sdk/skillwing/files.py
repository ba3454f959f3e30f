"""Which paths the built-in file tools may touch. The harness by itself would read any file."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skillwing.capabilities import Capability
from skillwing.errors import Refused
from skillwing.events import ToolCall
from skillwing.sandbox import Sandbox

PATH_ARGUMENTS: dict[str, str] = {
    Capability.LIST_FILES: "DirectoryPath",
    Capability.VIEW_FILE: "AbsolutePath",
    Capability.FIND_FILES: "SearchDirectory",
    Capability.SEARCH_FILES: "SearchPath",
    Capability.WRITE_FILE: "TargetFile",
    Capability.EDIT_FILE: "TargetFile",
    Capability.GENERATE_IMAGE: "ImagePaths",
}
_WRITERS = (Capability.WRITE_FILE, Capability.EDIT_FILE)


async def confine(call: ToolCall, sandbox: Sandbox | None, skills: Sequence[Path]) -> ToolCall:
    """The call with its paths resolved, if they are allowed.

    `view_file` then follows no link. The harness's tools do, if one is put there in the meantime.
    """
    key, writes = PATH_ARGUMENTS[call.name], call.name in _WRITERS

    def in_a_skill(path: Path) -> bool:
        hidden = [each for each in sandbox.hidden if path.is_relative_to(each)] if sandbox else []
        # A skill may lie within a hidden folder, and a hidden file within a skill.
        return any(
            path.is_relative_to(folder) and not any(each.is_relative_to(folder) for each in hidden)
            for folder in skills
        )

    def checked(given: object) -> str:
        base = sandbox.workspace if sandbox else Path("/")
        try:
            path = (base / str(given).removeprefix("file://")).resolve()
            special = path.exists() and not (path.is_file() or path.is_dir())
        except (OSError, ValueError, RuntimeError) as error:
            raise Refused(f"{given!r} is not a usable path: {error}") from error
        inside = sandbox and (sandbox.can_write(path) if writes else sandbox.can_read(path))
        if not inside and (writes or not in_a_skill(path)):
            places = "the workspace" if writes else "the workspace and the skills you have loaded"
            raise Refused(f"{given} is outside {places}.")
        if special:
            raise Refused(f"{given} is not a regular file.")
        return str(path)

    def confined() -> ToolCall:
        # The harness's JSON reader ignores case, so a second spelling could carry another path.
        rest = {k: v for k, v in call.arguments.items() if k.casefold() != key.casefold()}
        if call.name == Capability.GENERATE_IMAGE:
            paths = [checked(path) for path in call.arguments.get(key) or ()]
            return replace(call, arguments=rest | {key: paths})
        return replace(call, arguments=rest | {key: checked(call.arguments.get(key, ""))})

    return await asyncio.to_thread(confined)
