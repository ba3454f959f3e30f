"""Files that other processes may be reading or writing at the same moment."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import Any, cast

from skillwing.skills.errors import SkillError


async def off_loop[T](function: Callable[..., T], *args: object) -> T:
    try:
        return await asyncio.to_thread(function, *args)
    except OSError as error:
        raise SkillError(
            f"A skill's files cannot be read or written: {error}. "
            "Check the path, its permissions and the free space."
        ) from error


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A folder to build something in, before renaming it into place."""
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="tmp-", dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def publish(folder: Path, place: Path) -> None:
    """Rename a folder. If another caller got there first, theirs stands."""
    try:
        folder.rename(place)
    except OSError:
        if not place.is_dir():
            raise


def days_untouched(path: Path) -> float:
    return (time.time() - path.stat().st_mtime) / (24 * 3600)


def load[T](kind: type[T], path: Path) -> T:
    """Raises ValueError if the file does not hold that type."""
    return cast(T, _adapter(cast(type, kind)).validate_json(path.read_bytes()))


def save(value: object, path: Path) -> None:
    """Replace the file in one step, so that a reader or a crash sees the old or the new."""
    temporary = path.with_name(f"tmp-{token_hex(8)}")
    try:
        with temporary.open("wb") as stream:
            stream.write(_adapter(cast(type, type(value))).dump_json(value, indent=1))
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@cache
def _adapter(kind: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
