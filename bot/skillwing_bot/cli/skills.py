"""`skillwing skills`: what /skills does in a chat, from a shell and with no credentials."""

import argparse
import io
import json
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import zip_longest
from secrets import token_hex

from skillwing.skills import Skill, SkillError, SkillLibrary
from skillwing.skills.install import Offer, Offers, Record, Review, SkillStore
from skillwing.text import one_line, slug
from skillwing_bot.settings import Settings
from skillwing_bot.skills import open_skills
from skillwing_bot.terminal.signals import interruptible


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str) -> argparse.ArgumentParser:
        method = getattr(_Shell, f"do_{name}")
        command = actions.add_parser(name, help=method.__doc__, description=method.__doc__)
        command.set_defaults(action=method)
        return command

    action("list").add_argument("--json", action="store_true", help="print an array of objects")
    action("search").add_argument("keywords", nargs="+")
    add = action("add")
    add.add_argument("source", help="owner/repo[@skill], a git address, clawhub:slug or a path")
    add.add_argument("--all", action="store_true", help="take every skill that the source has")
    update = action("update")
    update.add_argument("name", nargs="?", help="by default, every skill")
    for command in (add, update):
        command.add_argument("-y", "--yes", action="store_true", help="approve without asking")
    action("rollback").add_argument("name")
    action("remove").add_argument("name")
    action("repair")
    action("check").add_argument("path", nargs="?", help="by default, the whole library")


async def run(args: argparse.Namespace, settings: Settings) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Skills hold text that a locale may lack.
    library, store = await open_skills(settings)
    with closing(library):
        shell = _Shell(args, settings, library, store)
        await args.action(shell)
        return int(shell.failed)


