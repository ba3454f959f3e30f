"""The kinds of value that settings hold. Each reads what was meant, or says how to write it.

No message here quotes text that could be a credential.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationInfo

_QUOTES = "\"'`“”‘’„«»"
_WHOLE_VARIABLE = re.compile(r"\$\{\w+\}|\$[A-Z]+(_[A-Z\d]+)*|%[A-Z_]+%")
_PATH_VARIABLE = re.compile(r"\$\{(\w+)\}|\$([A-Za-z_]\w*)|%([A-Za-z_]{3,})%")
_PATH_FAULTS = {
    r"^[A-Za-z]:[\\/]|\\|[\x00-\x1f]": "it has a backslash or a drive letter. Write it as /a/b",
    r";|:[/~]": "separate paths with commas",
    rf"^[={_QUOTES}]|[{_QUOTES},]$|\s[A-Z_]+=": "it holds a stray quote, comma or =. Remove that",
    r"\$[({A-Za-z]": "it holds a $ that cannot be replaced. Write the path in full",
}


def _split(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return [item.strip(" \"'") for item in value.strip("[]").split(",") if item.strip()]


def _refuse_a_variable(text: str) -> None:
    if _WHOLE_VARIABLE.fullmatch(text):
        raise ValueError(
            "it is a variable's name. Write the value itself, or in .env ${NAME} without quotes"
        )


def _name(value: str) -> str:
    _refuse_a_variable(value)
    if re.search(rf"^[=#{_QUOTES}]|[;,{_QUOTES}]$|\s\w+=", value):
        raise ValueError("it holds a stray quote, comma, semicolon, # or =. Write only the name")
    return value


def _url(value: str) -> str:
    if not re.fullmatch(r"https?://[^\s/]+\S*", value):
        raise ValueError("it must be an address that starts with http:// or https://")
    if re.search(r"[/:]\$\{?[A-Z_]+\}?(?:[/:]|$)", value):
        raise ValueError("it holds a variable's name. Write the value, or in .env ${NAME}")
    if value.endswith((*_QUOTES, ";", ",")):
        raise ValueError("it ends with a stray quote, comma or semicolon. Remove that")
    return value.rstrip("/")


def _credential(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip()
    _refuse_a_variable(text)
    if not re.fullmatch(r"[!-~]+", text) or text != text.strip(f"{_QUOTES};,").lstrip("="):
        raise ValueError("it holds a space, a curly quote or another stray character")
    return SecretStr(text)


def _host_token(pair: SecretStr) -> SecretStr:
    _, equals, token = pair.get_secret_value().partition("=")
    if not equals or len(token.split()) > 1:
        raise ValueError("write each as host=token, such as github.com=ghp_…, with commas between")
    _refuse_a_variable(token.strip())
    return pair


def _peer(value: Any) -> int:
    if not re.fullmatch(r"[-+]?[1-9][0-9]{0,17}", str(value)):
        raise ValueError(
            "it takes numeric ids separated by commas, not names. Leave it empty to pair by a link"
        )
    return int(value)


def _number(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if found := re.fullmatch(r"([1-9]\d{0,2})[.,](\d{3})", value):
        small = f"{found[1]}.{found[2]}".rstrip("0").rstrip(".")
        raise ValueError(f"{value} can be read in two ways. Write {found[1]}{found[2]} or {small}")
    if grouped := re.fullmatch(r"[1-9]\d{0,2}([.,'’\s])\d{3}(?:\1\d{3})*", value):
        return value.replace(grouped[1], "")
    try:
        number = float(value)
    except ValueError:
        raise ValueError(
            "write a number in digits, such as 5000000 or 1.5, with no unit and no k or M"
        ) from None
    return number if "e" in value.lower() else value


def _expanded(text: str, variables: Mapping[str, str]) -> str:
    """A path with `~`, `$NAME`, `${NAME}` and `%NAME%` replaced."""

    def name_of(found: re.Match[str]) -> str:
        return found[1] or found[2] or found[3]

    unset = [name for f in _PATH_VARIABLE.finditer(text) if not variables.get(name := name_of(f))]
    meant = text if unset else _PATH_VARIABLE.sub(lambda found: variables[name_of(found)], text)
    # However odd its name, a folder that exists may be in use, and must not be left in silence.
    if os.path.lexists(written := _at_home(text)):
        if meant != text:
            raise ValueError(
                f"it means {meant}, but {written.absolute()} exists too. Move that there"
            )
        return str(written) if text.startswith("~") else text
    if unset:
        raise ValueError(f"{unset[0]} is not set. Write the path in full, or ~ for your home")
    for pattern, fault in _PATH_FAULTS.items():
        if re.search(pattern, meant) and not os.path.lexists(_at_home(meant)):
            raise ValueError(fault)
    return str(_at_home(meant)) if meant.startswith("~") else meant


def _at_home(text: str) -> Path:
    try:
        return Path(text).expanduser()
    except RuntimeError as error:
        raise ValueError("no such user follows its ~. Start it with ~/ for your home") from error


def _path_text(value: Any, info: ValidationInfo) -> Any:
    """The context of the validation, if it has one, is the variables."""
    return _expanded(value, info.context or os.environ) if isinstance(value, str) else value


def _resolved(path: Path) -> Path:
    try:
        return path.resolve()
    except (OSError, UnicodeError) as error:
        raise ValueError(f"it is not a path that this system can use ({error})") from error


def _source(source: str, info: ValidationInfo) -> str:
    if "://" in source or re.match(r"[\w.-]+@[\w.-]+:", source):
        return source
    _resolved(Path(expanded := _path_text(source, info)))
    return str(expanded)


type Commas[T] = Annotated[list[T], BeforeValidator(_split)]
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Name = Annotated[str, AfterValidator(_name)]
Url = Annotated[str, AfterValidator(_url)]
Place = Annotated[Path, BeforeValidator(_path_text), AfterValidator(_resolved)]
NameOrPath = Annotated[str, BeforeValidator(_path_text)]
Source = Annotated[str, AfterValidator(_source)]
Peer = Annotated[int, BeforeValidator(_peer)]
HostToken = Annotated[SecretStr, AfterValidator(_host_token)]
Credential = Annotated[SecretStr, AfterValidator(_credential)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_number)]
Count = Annotated[int, Field(gt=0), BeforeValidator(_number)]
Port = Annotated[int, Field(gt=0, lt=65536), BeforeValidator(_number)]
