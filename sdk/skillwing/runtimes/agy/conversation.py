"""One conversation. Each turn is a run of agy, which resumes it by its id."""

import asyncio
import fcntl
import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from skillwing.errors import DeadlineExceeded, Refused, UsageError
from skillwing.events import ToolCall
from skillwing.media import Media
from skillwing.output import FINISH, InvalidOutput
from skillwing.runtimes import Host, Spec
from skillwing.runtimes.agy.errors import AgyError, broken, diagnose
from skillwing.runtimes.agy.incoming import Line, Reader, Result, parse
from skillwing.runtimes.agy.process import Process, running
from skillwing.runtimes.agy.records import ID, Record, Records

if TYPE_CHECKING:
    from skillwing.runtimes.agy.runtime import Agy

_IMAGES = ("image/png", "image/jpeg", "image/webp", "image/gif")
_EXIT_SECONDS = 10
_TIMED_OUT = "[agy] print timeout"


class AgyConversation:
    usable = True

    def __init__(self, agy: Agy, spec: Spec, record: Record, env: Mapping[str, str]) -> None:
        self._agy, self._spec, self._record, self._env = agy, spec, record, env
        self._records, self._place = Records(agy.folder), agy.folder / record.place
        self._process: Process | None = None
        self._halted = False

    @property
    def id(self) -> str | None:
        return self._record.id

    async def turn(self, prompt: Sequence[str | Media], host: Host) -> None:
        self._halted = False
        media = [part for part in prompt if isinstance(part, Media)]
        if other := [each.mime_type for each in media if each.mime_type not in _IMAGES]:
            raise UsageError(f"agy cannot take {other[0]}. Send text, or PNG, JPEG, WebP or GIF.")
        reader, images = Reader(self._record.used), self._place / f"images-{id(self):x}"
        lock = os.open(self._agy.folder, os.O_RDONLY)
        try:
            await asyncio.to_thread(self._clear_leftovers, lock)
            message = await asyncio.to_thread(self._message, prompt, images)
            command = self._agy.command(self._spec, self.id, [images] if media else [])
            cwd = self._spec.workspace or self._place / "workspace"
            async with running(command, cwd, self._env, message) as self._process:
                if self._halted:
                    self._process.interrupt()
                await self._follow(self._process, reader, host)
        finally:
            os.close(lock)
            self._process, self._record.used = None, reader.used
            await asyncio.shield(asyncio.to_thread(self._put_away, images))

    async def steer(self, text: str) -> bool:
        return False

    async def halt(self) -> None:
        self._halted = True
        if self._process:
            self._process.interrupt()

    async def close(self) -> None:
        if not self.id:
            await asyncio.to_thread(self._records.vacate, self._record)

    async def _follow(self, process: Process, reader: Reader, host: Host) -> None:
        result = await self._read(process, reader, host)
        code = await process.exit_code(_EXIT_SECONDS)
        if self._halted:
            return
        self._judge(result, code, process.stderr, reader)
        self._record.instructions = self._spec.instructions
        if result and self._spec.output_schema and isinstance(result.structured_output, dict):
            try:
                await host.permit(ToolCall(FINISH, FINISH, result.structured_output))
            except Refused as refusal:
                raise InvalidOutput(str(refusal)) from refusal

    async def _read(self, process: Process, reader: Reader, host: Host) -> Result | None:
        identified = False
        while text := await _next_line(process):
            if self._halted and not text.endswith("\n"):
                break
            host.tick()
            line = parse(text)
            if line.event == "init":
                await self._identify(line)
                identified = True
            elif line.result and not identified and line.result.status != "SUCCESS":
                return line.result  # An early failure, which has no conversation.
            elif body := line.step_update or line.result:
                if not identified or body.conversation_id not in ("", self.id):
                    raise broken("agy sent output that is not this conversation's")
                for event in reader.result(body) if isinstance(body, Result) else reader.step(body):
                    await host.emit(event)
                if line.result:
                    return line.result
        return None

    async def _identify(self, line: Line) -> None:
        """agy starts a new conversation for an id it does not know, and only warns of it."""
        record, model = self._record, line.init.get("model") or None
        if not re.fullmatch(ID, line.conversation_id):
            raise broken("agy gave the conversation no usable id")
        if record.id not in (None, line.conversation_id):
            raise broken(f"agy could not resume the conversation {record.id}")
        if model and record.model not in (None, model):
            raise broken(f"agy took the model {model} in place of {record.model}")
        record.id, record.model = line.conversation_id, record.model or model
        await asyncio.to_thread(self._records.save, record)

    def _judge(self, result: Result | None, code: int | None, stderr: str, reader: Reader) -> None:
        record, said = self._record, (result and result.error) or ""
        tail = f": {stderr[-400:]}" if stderr else ""
        # Before version 1.4.11, agy calls a turn that timed out a success, except on stderr.
        if (result and result.finished_reason == "print_timeout") or _TIMED_OUT in stderr:
            raise DeadlineExceeded(self._agy.timeout or 0)
        if result and result.status == "SUCCESS":
            if code:
                raise broken(f"agy reported success, yet exited with code {code}{tail}")
            said_something = reader.text_step is not None or result.response.strip()
            if not (said_something or result.denied_actions or result.structured_output):
                raise AgyError("agy finished without an answer. Ask again.")
            return
        # A resumed conversation can report its old error again after a good answer.
        if reader.answered and said == record.last_error and "AGY_ERROR" not in stderr:
            return
        record.last_error = said or record.last_error
        if known := diagnose(said, stderr, record.model):
            raise known
        if not result and code == 2:
            raise AgyError(f"agy rejected its options{tail}. Check them, and agy's version.")
        if not result:
            raise broken(f"agy exited with code {code} and gave no result{tail}")
        outcome = f"{result.status} ({said[:300]})" if said else result.status
        if code == 0:
            raise broken(f"agy ended the turn as {outcome}, yet exited as if it had succeeded")
        raise AgyError(f"agy ended the turn as {outcome}. Try again.")

    def _message(self, prompt: Sequence[str | Media], images: Path) -> bytes:
        # agy has no system prompt, and AGENTS.md would be ours to leave in the user's workspace.
        news = self._spec.instructions != self._record.instructions
        parts = [f"<instructions>\n{self._spec.instructions}\n</instructions>\n\n"] if news else []
        for part in prompt:
            if isinstance(part, str):
                parts.append(part)
                continue
            images.mkdir(mode=0o700, exist_ok=True)
            suffix = part.mime_type.replace("image/", ".")
            with tempfile.NamedTemporaryFile(suffix=suffix, dir=images, delete=False) as file:
                file.write(part.data)
            parts.append(f"\n[View the attached image: {file.name} ]\n")
        line = {"event": "user", "message": {"content": "".join(parts)}}
        return json.dumps(line, ensure_ascii=False).encode(errors="replace") + b"\n"

    def _clear_leftovers(self, lock: int) -> None:
        """Each running turn shares the lock, so one that gets it alone finds only stale images."""
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for images in self._agy.folder.glob("*/images-*"):
                shutil.rmtree(images)
        fcntl.flock(lock, fcntl.LOCK_SH)

    def _put_away(self, images: Path) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(images)
        self._records.save(self._record)


async def _next_line(process: Process) -> str:
    try:
        while (line := await process.stdout.readline()).isspace():
            pass
    except ValueError as error:
        raise broken("agy's output is broken by an endless line") from error
    return process.masked(line)
