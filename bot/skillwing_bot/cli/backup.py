"""`skillwing backup`."""

import argparse
import sys
from pathlib import Path

from skillwing_bot.backups import BackupError
from skillwing_bot.backups.packing import pack, pack_into
from skillwing_bot.settings import ENV_FILE, Settings
from skillwing_bot.terminal.signals import interruptible
from skillwing_bot.terminal.text import harmless

NOTES_SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="the .tar.gz to write, or - for standard output"
    )
    parser.add_argument(
        "--replace", action="store_true", help="replace FILE, once the new backup is whole"
    )
    parser.epilog = "The bot may keep running."


async def run(args: argparse.Namespace, settings: Settings) -> int:
    piped = args.file == "-"
    if piped and sys.stdout.isatty():
        raise BackupError("A backup is not text. Name a file, or redirect the output to one.")
    try:
        with interruptible():
            if piped:
                summary = pack(settings.data_dir, sys.stdout.buffer)
            else:
                summary = pack_into(settings.data_dir, args.file, replace=args.replace)
    except OSError as error:
        raise BackupError(
            f"The backup to {args.file} failed: {error.strerror or error}. Check that its folder "
            "exists and is writable, and that there is room both there and in the data folder."
        ) from error
    where = "" if piped else f" to {Path.cwd() / args.file}, which only you can read"
    lines = [
        f"Backed up the database and {summary.files} other file(s){where}.",
        f"It holds {summary.secrets} of your skills' secrets, unencrypted: guard it as a password."
        if summary.secrets
        else "It holds no stored secrets, but every chat's history and files.",
        f"{ENV_FILE}, with the token and the key, is not in it.",
    ]
    if settings.telegram_workspace:
        lines.append(f"Nor is TELEGRAM_WORKSPACE ({settings.telegram_workspace}).")
    notes = [f"Left out {line}" for line in summary.left_out]
    notes += [f"Cut short by a command while it was read: {path}" for path in summary.shrunk]
    lines += notes[:NOTES_SHOWN]
    if len(notes) > NOTES_SHOWN:
        lines.append(f"And {len(notes) - NOTES_SHOWN} more.")
    print(harmless("\n".join(lines)), file=sys.stderr if piped else sys.stdout)
    return 0
