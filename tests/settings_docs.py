"""Writes .env.dist and docs/settings.md from the Settings class: `./run settings`."""
# ruff: noqa: E501  The rows of a Markdown table cannot be wrapped.

import textwrap
from pathlib import Path

from skillwing_bot.settings import Settings, variable

ROOT = Path(__file__).parent.parent
REQUIRED = ("telegram_bot_token", "gemini_api_key")
SECTIONS = {
    "telegram_bot_token": "Basics",
    "gemini_model": "Models and speech",
    "chat_budget": "Limits",
    "git_tokens": "Skills and tools",
    "webhook_url": "Serving",
    "antigravity_harness_path": "Runtimes",
}
"""Each runs from its field to the next section's."""

INTRODUCTION = """\
# Settings

<!-- Written by `./run settings` from bot/skillwing_bot/settings.py. -->

Settings are read at start from the environment, then from `.env` in the current folder; the
environment wins. `./run` always uses the `.env` of its checkout. An empty value means the default.

Only the token and the key are required, and a first start in a terminal asks for them. `chat` and
`ask` need no token; Vertex AI and a local model need no key. To write the file yourself:

```sh
[ -e .env ] || install -m 600 .env.dist .env
```

## Writing values

`.env` is UTF-8, with one `NAME=value` a line. A line that cannot be read, a value that is not valid
or could mean two things, a misspelt name, and a name with two values each stop the start. The
message gives the line and the fix, and never a credential.

| Value | How to write it |
|---|---|
| A number | `5000000`, `5_000_000`, `5,000,000` or `5e6`. `5.000` and `5,000` could mean two things, and `5M` has a unit, so they are refused |
| A path | `~`, `$NAME`, `${NAME}` and `%NAME%` are replaced. A variable that is not set and a Windows path are refused, unless a folder of that very name exists |
| Another variable | `${NAME}` or `${NAME:-default}`, from an earlier line or the environment. In single quotes it stays as written. Outside a path, any other `$` is an ordinary character |
| The persona | It stays as written, also `${WORD}`. If `WORD` is a variable, use single quotes. In double quotes, `\\n` is a line break |
| One that holds ` #` | Quote it, or the rest of the line is a comment |

Docker Compose reads `.env` itself, and replaces `$NAME` with the host's value or with nothing before
the bot sees it. There, put single quotes around any value that holds a `$`. Quotes that
`docker run --env-file` leaves around a value are removed."""


def default(field):
    if field.default_factory or field.default in (None, [], ""):
        return ""
    return str(field.default).lower() if isinstance(field.default, bool) else str(field.default)


def env_dist():
    lines = ["# Copy this to .env, readable only by you. A commented line shows its default."]
    for name, field in Settings.model_fields.items():
        if name in SECTIONS:
            lines += ["", f"### {SECTIONS[name]}"]
        comment = textwrap.fill(field.description, 100, initial_indent="# ", subsequent_indent="# ")
        mark = "" if name in REQUIRED else "#"
        lines += ["", comment, f"{mark}{variable(name)}={default(field)}"]
    return "\n".join(lines) + "\n"


def manual():
    lines = [INTRODUCTION]
    for name, field in Settings.model_fields.items():
        if name in SECTIONS:
            lines += ["", f"## {SECTIONS[name]}", "", "| Setting | Default | Meaning |"]
            lines += ["|---|---|---|"]
        shown = default(field) and f"`{default(field)}`"
        lines.append(f"| `{variable(name)}` | {shown} | {field.description} |")
    return "\n".join(lines) + "\n"


GENERATED = {".env.dist": env_dist, "docs/settings.md": manual}

if __name__ == "__main__":
    for name, write in GENERATED.items():
        (ROOT / name).write_text(write(), encoding="utf-8")
