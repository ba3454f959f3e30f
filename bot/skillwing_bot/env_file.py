"""Reading the settings from `.env` and the environment, and writing one to `.env`."""

import codecs
import difflib
import io
import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dotenv import set_key
from dotenv.parser import Binding, parse_stream
from pydantic import ValidationError

from skillwing_bot.settings import ENV_FILE, Settings, SettingsError, variable

log = logging.getLogger(__name__)

_NAMES = [variable(field) for field in Settings.model_fields]
_PERSONA = variable("persona")
_VARIABLE = re.compile(r"\$\{(?P<name>[^}:]*)(?::-(?P<default>[^}]*))?[^}]*\}")
_QUOTED = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')(?:\s+#.*)?""")


@dataclass(frozen=True, slots=True)
class _Line:
    number: int
    name: str
    value: str
    """Without its quotes and its comment."""
    written: str
    """All that follows the `=`."""

    @property
    def quote(self) -> str:
        first = self.written.lstrip()[:1]
        return first if first in ("'", '"') else ""


class _Fault(Exception):
    """What is wrong with a line, and how to mend it. It never quotes the value."""


def load(**overrides: str) -> Settings:
    """Read the environment and `.env`, or raise with every fault, its line and its fix."""
    lines, faults = _parse(_read())
    given, environment_faults = _from_environment()
    given |= overrides
    faults += environment_faults

    variables = dict(os.environ)
    used: dict[str, _Line] = {}
    for line in lines:
        name = line.name.upper()
        is_used = name in _NAMES and name not in given
        try:
            value = _value(line, variables)
            if is_used and name in used and value != variables[used[name].name]:
                raise _Fault(f"line {used[name].number} gives it another value. Delete one of them")
        except _Fault as fault:
            if is_used:
                faults.append(f"Line {line.number}: {name} is not valid: {fault}")
            continue
        if value:
            variables[line.name] = value
            if is_used:
                used[name] = line

    values = {name: variables[line.name] for name, line in used.items()} | given
    try:
        settings = Settings.model_validate(values, context=variables)
    except ValidationError as error:
        faults += _explained(error, used)
    if faults:
        listed = "".join(f"\n  {fault}" for fault in dict.fromkeys(faults))
        raise SettingsError(f"Correct these in {ENV_FILE} or the environment:{listed}")
    return settings


def save(name: str, value: str) -> Path:
    """Set one variable, keep the other lines, and make the file private."""
    file = ENV_FILE.resolve()
    try:
        file.touch(mode=0o600)
        file.chmod(0o600)
        # Windows editors add this mark, behind which the first line would not be recognised.
        if (text := file.read_bytes()).startswith(codecs.BOM_UTF8):
            file.write_bytes(text.removeprefix(codecs.BOM_UTF8))
        # Docker Compose would take a $ outside single quotes for the start of a variable.
        set_key(file, name, value, quote_mode="always" if "$" in value else "never")
    except OSError as error:
        raise SettingsError(
            f"Cannot write {file}: {error.strerror}. Start from a folder of your own, or set "
            f"{name} in the environment."
        ) from error
    return file


def _from_environment() -> tuple[dict[str, str], list[str]]:
    """The settings there, and their faults.

    Docker's --env-file passes on all of a line: its quotes, its comment and its Windows line end.
    """
    values, faults = {}, []
    for name, text in sorted(os.environ.items(), reverse=True):  # Upper case comes last, and wins.
        if fault := _misspelt(name):
            faults.append(fault)
        if name.upper() not in _NAMES:
            continue
        value = text.strip()
        if _QUOTED.fullmatch(value):
            value = next(parse_stream(io.StringIO(f"_={value}"))).value or ""
        elif name.upper() != _PERSONA and re.search(r"\s#\D", value):
            faults.append(
                f"In the environment: {name} is not valid: it seems to end in a comment. "
                "Put that on a line of its own, or put quotes into the value"
            )
        if value:
            values[name.upper()] = value
    return values, faults


