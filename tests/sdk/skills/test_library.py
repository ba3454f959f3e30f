import asyncio
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skillwing.skills import BUNDLED, SkillError, SkillNotFound
from tests.standins.git import Repository, skill_text, write_files

TEA = {"tea/SKILL.md": skill_text("tea")}
JAM = {"jam/SKILL.md": skill_text("jam")}


def ids(skills):
    return [skill.id for skill in skills]


async def test_the_whole_tree_is_searched_and_each_file_comes_once(library_of, folder):
    files = {
        "SKILL.md": skill_text("a"),
        "b/skill.md": skill_text("b"),
        "b/inner/SKILL.MD": skill_text("c"),
        ".agents/skills/x/y/z/SKILL.md": skill_text("d"),
        "node_modules/e/SKILL.md": skill_text("e"),
        "alias": Path("b"),
        "again/SKILL.md": Path("../b/skill.md"),
        "b/up": Path(".."),
        "loop": Path("loop"),
    }
    library = await library_of(files, folder / "b")

    assert (ids(library), library.problems) == (["a", "b", "c", "d"], [])
    assert library["b"].path == folder / "b/skill.md"


async def test_each_fault_is_reported_while_the_rest_load(library_of, tmp_path):
    files = {
        "plain/SKILL.md": "# Plain",
        "bytes/SKILL.md": b"\x89PNG\xff\0",
        "huge/SKILL.md": skill_text("huge", "x" * 2_000_000),
        "dangling/SKILL.md": Path("nowhere"),
    }
    library = await library_of(TEA | files, tmp_path / "absent", (tmp_path / "gone").as_uri())

    assert ids(library) == ["tea"]
    report = "\n".join(map(str, library.problems))
    for part in (
        "plain/SKILL.md: There is no frontmatter",
        "bytes/SKILL.md: The file is not UTF-8",
        "huge/SKILL.md: The file is over 2 MB",
        "dangling/SKILL.md: It cannot be read",
        "absent: It cannot be read",
        "gone cannot be fetched",
    ):
        assert part in report


async def test_namesakes_are_qualified_and_a_bundled_skill_keeps_its_name(library_of, tmp_path):
    other = write_files(tmp_path / "other", TEA)
    files = {"green/SKILL.md": skill_text("tea"), "todo/SKILL.md": skill_text("todo")}
    library = await library_of(TEA | files, other, BUNDLED)

    assert library["todo"].folder == BUNDLED / "todo"
    assert "mine:todo" in library
    with pytest.raises(SkillNotFound, match="Several") as caught:
        library["tea"]
    assert caught.value.suggestions == ("mine:green", "mine:tea", "other:tea")


async def test_a_name_is_found_in_any_case_and_a_slip_gets_a_suggestion(library_of):
    library = await library_of({"x/SKILL.md": skill_text("Iced Coffee")})

    assert library["iced-coffee"] == library["ICED_COFFEE"] == library["Iced Coffee"]
    with pytest.raises(SkillNotFound, match="Did you mean: Iced Coffee"):
        library["iced-cofee"]


async def test_changes_on_disk_are_noticed_and_only_they_are_parsed(library_of, folder):
    library = await library_of(TEA | JAM | {"rye/SKILL.md": skill_text("rye")})
    edited = skill_text("tea", description="Warms a samovar.")
    write_files(folder, {"tea/SKILL.md": edited, "jam/SKILL.md": None})
    write_files(folder, {"oat/SKILL.md": skill_text("oat")})

    await library.refresh()

    assert (ids(library), library.files_parsed) == (["oat", "rye", "tea"], 3 + 2)
    assert (ids(library.search("samovar")), library.search("jam")) == (["tea"], [])


async def test_a_large_library_refreshes_without_holding_up_the_caller(library_of, monkeypatch):
    monkeypatch.setattr("skillwing.skills.library._REST_PER_SCAN", 0)
    library = await library_of({f"{n}/SKILL.md": skill_text(f"s{n}") for n in range(60)})
    library["s0"].path.unlink()
    running = asyncio.all_tasks()

    await library.refresh_soon()

    assert "s0" in library
    await asyncio.gather(*asyncio.all_tasks() - running)
    assert "s0" not in library


async def test_a_restart_parses_nothing_and_loses_nothing(library_of):
    needy = skill_text("jam", extra="allowed-tools: Read\nrequires:\n  bins: [pan]\n")
    first = await library_of(TEA | {"jam/SKILL.md": needy, "bad/SKILL.md": "x"})

    second = await library_of({})

    assert (first.files_parsed, second.files_parsed) == (3, 0)
    assert (list(second), second.problems) == (list(first), first.problems)
    assert ids(second.search("chore", ["jam"])) == ["jam", "tea"]


async def test_a_damaged_index_is_built_again(library_of, tmp_path):
    (await library_of(TEA)).close()
    [index] = tmp_path.glob("cache/*.sqlite3")
    index.write_bytes(b"not a database" * 100)

    assert ids((await library_of({})).search("chore")) == ["tea"]


async def test_a_repository_changes_only_on_update_and_works_offline(library_of, tmp_path):
    repo = Repository(tmp_path / "repo", TEA)
    await library_of({}, repo.url)
    repo.commit(JAM)
    library = await library_of({}, repo.url)
    assert ids(library) == ["tea"]

    await library.update()
    assert ids(library) == ["jam", "tea"]

    shutil.rmtree(repo.folder)
    await library.update()
    assert (ids(library), len(library.problems)) == (["jam", "tea"], 1)
    assert ids(await library_of({}, repo.url)) == ["jam", "tea"]


async def test_adding_gives_the_new_skills_or_the_cause(library_of, tmp_path):
    library, repo = await library_of({}), Repository(tmp_path / "repo", TEA | JAM)

    assert ids(await library.add(f"{repo.url}@jam")) == ["jam"]
    with pytest.raises(SkillError, match="no skill named 'rye'"):
        await library.add(f"{repo.url}@rye")
    with pytest.raises(SkillError, match="no frontmatter"):
        await library.add(write_files(tmp_path / "bad", {"SKILL.md": "x"}))
    assert (ids(library), library.problems) == (["jam"], [])


async def test_an_inline_skill_is_searchable_and_replaced_by_name(library_of):
    library = await library_of({})
    await library.add_inline("../tea", "Brews: tea", "Steep.")

    skill = await library.add_inline("../tea", "Warms a samovar", "Boil.")

    assert list(library) == library.search("samovar") == [skill]
    assert await skill.instructions() == "Boil."
    with pytest.raises(SkillError, match="description is missing"):
        await library.add_inline("jam", " ", "Stir.")


def test_importing_skills_loads_nothing_heavy():
    code = "import sys, skillwing.skills, skillwing.skills.install; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert not {"yaml", "frontmatter", "httpx", "aiohttp", "filelock", "google.genai"} & {*loaded}
