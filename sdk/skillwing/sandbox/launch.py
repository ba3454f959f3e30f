"""Giving the launcher an order."""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

_LAUNCHER = Path(__file__).with_name("launcher")


async def launch(order: dict[str, Any]) -> tuple[bytes, dict[str, Any]]:
    """Returns the command's output and the launcher's report, which has "failed" if it did."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-E", "-s", _LAUNCHER),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env={"PATH": f"{os.defpath}:/sbin"},
        start_new_session=True,
    )
    assert process.stdin and process.stdout and process.stderr
    process.stdin.write(json.dumps(order).encode() + b"\n")
    ending = asyncio.gather(process.stdout.read(), process.stderr.read(), process.wait())
    try:
        output, report, _ = await asyncio.shield(ending)
    finally:
        process.stdin.close()  # Its cue to end the command, which it also gets if we are killed.
        await ending
    try:
        return output, json.loads(report)
    except ValueError:
        last_line = report.decode(errors="replace").strip().rpartition("\n")[2]
        return output, {"failed": last_line or "it was killed"}