def _read() -> str:
    try:
        return ENV_FILE.read_text("utf-8-sig") if ENV_FILE.exists() else ""
    except UnicodeDecodeError as error:
        raise SettingsError(f"{ENV_FILE} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise SettingsError(
            f"Cannot read {ENV_FILE}: {error.strerror}. Check its owner."
        ) from error


def _parse(text: str) -> tuple[list[_Line], list[str]]:
    """The lines that set something, and the faults of those that were meant to."""
    lines, faults = [], []
    for binding in parse_stream(io.StringIO(text)):
        number = _line_number(binding)
        # In `NAME:value==`, what seems to be the name holds a credential, and must not be shown.
        if binding.error or (binding.key and (binding.value is None or ":" in binding.key)):
            faults.append(f"Line {number} is not NAME=value. Check its = and its quotes.")
        elif binding.key and (fault := _misspelt(binding.key, in_file=True)):
            faults.append(f"Line {number}: {fault}")
        elif binding.key:
            written = binding.original.string.partition("=")[2].rstrip()
            lines.append(_Line(number, binding.key, binding.value or "", written))
    return lines, faults


def _line_number(binding: Binding) -> int:
    """The parser counts from the first of the blank lines ahead of a setting."""
    text = binding.original.string
    return binding.original.line + text.removesuffix(text.lstrip()).count("\n")


def _value(line: _Line, variables: Mapping[str, str]) -> str:
    if any(f"\n{name}=" in line.written for name in _NAMES):
        raise _Fault("its quote takes in the settings below it. Close the quote on this line")
    if line.name.upper() == _PERSONA:
        return _prose(line, variables)
    if line.quote == "'":
        return line.value
    if not line.quote and "/" in line.value and re.search(r"\s#\S*/|\s#\d", line.written):
        raise _Fault("its # would start a comment. Quote the value, or put a space after the #")

    def replaced(found: re.Match[str]) -> str:
        value = variables.get(found["name"]) or found["default"]
        if value is None:
            raise _Fault(
                "a ${…} in it names a variable that is not set. Set that on an earlier line, "
                "write the value itself, or use single quotes to keep the $"
            )
        return value

    return _VARIABLE.sub(replaced, line.value)


def _prose(line: _Line, variables: Mapping[str, str]) -> str:
    """Text for the model stays as it is written: a variable could put a credential into it."""
    for found in _VARIABLE.finditer(line.value):
        if line.quote != "'" and found["name"] in variables:
            raise _Fault(
                f"{found['name']} is a variable, which is not replaced here. Write its value, "
                "or use single quotes to keep the text as it is"
            )
    if line.quote == '"' and re.search(r"\\[abfrtv][a-z]", line.written.replace("\\\\", "")):
        raise _Fault("a backslash in it would become a control character. Use single quotes")
    if not line.quote and (comment := re.search(r"\s#(\S?)", line.written)):
        if comment[1]:
            raise _Fault("its # would start a comment. Quote the value, or put a space after the #")
        log.warning(
            "Line %d of %s: the persona ends at its #. Put quotes around all that belongs to it.",
            line.number,
            ENV_FILE,
        )
    return line.value


def _explained(error: ValidationError, lines: Mapping[str, _Line]) -> list[str]:
    """Without the values, which may be credentials."""
    faults = []
    for each in error.errors():
        fault = each["msg"].removeprefix("Value error, ")
        if each["loc"]:
            name = str(each["loc"][0])
            where = f"Line {lines[name].number}" if name in lines else "In the environment"
            fault = f"{where}: {name} is not valid: {fault}"
        faults.append(fault)
    return faults


def _misspelt(name: str, *, in_file: bool = False) -> str | None:
    """Other programs' variables may stand beside ours, so only a near miss in the file counts."""
    ours = (name := name.upper()).startswith("SKILLWING_")
    if name in _NAMES or not (ours or in_file):
        return None
    near = difflib.get_close_matches(name, _NAMES, n=1, cutoff=0.6 if ours else 0.9)
    if near:
        return f"{name} is not a setting. Did you mean {near[0]}?"
    return f"{name} is not a setting." if ours else None
