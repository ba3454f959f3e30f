"""What the owner sees before approving a skill. Built by code, never by a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import unified_diff

from skillwing.skills.install import risks
from skillwing.skills.install.content import Content, File
from skillwing.skills.install.records import Record
from skillwing.skills.install.risks import Concern
from skillwing.skills.install.staging import Candidate, Pinned
from skillwing.skills.install.text import one_line, revealed, some

_CARD_WARNINGS = 7
_MAX_DIFF_LINES = 5_000  # Comparing takes more than linear time.


@dataclass(frozen=True, slots=True)
class Review:
    candidate: Candidate
    name: str
    description: str
    source: str
    commit: str | None
    content_hash: str
    size: int
    files: list[str]
    scripts: list[str]
    programs: list[str]
    secrets: list[str]
    dependencies: list[str]
    warnings: list[Concern]
    """Reasons to look closer. None of them stops an installation."""
    replaces: Record | None
    changed_files: list[str]
    diff: str = field(repr=False)
    text: str = field(repr=False)
    """Every file in full, with hidden characters spelt out and each line behind a bar."""

    def card(self) -> str:
        """Plain text of at most 3,500 characters. Every line starts with a label of ours."""
        size = f"{len(self.files):,}, {max(1, self.size // 1000):,} kB"
        changes = some(self.changed_files, 150) or "nothing differs"
        lines = {
            "Skill": one_line(self.name, 64),
            "Source": one_line(self.source, 200),
            "Commit": self.commit and self.commit[:12],
            "Replaces the installed version": self.replaces and changes,
            "It says": f"“{one_line(self.description, 400)}”",
            f"Files ({size})": some(self.files, 200),
            "Scripts": some(self.scripts, 200) or "none",
            "Programs": some(self.programs, 150),
            "Secrets": some(self.secrets, 200),
            "Python packages": some(self.dependencies, 200),
        }
        card = [f"{label}: {value}" for label, value in lines.items() if value]
        card += [f"Warning: {one_line(str(w), 210)}" for w in self.warnings[:_CARD_WARNINGS]]
        if len(self.warnings) > _CARD_WARNINGS:
            card.append(f"More warnings: {len(self.warnings) - _CARD_WARNINGS}, above the text")
        return "\n".join(card)


def review(
    candidate: Candidate,
    pinned: Pinned,
    replaces: Record | None,
    installed: Content,
    namesakes: Sequence[Record],
) -> Review:
    skill, content = pinned.skill, pinned.content
    scripts = risks.scripts(content)
    used = {name: content[name].text or "" for name in (pinned.main, *scripts)}
    lists = {n: f.text or "" for n, f in content.items() if n.endswith(risks.REQUIREMENTS)}
    dependencies, warnings = _dependencies(used | lists)
    warnings = risks.concerns(content) + warnings
    if namesakes:
        sources = some([record.source for record in namesakes], 100)
        warnings.append(Concern("Another skill has this name, and both will stay", sources))
    if pinned.left_out:
        warnings.append(Concern("Some files are left out", some(pinned.left_out, 150)))
    names = sorted(installed.keys() | content.keys()) if replaces else []
    changed = [name for name in names if installed.get(name) != content.get(name)]
    either = [" or ".join(skill.requires.any_bins)] if skill.requires.any_bins else []
    files = sorted(content, key=lambda name: (name != pinned.main, name))
    return Review(
        candidate=candidate,
        name=skill.name,
        description=skill.description,
        source=candidate.source,
        commit=candidate.origin.commit,
        content_hash=pinned.content_hash,
        size=sum(len(file.data) for file in content.values()),
        files=files,
        scripts=scripts,
        programs=sorted({*skill.requires.bins, *either, *risks.programs(used)}),
        secrets=sorted({*skill.requires.env, *risks.secrets(used)}),
        dependencies=dependencies,
        warnings=warnings,
        replaces=replaces,
        changed_files=changed,
        diff="\n".join(x for n in changed for x in _diff(n, installed.get(n), content.get(n))),
        text="\n\n".join(
            [*(f"Warning: {w}" for w in warnings), *(_listing(n, content[n]) for n in files)]
        ),
    )


def _dependencies(texts: dict[str, str]) -> tuple[list[str], list[Concern]]:
    packages: set[str] = set()
    concerns = []
    for name in (name for name in texts if not name.lower().endswith(".md")):
        try:
            packages.update(risks.dependencies(name, texts[name]))
        except (ValueError, RecursionError) as error:
            concerns.append(Concern("Lists packages unreadably", one_line(f"{name}, {error}", 120)))
    if direct := sorted(package for package in packages if "://" in package):
        concerns.append(Concern("Takes packages from outside the index", some(direct, 120)))
    return sorted(packages), concerns


def _lines(file: File | None) -> list[str]:
    if file is None:
        return []
    text = file.text
    return [f"(binary, {len(file.data):,} bytes)"] if text is None else revealed(text).splitlines()


def _listing(name: str, file: File) -> str:
    return "\n│ ".join([f"File: {name}", *_lines(file)])


def _diff(name: str, old: File | None, new: File | None) -> Iterator[str]:
    before, after = _lines(old), _lines(new)
    yield f"--- a/{name}" if old else "--- /dev/null"
    yield f"+++ b/{name}" if new else "+++ /dev/null"
    if before == after:
        yield "(the change is in binary data, line endings or the file's mode)"
    elif len(before) + len(after) > 2 * _MAX_DIFF_LINES:
        yield f"@@ -1,{len(before)} +1,{len(after)} @@"
        yield from (*(f"-{line}" for line in before), *(f"+{line}" for line in after))
    else:
        yield from list(unified_diff(before, after, lineterm=""))[2:]
