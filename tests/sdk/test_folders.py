import os
from pathlib import Path

import pytest

from skillwing.sandbox import folders
from tests.standins.git import write_files


def fail(path, error):
    raise error


def test_a_walk_follows_no_link(tmp_path):
    write_files(tmp_path, {"root/b/c": "", "root/a": "", "outside/secret": ""})
    (tmp_path / "root/link").symlink_to(tmp_path / "outside")
    (tmp_path / "root/loop").symlink_to("loop")

    down = [entry.path for entry in folders.walk(tmp_path / "root", fail)]
    up = [entry.path for entry in folders.walk(tmp_path / "root", fail, contents_first=True)]

    assert down == ["a", "b", "b/c", "link", "loop"]
    assert up == ["a", "b/c", "b", "link", "loop"]
    with pytest.raises(OSError):
        folders.open_path(tmp_path / "root/link/secret", os.O_RDONLY)


def test_a_folder_that_moves_away_does_not_take_the_walk_along(tmp_path):
    write_files(tmp_path, {"root/a/b": "", "root/z": "mine", "outside/z": "secret"})
    read = []

    for entry in folders.walk(tmp_path / "root", fail):
        if entry.path == "a/b":
            (tmp_path / "root/a").rename(tmp_path / "outside/a")
        if entry.name == "z":
            with os.fdopen(entry.open()) as file:
                read.append(file.read())

    assert read == ["mine"]


def test_a_tree_of_any_depth_is_removed(tmp_path):
    root = tmp_path / "root"
    os.close(folders.open_path(root / Path(*["d"] * 3000, "file"), os.O_WRONLY | os.O_CREAT))
    (root / "shut").mkdir(mode=0)

    folders.remove(root)

    assert not root.exists()
