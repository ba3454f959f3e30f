import json
import shutil

import pytest

from skillwing.skills import SkillError
from skillwing.skills.install import SkillStore
from tests.sdk.skills.test_install import bodies, teach
from tests.standins.git import skill_text, write_files


def write_manifest(text):
    return lambda root: (root / "manifest.json").write_text(text)


def edit(pattern):
    return lambda root: [file.write_text("Edited.") for file in root.glob(pattern)]


MANIFESTS = {
    "missing": lambda root: (root / "manifest.json").unlink(),
    "empty": write_manifest(""),
    "cut": write_manifest('{"format": 1, "skills": [{'),
    "no fields": write_manifest("{}"),
    "a list": write_manifest("[]"),
    "no skills": write_manifest('{"format": 1, "skills": []}'),
    "a bad slot": write_manifest(json.dumps({"format": 1, "skills": [], "pending": ["../x"]})),
}
FOLDERS = {
    "no versions": lambda root: shutil.rmtree(root / "versions"),
    "nothing installed": lambda root: shutil.rmtree(root / "installed"),
    "changed versions": edit("versions/*/SKILL.md"),
    "garbled installed": edit("installed/*/*/SKILL.md"),
}


def files(root):
    found = (path for path in root.rglob("*") if path.is_file() and path.name != "lock")
    return {path: path.read_bytes() for path in found}


@pytest.fixture
async def store(tmp_path):
    store = SkillStore(tmp_path / "store", staging=tmp_path / "staging")
    await teach(store, "Steep.", "a")
    await teach(store, "Boil.", "a")
    return store


@pytest.mark.parametrize("damage", MANIFESTS | FOLDERS)
async def test_damage_is_named_deletes_nothing_and_is_repaired(store, tmp_path, damage):
    (MANIFESTS | FOLDERS)[damage](root := tmp_path / "store")
    before, slots = files(root), [record.slot for record in store.records()]

    await store.reload()
    await SkillStore(root).reload()
    assert "skillwing skills repair" in await store.damage()
    assert files(root) == before

    await store.repair(tmp_path / "aside")

    assert await store.damage() is None
    assert [record.slot for record in store.records()] == slots
    assert (await bodies(store, "a"), await bodies(store, "b")) == (["Boil."], [])


@pytest.mark.parametrize("damage", MANIFESTS)
async def test_without_a_spare_copy_a_taught_skill_comes_back_hidden(store, tmp_path, damage):
    MANIFESTS[damage](root := tmp_path / "store")
    (root / "manifest.spare.json").unlink()
    before, store = files(root), SkillStore(root, staging=tmp_path / "staging")

    with pytest.raises(SkillError, match="is damaged"):
        await teach(store, "Over it.")
    assert files(root) == before

    await store.repair(tmp_path / "aside")

    assert await bodies(store, "a") == []
    await store.share(store.find("tea"))
    assert await bodies(store, "a") == ["Boil."]
    assert any(b"Steep." in data for data in files(tmp_path / "aside").values())


async def test_an_edit_or_a_file_that_a_script_left_is_no_damage(store, tmp_path):
    [record] = store.records()
    changes = {"SKILL.md": skill_text("tea", "Brew."), "state/seen.json": "[]"}
    write_files(store.folder / record.slot, changes)

    assert await store.damage() is None
    assert await store.repair(tmp_path / "aside") == []
    assert await bodies(store, "a") == ["Brew."]


async def test_a_newer_manifest_is_not_repaired(store, tmp_path):
    write_manifest('{"format": 2}')(tmp_path / "store")

    with pytest.raises(SkillError, match="Upgrade"):
        await store.repair(tmp_path / "aside")
