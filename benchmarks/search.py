"""Quality and speed of skill search: python benchmarks/search.py CORPUS

CORPUS is a folder with two files of JSON lines. catalogue.jsonl has each skill's repo, path, name,
description and body. queries-dev.jsonl has each query's kind, query, keywords and acceptable
skills (repo and path).
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from skillwing.skills import SkillLibrary, SkillSet, format_skill

LARGE = 10_000
Rows = list[dict[str, Any]]


def read_lines(path: Path) -> Rows:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def write_skills(folder: Path, catalogue: Rows, count: int) -> None:
    """Past the end of the catalogue it repeats, under new names."""
    for number, entry in enumerate(islice(cycle(catalogue), count)):
        copy = number // len(catalogue)
        name = f"{entry['name']}-v{copy}" if copy else entry["name"]
        path = folder / str(copy) / entry["repo"] / entry["path"]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(format_skill(name, entry["description"], entry["body"]), encoding="utf-8")


def acceptable(query: dict[str, Any], folder: Path) -> set[Path]:
    return {folder / "0" / skill["repo"] / skill["path"] for skill in query["acceptable"]}


def report_quality(library: SkillLibrary, folder: Path, queries: Rows) -> None:
    for title, with_keywords in (("Message and keywords", True), ("Message alone", False)):
        hits = defaultdict(list)
        for query in queries:
            found = library.search(query["query"], query["keywords"] if with_keywords else ())
            good = [skill.path in acceptable(query, folder) for skill in found]
            for kind in (query["kind"], "all"):
                hits[kind].append((any(good[:1]), any(good)))
        print(f"{title}: hit@1 / hit@5")
        for kind in sorted(hits, key=lambda kind: (kind == "all", kind)):
            first, top = (statistics.mean(column) for column in zip(*hits[kind], strict=True))
            print(f"  {kind:14} {len(hits[kind]):4} {first:7.1%} {top:7.1%}")


async def report_hints(library: SkillLibrary, folder: Path, queries: Rows) -> None:
    skills, hinted, right = SkillSet(library), 0, 0
    for query in queries:
        hinted += bool(await skills.hints(query["query"]))
        shown = {candidate.skill.path for candidate in skills.considered if candidate.shown}
        right += bool(shown & acceptable(query, folder))
    print(f"Hints: for {hinted} of {len(queries)} messages, with a right skill for {right}")


def spread(times: list[float]) -> str:
    median, high = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    return f"median {median * 1000:.1f} ms, 95th percentile {high * 1000:.1f} ms"


def report_speed(library: SkillLibrary, queries: Rows) -> None:
    for title, with_keywords in (("message and keywords", True), ("message alone", False)):
        times = []
        for query in queries * 3:
            began = time.perf_counter()
            library.search(query["query"], query["keywords"] if with_keywords else ())
            times.append(time.perf_counter() - began)
        print(f"  search, {title}: {spread(times)}")


async def report_turn(folder: Path, queries: Rows) -> None:
    skills, times = SkillSet(await SkillLibrary.open([folder])), []
    for query in queries * 3:
        began = time.perf_counter()
        await skills.instructions()
        await skills.hints(query["query"])
        times.append(time.perf_counter() - began)
    print(f"  {len(skills):6,} skills: {spread(times)}")


async def report_large(folder: Path, cache: Path, queries: Rows) -> None:
    print(f"{LARGE:,} skills")
    for title in ("first start", "restart"):
        began = time.perf_counter()
        library = await SkillLibrary.open([folder], cache=cache)
        print(f"  {title}: {time.perf_counter() - began:.2f} s, {library.files_parsed} parsed")
    assert len(library) == LARGE
    began = time.perf_counter()
    await library.refresh()
    print(f"  refresh: {time.perf_counter() - began:.2f} s")
    report_speed(library, queries)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    corpus = parser.parse_args().corpus
    catalogue = read_lines(corpus / "catalogue.jsonl")
    queries = read_lines(corpus / "queries-dev.jsonl")
    with tempfile.TemporaryDirectory() as scratch:
        small, large, cache = (Path(scratch, name) for name in ("small", "large", "cache"))
        write_skills(small, catalogue, len(catalogue))
        library = await SkillLibrary.open([small])
        print(f"{len(library):,} skills, {len(queries)} queries")
        report_quality(library, small, queries)
        await report_hints(library, small, queries)
        write_skills(large, catalogue, LARGE)
        await report_large(large, cache, queries)
        print("Instructions and hints, for each turn")
        for count in (3, 50, 1000):
            write_skills(folder := Path(scratch, str(count)), catalogue, count)
            await report_turn(folder, queries)
        await report_turn(large, queries)


if __name__ == "__main__":
    asyncio.run(main())
