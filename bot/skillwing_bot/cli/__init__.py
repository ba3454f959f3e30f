"""The `skillwing` command. A subcommand's module is imported only when it is the one asked for.

Such a module has `configure(parser)` and `async run(args, settings) -> int`, its exit code.
"""

import argparse
import gc
import importlib
import os
import sys

COMMANDS = {
    "run": "Run the Telegram bot",
    "chat": "Talk to the assistant in this terminal",
    "ask": "Ask one question and print the answer",
    "skills": "List, search, add, update, remove, check and repair skills",
    "pair": "Print a one-time link that lets someone in",
    "doctor": "Check the set-up, and name the fix for each fault",
    "health": "Fail if the running bot is stuck, or its data is damaged",
    "backup": "Write all state to one file",
    "restore": "Unpack a backup into the data folder",
}


def main() -> None:
    # What is imported lives for good, so the default of 700 wastes a fifth of start-up.
    gc.set_threshold(50_000)
    args = parse(sys.argv[1:])

    import asyncio

    from skillwing import SkillwingError
    from skillwing_bot import env_file

    os.umask(0o077)
    try:
        sys.exit(asyncio.run(args.run(args, env_file.load())))
    except SkillwingError as error:
        sys.exit(f"skillwing: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # As in `skillwing skills list | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    finally:
        gc.freeze()  # Or Python goes through it all again as it exits.


def parse(words: list[str]) -> argparse.Namespace:
    """The arguments, with the subcommand's function as `run`."""
    parser = argparse.ArgumentParser(
        prog="skillwing", description="A Telegram assistant that finds and learns skills."
    )
    parser.add_argument("--version", action="version", version=_version(words))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = importlib.import_module(f"{__name__}.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(words)


def _version(words: list[str]) -> str:
    if "--version" not in words:
        return ""  # Looking it up would double the time of --help.
    from importlib.metadata import version

    return f"skillwing {version('skillwing')}"
