"""Frontmatter, read as leniently as real skills need."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from skillwing.skills.document import split_document
from skillwing.skills.errors import SkillError
from skillwing.skills.skill import Requirements, Skill

_MAX_FRONTMATTER = 64_000
_MAX_NAME = 128
_MAX_ITEMS = 200
"""Of one mapping or list. With aliases, a short text can hold the same long one many times."""
_KEY = re.compile(r"^([A-Za-z][\w-]*)[^\S\n]*:", re.MULTILINE)
_OPENER = re.compile(r"[\[{]|[-?:]\s")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ufeff\ud800-\udfff]")
_TOOL = re.compile(r"(?:[^\s,()]|\([^()]*\))+")
_PROGRAM = re.compile(r"[\w/][\w.+/-]{0,99}", re.ASCII)
_VARIABLE = re.compile(r"[A-Za-z_]\w{0,99}", re.ASCII)
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


def parse_skill(text: str, path: Path, source: str) -> Skill:
    """Read the text of the file at `path`. A SkillError gives the cause, without the path."""
    fields = _fields(split_document(text)[0])
    description = _text(fields.get("description"))
    if not description:
        raise SkillError(
            "The description is missing. Add a description: line that says when to use the skill."
        )
    name = (_text(fields.get("name")) or _text(path.parent.name) or "skill")[:_MAX_NAME].strip()
    return Skill(
        name=name,
        description=description,
        path=path,
        source=source,
        id=name,
        requires=_requirements(fields),
        model_invocable=_text(fields.get("disablemodelinvocation")).lower() not in _YES,
        user_invocable=_text(fields.get("userinvocable")).lower() not in _NO,
        allowed_tools=tuple(_TOOL.findall(_text(fields.get("allowedtools")))),
        compatibility=_text(fields.get("compatibility"))[:500],
    )


def format_skill(name: str, description: str, instructions: str) -> str:
    """The text of a standard SKILL.md."""
    name, description = (json.dumps(_text(v), ensure_ascii=False) for v in (name, description))
    return f"---\nname: {name}\ndescription: {description}\n---\n\n{instructions.strip()}\n"


def _fields(header: str) -> dict[str, object]:
    if len(header) > _MAX_FRONTMATTER:
        raise SkillError("The frontmatter is over 64,000 characters. Move the rest to the body.")
    header = textwrap.dedent(header)
    pieces = _KEY.split(header)
    written = _mapping(dict(zip(pieces[1::2], pieces[2::2], strict=True)))
    fields = _mapping(_yaml(header))
    # Field by field, so that a fault in one costs none of the others.
    for key in written.keys() - fields.keys() if "description" not in fields else ():
        value = str(written[key])
        fields[key] = _mapping(_yaml(f"x: {value}")).get("x", _unquoted(value))
    # To YAML, "Posts to #general" ends in a comment and "[Beta] a: b" may be a structure.
    line = str(written.get("description", "")).strip()
    if isinstance(fields.get("description"), dict) or re.match(r"\w[^\n#]* #\w", line):
        fields["description"] = line
    return fields


def _yaml(text: str) -> object:
    """The value, with every scalar left as text, or None if it is not valid YAML."""
    # A restart with no changed file parses nothing, so it need not pay for these.
    import yaml
    from frontmatter.default_handlers import YAMLHandler

    if len(_OPENER.findall(text)) > 2000:  # Nesting that deep could overflow libyaml's stack.
        return None
    try:
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        return YAMLHandler().load(text, Loader=loader)
    except yaml.YAMLError, ValueError, RecursionError:
        return None


def _unquoted(value: str) -> str:
    value = re.sub(r"^[>|][+-]?\s*\n", "", value.strip())
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] in "\"'" else value


def _key(key: str) -> str:
    return key[:100].replace("-", "").replace("_", "").strip().lower()


def _mapping(value: object) -> dict[str, object]:
    if not isinstance(value, dict):
        return {}
    return {_key(str(key)): item for key, item in islice(value.items(), _MAX_ITEMS)}


def _text(value: object) -> str:
    if isinstance(value, list):
        # Once each: a few aliases could otherwise repeat a long text thousands of times.
        value = ", ".join(dict.fromkeys(item for item in value if isinstance(item, str)))
    return " ".join(_CONTROL.sub(" ", value).split()) if isinstance(value, str) else ""


def _requirements(fields: dict[str, object]) -> Requirements:
    raw = fields.get("metadata")
    metadata = _mapping(_yaml(raw) if isinstance(raw, str) else raw)
    # Each client nests the same keys under its own name, and clients keep being renamed.
    owners = [fields, metadata, *map(_mapping, list(metadata.values())[:50])]
    needs = [_mapping(owner.get(key)) for owner in owners for key in ("requires", "prerequisites")]

    def names(pattern: re.Pattern[str], *keys: str) -> tuple[str, ...]:
        found = _names(place.get(key) for place in needs for key in keys)
        return tuple(dict.fromkeys(filter(pattern.fullmatch, islice(found, 10 * _MAX_ITEMS))))

    needs += [
        {"env": owner.get(key)}
        for owner in owners
        for key in ("primaryenv", "requiredenvironmentvariables")
    ]
    return Requirements(
        bins=names(_PROGRAM, "bins", "commands"),
        any_bins=names(_PROGRAM, "anybins"),
        env=names(_VARIABLE, "env", "envvars"),
    )


def _names(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        for item in value[:_MAX_ITEMS] if isinstance(value, list) else [value]:
            name = item.get("name") if isinstance(item, dict) else item
            if isinstance(name, str):
                yield from name[:1000].replace(",", " ").split()
