import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LINKED = {"skills": "skillwing/bundled", "migrations": "skillwing_bot/migrations"}


def build(source, target, into):
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", into]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    (built,) = into.iterdir()
    return built


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    with zipfile.ZipFile(build(ROOT, "wheel", tmp_path_factory.mktemp("wheel"))) as archive:
        yield archive


@pytest.mark.parametrize("folder", LINKED)
def test_the_wheel_holds_the_linked_folders(wheel, folder):
    files = [p for p in (ROOT / folder).rglob("*") if p.is_file() and p.suffix != ".pyc"]

    assert files
    for file in files:
        packed = f"{LINKED[folder]}/{file.relative_to(ROOT / folder)}"
        assert wheel.read(packed) == file.read_bytes()


def test_the_wheel_holds_two_typed_packages_and_nothing_else(wheel):
    tops = {name.partition("/")[0] for name in wheel.namelist() if ".dist-info/" not in name}

    assert tops == {"skillwing", "skillwing_bot"}
    assert {f"{top}/py.typed" for top in tops} <= set(wheel.namelist())


def test_the_sdist_builds_the_same_wheel(wheel, tmp_path):
    sdist = build(ROOT, "sdist", tmp_path / "sdist")
    with tarfile.open(sdist) as archive:
        assert all(member.isfile() for member in archive)
    subprocess.run(["tar", "xzf", sdist], cwd=tmp_path, check=True)

    rebuilt = build(next(tmp_path.glob("skillwing-*")), "wheel", tmp_path / "wheel")

    with zipfile.ZipFile(rebuilt) as archive:
        assert sorted(archive.namelist()) == sorted(wheel.namelist())


def test_the_docker_context_builds_the_same_wheel(wheel, tmp_path):
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    context = tmp_path / "context"
    context.mkdir()
    for name in (line[1:] for line in lines if line.startswith("!")):
        if (ROOT / name).is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / name, context / name, symlinks=True, ignore=ignore)
        else:
            shutil.copy(ROOT / name, context)

    with zipfile.ZipFile(build(context, "wheel", tmp_path / "wheel")) as archive:
        assert sorted(archive.namelist()) == sorted(wheel.namelist())
