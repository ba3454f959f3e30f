"""Getting files out of a remote sandbox, which Google calls an environment."""

import asyncio
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from skillwing.managed.connection import Connection, checked_id
from skillwing.managed.errors import ManagedError


@dataclass(frozen=True, slots=True)
class RemoteFile:
    path: str
    size: int


class Sandboxes:
    def __init__(self, connection: Connection) -> None:
        self._api = connection.api

    async def files(self, sandbox: str, folder: str) -> list[RemoteFile]:
        """Every file in a folder or below it."""
        where = {"environment": checked_id(sandbox), "path": folder.strip("/"), "recursive": True}
        found, token = [], None
        async with self._api() as api:
            while True:
                page = await api.environments.files.list(**where, page_token=token)
                found += [entry for entry in page.files or () if entry.type == "file"]
                if not (token := page.next_page_token):
                    return [RemoteFile(entry.path, entry.size_bytes or 0) for entry in found]

    async def read(self, sandbox: str, path: str) -> bytes:
        async with self._api() as api:
            download = api.environments.files.download
            return bytes(await download(environment=checked_id(sandbox), path=quote(path)))

    async def snapshot(self, sandbox: str, to: Path | str, *, max_bytes: int = 4 << 30) -> Path:
        """Stream the whole sandbox to a tar, which appears only once it is complete."""
        name, to = f"environment-{checked_id(sandbox)}", Path(to)
        partial = to.with_name(f".{uuid.uuid4().hex}.part")
        try:
            await asyncio.to_thread(to.parent.mkdir, parents=True, exist_ok=True)
            with await asyncio.to_thread(partial.open, "xb") as file:
                async with self._api() as api:
                    await api.files.download(file=name, destination=_Writer(file, max_bytes))
            return await asyncio.to_thread(partial.replace, to)
        except OSError as error:
            raise ManagedError(f"Cannot write {to}: {error.strerror}. Check the disk.") from error
        finally:
            if await asyncio.to_thread(partial.exists):
                await asyncio.to_thread(partial.unlink)

    async def delete(self, sandbox: str) -> None:
        async with self._api() as api:
            await api.environments.delete(id=checked_id(sandbox))


@dataclass(frozen=True, slots=True)
class _Writer:
    """Given a path instead, google-genai would write on the event loop and without a limit."""

    file: BinaryIO
    limit: int

    async def write(self, chunk: bytes) -> None:
        if self.file.tell() + len(chunk) > self.limit:
            raise ManagedError(
                f"The sandbox is larger than the limit of {self.limit:,} bytes. Fetch single files."
            )
        await asyncio.to_thread(self.file.write, chunk)
