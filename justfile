# Call these through ./run, which installs what they need, `just` included.

set positional-arguments
set no-exit-message
set quiet

export PATH := justfile_directory() / ".venv/bin:" + env("PATH")

# Run the bot
[continue("SIGINT")]
run:
    exec skillwing run

# Any subcommand, in this folder; `./run doctor` is short for `./run skillwing doctor`
[continue("SIGINT")]
skillwing *args:
    exec skillwing "$@"

# Play a conversation with a scripted model and no accounts
demo *args:
    exec python -m tests.demo "$@"

# Run every test, in more processes than cores since many wait; or pytest with these arguments
test *args="--numprocesses=6":
    exec pytest -q "$@"

# Check style, types and the direction of imports
lint:
    ruff check
    ruff format --check
    mypy
    lint-imports --no-cache --no-logo

# Format the code and apply ruff's fixes
format:
    ruff format
    ruff check --fix

# Measure the bot against the stand-ins
bench *args:
    exec python -m benchmarks.bot "$@"

# Write .env.dist and docs/settings.md from the Settings class
settings:
    python -m tests.settings_docs

# Write pins.txt from pyproject.toml; add --upgrade for the newest versions
pins *args:
    uv pip compile --quiet --universal --python-version 3.14 --no-annotate \
        --custom-compile-command "./run pins" pyproject.toml --group dev --output-file pins.txt "$@"

# List these commands
help:
    just --list --unsorted --list-prefix "  ./run "
