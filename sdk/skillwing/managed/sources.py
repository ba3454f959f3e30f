"""What a new sandbox starts with."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

from skillwing.errors import UsageError

MAX_FILE_BYTES = 1_000_000
MAX_INLINE_BYTES = 2_000_000
_ADDRESSES = {
    "repository": (r"https://[^\s/@]+/[^\s?#]+", "https://host/owner/name, with no credentials"),
    "gcs": (r"gs://[a-z0-9][\w.-]+(/.*)?", "gs://bucket/path"),
}


@dataclass(frozen=True, slots=True)
class Source:
    """Inline `content`, or a repository or Cloud Storage `source`, placed at `target`."""

    type: Literal["inline", "repository", "gcs"]
    target: str
    source: str | None = None
    content: str | None = None

    @classmethod
    def inline(cls, target: str, content: str) -> Self:
        return cls("inline", target, content=content)

    @classmethod
    def repository(cls, url: str, target: str) -> Self:
        return cls("repository", target, url)

    @classmethod
    def gcs(cls, url: str, target: str) -> Self:
        return cls("gcs", target, url)


def environment(sources: Sequence[Source], network: bool | Sequence[str] = True) -> Any:
    """A new sandbox as Google wants it described. Raises for what Google would refuse."""
    _check(sources)
    described: dict[str, Any] = {}
    if sources:
        fields = (asdict(source).items() for source in sources)
        described["sources"] = [{k: v for k, v in each if v is not None} for each in fields]
    if not network:
        described["network"] = "disabled"
    elif network is not True:
        domains = [network] if isinstance(network, str) else network
        described["network"] = {"allowlist": [{"domain": domain} for domain in domains]}
    return {"type": "remote", **described} if described else "remote"


def _check(sources: Sequence[Source]) -> None:
    total, targets = 0, set[str]()
    for source in sources:
        target = posixpath.normpath("/" + source.target.lstrip("/"))
        if target == "/" or ".." in source.target.split("/"):
            raise UsageError(f"{source.target!r} cannot be a target. Use one like /workspace/app.")
        if target in targets:
            raise UsageError(f"Two sources have the target {target}. Give each its own.")
        targets.add(target)
        if source.type != "inline":
            pattern, form = _ADDRESSES[source.type]
            if source.content is not None or not re.fullmatch(pattern, source.source or ""):
                raise UsageError(f"The source for {target} must be only an address: {form}.")
        elif source.content is None or source.source is not None:
            raise UsageError(f"The inline source for {target} must have content and no address.")
        else:
            total += (size := len(source.content.encode(errors="replace")))
            if size > MAX_FILE_BYTES or total > MAX_INLINE_BYTES:
                raise UsageError(
                    f"{target} goes past the limit of 1 MB for an inline file and 2 MB for all. "
                    "Put large files in a repository or in Cloud Storage."
                )