@dataclass
class _Shell:
    args: argparse.Namespace
    settings: Settings
    library: SkillLibrary
    store: SkillStore
    failed: bool = False

    async def do_list(self) -> None:
        """List every skill"""
        _warn(self.library.problems)
        if self.args.json:
            rows = [
                {"name": skill.name, "description": skill.description, "path": str(skill.path)}
                for skill in self.library
            ]
            print(json.dumps(rows, indent=2))
        else:
            self._show(self.library)

    async def do_search(self) -> None:
        """Search the library and the public directories"""
        query = " ".join(self.args.keywords)
        self._show(found := self.library.search(query, limit=10))
        if not found:
            print("No skill in the library matches.")
        if self.settings.skill_directories:
            listings = await self.store.sources.directories.search(query)
            _warn(listings.outages)
            if listings:
                print("\nTo install one of these, run: skillwing skills add SOURCE")
            for listing in listings:
                print(f"{listing.source}\n    {listing.summary or listing.name}")

    async def do_add(self) -> None:
        """Review a skill and install it"""
        offered = await self.store.sources.fetch(self.args.source)
        _warn(offered.problems)
        several = len(offered) > 1 and not self.args.all
        await self._install(self._choose(offered) if several else offered)

    async def do_update(self) -> None:
        """Review and install newer versions"""
        name = self.args.name
        fetched: dict[object, Offers] = {}
        updates = []
        for record in [self._installed(name)] if name else self.store.records():
            try:
                if update := await self.store.update_for(record, fetched):
                    updates.append(update)
                else:
                    print(f"{record.name} is up to date.")
            except SkillError as error:
                self._fail([error])
        await self._install(updates)
        if not name and self.settings.telegram_skills:
            await self.library.update()
            self._fail(self.library.problems)
            print("A running bot takes up changes to git sources in TELEGRAM_SKILLS at a restart.")

    async def do_rollback(self) -> None:
        """Go back to a skill's previous version"""
        record = await self.store.rollback(self._installed(self.args.name))
        print(f"{record.name} is back at {record.revision}.")

    async def do_remove(self) -> None:
        """Remove an installed skill"""
        await self.store.remove(self._installed(self.args.name))
        print(f"Removed {self.args.name}.")

    async def do_repair(self) -> None:
        """Mend the store of installed skills, deleting nothing"""
        name = time.strftime(f"replaced-%Y-%m-%d-skills-{token_hex(3)}")
        for line in await self.store.repair(self.settings.data_dir / name):
            print(one_line(line, 1000))
        if damage := await self.store.damage():
            self._fail([damage])
        else:
            print("The skill store is whole.")

    async def do_check(self) -> None:
        """Say which skills cannot load, and why"""
        if not self.args.path:
            if damage := await self.store.damage():
                self._fail([damage])
            self._report(self.library)
            return
        with closing(await SkillLibrary.open([self.args.path])) as library:
            self._report(library)
            if not library and not library.problems:
                self._fail([f"{self.args.path} holds no SKILL.md. Check the path."])

    def _report(self, library: SkillLibrary) -> None:
        self._fail(library.problems)
        for skill in library:
            if missing := skill.missing_programs():
                _warn([f"{skill.id} needs programs that are not installed: {', '.join(missing)}"])
        print(f"Skills that load: {len(library)}. Problems: {len(library.problems)}.")

    def _show(self, skills: Iterable[Skill]) -> None:
        for skill in skills:
            record = self.store.record(skill)
            notes = [record.source if record else skill.source]
            notes += ["one chat only"] if record and record.scope is not None else []
            notes += ["disabled"] if self.store.disabled(skill) else []
            print(one_line(f"{skill.id} ({', '.join(notes)})", 500))
            print(f"    {one_line(skill.description, 96)}")

    def _choose(self, offered: list[Offer]) -> list[Offer]:
        numbered = {str(number): offer for number, offer in enumerate(offered, 1)}
        for number, offer in numbered.items():
            print(f"{number:>4}  {offer.name}: {one_line(offer.description, 70)}")
        advice = "Give numbers from the list, name one as SOURCE@NAME, or pass --all."
        answer = "" if self.args.yes else _ask("Which numbers? ", advice)
        numbers = answer.replace(",", " ").split()
        if not numbers or not numbered.keys() >= {*numbers}:
            raise SkillError(f"That source has {len(offered)} skills. {advice}")
        return [numbered[number] for number in numbers]

    async def _install(self, offers: Sequence[Offer]) -> None:
        # What a person approves is installed at once, since they may break off at the next.
        for batch in _batches(offers) if self.args.yes else [[offer] for offer in offers]:
            approved = [offer for offer in batch if await self._review(offer)]
            for record in await self.store.install_all(approved):
                print(f"Installed {one_line(record.name, 128)}.")

    async def _review(self, offer: Offer) -> bool:
        """Whether the offer is to be installed."""
        try:
            review = await self.store.review(offer)
            if review.changes_nothing:
                print(f"{offer.name} is up to date.")
                return False
            print(review, end="\n\n")
            if not (self.args.yes or _approves(review)):
                raise SkillError(f"{offer.name} was not approved, so nothing changed.")
        except SkillError as error:
            self._fail([error])
            return False
        return True

    def _installed(self, name: str) -> Record:
        # By name too, for a skill that no longer loads or that shares a bundled skill's name.
        skill = self.library.get(name)
        return (skill and self.store.record(skill)) or self.store.find(name)

    def _fail(self, faults: Iterable[object]) -> None:
        for fault in faults:
            _warn([fault])
            self.failed = True


def _batches(offers: Sequence[Offer]) -> Iterator[list[Offer]]:
    """No two namesakes in one, so that each one's card can mention the other."""
    namesakes: defaultdict[str, list[Offer]] = defaultdict(list)
    for offer in offers:
        namesakes[slug(offer.name)].append(offer)
    return (list(filter(None, batch)) for batch in zip_longest(*namesakes.values()))


def _warn(faults: Iterable[object]) -> None:
    for fault in faults:
        print(one_line(str(fault), 1000), file=sys.stderr)


def _approves(review: Review) -> bool:
    question = "Install? [y]es, [N]o, [r]ead it first: "
    while (answer := _ask(question, "Pass --yes to approve.")) in ("r", "read"):
        print(review.text, end="\n\n")
    return answer in ("y", "yes")


def _ask(question: str, advice: str) -> str:
    try:
        with interruptible():
            return input(question).strip().lower()
    except EOFError:
        raise SkillError(f"There is no terminal to answer from. {advice}") from None
