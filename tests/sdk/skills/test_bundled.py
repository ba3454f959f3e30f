import subprocess
import sys

import pytest

from skillwing.skills import BUNDLED


@pytest.fixture
def todo(tmp_path):
    def todo(*args, code=0):
        command = [sys.executable, "-I", "-S", BUNDLED / "todo/scripts/todo.py", *args]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
        assert done.returncode == code
        return done.stdout + done.stderr

    return todo


@pytest.mark.parametrize(
    ("message", "name"),
    [
        ("Find the todo skill", "todo"),
        ("Where is my to-do file?", "todo"),
        ("add milk to my list of tasks", "todo"),
        ("remember this procedure as a skill", "write-skill"),
        ("can you review this pull request?", "review-pull-request"),
    ],
)
async def test_bundled_skills_load_and_are_found(library_of, message, name):
    library = await library_of({}, BUNDLED)

    assert library.problems == []
    assert library.search(message)[0].name == name


def test_a_to_do_list_from_start_to_finish(todo, tmp_path):
    file = tmp_path / "TODO.md"
    assert todo("list") == f"File: {file}\nNo tasks.\n"
    assert not file.exists()

    todo("add", "Buy caffè", "--call\nAnn", "Post it")
    assert "1. [x] Buy caffè\n2. [ ] --call Ann\n3. [x] Post it" in todo("done", "1, 3")
    todo("undo", "3")
    todo("remove", "2")
    todo("clear")

    assert file.read_text() == "# To do\n\n- [ ] Post it\n"


def test_what_a_person_wrote_in_the_file_stays(todo, tmp_path):
    file = tmp_path / "TODO.md"
    file.write_bytes(b"\xef\xbb\xbf* [X] Old\r\nA note.\r\n  - [ ] Inner")

    todo("done", "2")

    assert file.read_text() == "* [X] Old\nA note.\n  - [x] Inner\n"


@pytest.mark.parametrize("args", [("remove", "1", "2"), ("done", "0"), ("add", " "), ("clean",)])
def test_a_mistake_changes_nothing_and_says_what_to_do(todo, tmp_path, args):
    (tmp_path / "TODO.md").write_text("- [ ] One\n")

    assert todo(*args, code=1).startswith(("There is no task", "Use: list"))
    assert (tmp_path / "TODO.md").read_text() == "- [ ] One\n"
