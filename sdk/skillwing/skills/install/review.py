"""What the owner sees before approving a skill. Built by code, never by a model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from skillwing.skills import needs
from skillwing.skills.install import risks
from skillwing.skills.install.content import Content
from skillwing.skills.install.diff import diff
from skillwing.skills.install.excerpts import Excerpt, excerpts
from skillwing.skills.install.records import Record
from skillwing.skills.install.risks import Concern
from skillwing.skills.install.staging import Offer, Pinned
from skillwing.skills.skill import Skill
from skillwing.text import one_line, revealed, some

_CARD_WARNINGS = 7
_CARD_DIFF = 8_000
_MAX_DIFF = 1_000_000


@dataclass(frozen=True, slots=True)
class Review:
    card: str
    """Plain text that fits one message. Every line starts with a label of ours."""
    diff: str = field(repr=False)
    """What an update changes. If that is long, this is its start, and `text` has more."""
    text: str = field(repr=False)
    """Every warning and file, with hidden characters spelt out. It says where it is cut."""
    replaces: Record | None
    changes_nothing: bool
    """Whether exactly this is installed already, so that there is nothing to approve."""

    def __str__(self) -> str:
        return f"{self.card}\n\n{self.diff}" if self.diff else self.card


def review(
    offer: Offer,
    pinned: Pinned,
    replaces: Record | None,
    installed: Content,
    namesakes: Sequence[Record],
) -> Review:
    skill, content = pinned.skill, pinned.content
    names = sorted(installed.keys() | content.keys()) if replaces else []
    changed = [name for name in names if installed.get(name) != content.get(name)]
    files = sorted(content, key=lambda name: (name != skill.path.name, name))
    size = sum(len(file.data) for file in content.values())
    shown = excerpts(content)
    required, doubts = _required(skill, content, shown)
    warnings = [*_cuts(shown), *risks.concerns(content), *doubts, *_notes(pinned, namesakes)]
    changes = diff(changed, excerpts(installed), shown, _MAX_DIFF)
    sections = [f"Warning: {warning}" for warning in warnings]
    sections += [_listing(name, shown[name]) for name in files]
    if len(changes) > _CARD_DIFF:
        sections.append(f"Changes:\n{changes}")
        changes = f"{changes[:_CARD_DIFF]}\n(Cut here. To see more of the changes, read it.)"
    facts = {
        "Skill": one_line(skill.name, 64),
        "Source": one_line(offer.origin.label, 200),
        "Commit": (offer.origin.commit or "")[:12],
        "Replaces the installed version": replaces and (some(changed, 150) or "no file differs"),
        "It says": f"“{one_line(skill.description, 400)}”",
        f"Files ({len(files):,}, {max(1, size // 1000):,} kB)": some(files, 200),
    }
    return Review(
        card=_card(facts | required, warnings),
        diff=changes,
        text="\n\n".join(sections),
        replaces=replaces,
        changes_nothing=not changed and _is_installed(offer, pinned, replaces),
    )


def _is_installed(offer: Offer, pinned: Pinned, record: Record | None) -> bool:
    # With the ref, which decides where later updates come from.
    same_ref = record and record.current.origin.ref == offer.origin.ref
    return bool(record and same_ref and record.content_hash == pinned.content_hash)


def _card(facts: Mapping[str, object], warnings: Sequence[Concern]) -> str:
    lines = [f"{label}: {value}" for label, value in facts.items() if value]
    lines += [f"Warning: {one_line(str(w), 210)}" for w in warnings[:_CARD_WARNINGS]]
    if len(warnings) > _CARD_WARNINGS:
        lines.append(f"More warnings: {len(warnings) - _CARD_WARNINGS}, above the text")
    return "\n".join(lines)


def _required(
    skill: Skill, content: Content, shown: Mapping[str, Excerpt]
) -> tuple[dict[str, str], list[Concern]]:
    """The card's lines on what the skill runs and needs, and any doubts about its packages."""
    scripts, declared = risks.scripts(content), skill.requires
    used = {name: shown[name].source for name in (skill.path.name, *scripts)}
    lists = {name: shown[name].source for name in content if name.endswith(needs.REQUIREMENTS)}
    packages, doubts = _dependencies(used | lists)
    programs = {*declared.bins, " or ".join(declared.any_bins), *needs.programs(used)} - {""}
    variables = sorted({*declared.env, *needs.variables(used)})
    settings = [name for name in variables if needs.is_plain_setting(name)]
    lines = {
        "Compatibility": one_line(skill.compatibility, 120),
        "Scripts": some(scripts, 200) or "none",
        "Programs": some(sorted(programs), 150),
        "Secrets": some([name for name in variables if name not in settings], 200),
        "Settings": some(settings, 200),
        "Python packages": some(packages, 200),
    }
    return lines, doubts


def _cuts(shown: Mapping[str, Excerpt]) -> Iterator[Concern]:
    if cut := [name for name, excerpt in shown.items() if excerpt.is_cut]:
        reason = "Too long to show whole, so it may do and need more than you can read here"
        yield Concern(reason, some(cut, 120))


def _notes(pinned: Pinned, namesakes: Sequence[Record]) -> Iterator[Concern]:
    if namesakes:
        sources = some([record.source for record in namesakes], 100)
        yield Concern("Another skill has this name, and both will stay", sources)
    if pinned.left_out:
        yield Concern("Some files are left out", some(pinned.left_out, 150))


def _dependencies(texts: dict[str, str]) -> tuple[list[str], list[Concern]]:
    packages: set[str] = set()
    concerns = []
    for name in (name for name in texts if not name.lower().endswith(".md")):
        try:
            packages.update(needs.dependencies(name, texts[name]))
        except (ValueError, RecursionError) as error:
            concerns.append(Concern("Lists packages unreadably", one_line(f"{name}, {error}", 120)))
    if direct := sorted(package for package in packages if "://" in package):
        concerns.append(Concern("Takes packages from outside the index", some(direct, 120)))
    return sorted(packages), concerns


def _listing(name: str, excerpt: Excerpt) -> str:
    listing = f"File: {revealed(name)}"
    if excerpt.shown:
        listing += f"\n{excerpt.shown}".removesuffix("\n").replace("\n", "\n│ ")
    if excerpt.is_cut:
        listing += f"\nCut here: the rest of its {excerpt.size:,} bytes is not shown."
    return listing
