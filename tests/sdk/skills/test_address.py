from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillwing.skills.address import GitAddress, parse_address
from skillwing.skills.errors import SkillError

HUB = "https://github.com/o/r"
LAB = "https://gitlab.com/g/sub/r"
AZURE = "https://dev.azure.com/org/p/_git/r"
FORMS = {
    "o/r": GitAddress(HUB),
    " <o/r>\n": GitAddress(HUB),
    "github:o/r": GitAddress(HUB),
    "github.com/o/r/": GitAddress(HUB),
    "http://www.GitHub.com/o/r.git": GitAddress(HUB),
    f"{HUB}?tab=readme-ov-file#readme": GitAddress(HUB),
    "o/r.js": GitAddress(f"{HUB}.js"),
    "o/r/a/b": GitAddress(HUB, subpath="a/b"),
    "o/r/skills/@scope": GitAddress(HUB, subpath="skills/@scope"),
    "o/r@pdf": GitAddress(HUB, skill="pdf"),
    "o/r#feature/x": GitAddress(HUB, "feature/x"),
    "o/r/a#v1@pdf": GitAddress(HUB, "v1", "a", "pdf"),
    f"{HUB}/tree/dev": GitAddress(HUB, "dev"),
    f"{HUB}/tree/dev/my%20skills/a": GitAddress(HUB, "dev", "my skills/a"),
    f"{HUB}/blob/dev/a/SKILL.md?plain=1#L4": GitAddress(HUB, "dev", "a"),
    f"{HUB}/archive/refs/tags/v1.2.zip": GitAddress(HUB, "v1.2"),
    "https://raw.githubusercontent.com/o/r/dev/a/skill.md": GitAddress(HUB, "dev", "a"),
    "https://raw.githubusercontent.com/o/r/refs/heads/dev/SKILL.md": GitAddress(HUB, "dev"),
    "https://skills.sh/o/r/pdf": GitAddress(HUB, skill="pdf"),
    "git@host:o/r.git": GitAddress("git@host:o/r.git"),
    "git@host:o/r.git@pdf": GitAddress("git@host:o/r.git", skill="pdf"),
    "ssh://git@host:2222/o/r.git#v1": GitAddress("ssh://git@host:2222/o/r.git", "v1"),
    "gitlab:g/sub/r": GitAddress(LAB),
    f"{LAB}/-/tree/dev/a?ref_type=heads": GitAddress(LAB, "dev", "a"),
    f"{AZURE}?path=/a/b&version=GBdev": GitAddress(AZURE, "dev", "a/b"),
    "file:///srv/r#:a@pdf": GitAddress("file:///srv/r", None, "a", "pdf"),
}


@pytest.mark.parametrize(("text", "address"), FORMS.items())
def test_each_form_and_its_label_name_the_same_place(text, address):
    assert parse_address(text) == address
    assert parse_address(address.label) == address


def test_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my/skills").mkdir(parents=True)

    assert parse_address("my/skills") == Path("my/skills")
    assert parse_address("./absent") == Path("absent")
    assert parse_address("~/skills") == Path.home() / "skills"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "pdf",
        "--help",
        "ext::true",
        "ftp://host/r",
        "o/r#--all",
        "o/r/a/../../b",
        f"{HUB}/tree/dev/%2e%2e/x",
        "o/r\nCommit: x",
        "https://github.com/o",
        "https://example.com/skill.zip",
    ],
)
def test_anything_else_is_refused_with_the_forms_that_work(text):
    with pytest.raises(SkillError, match="Give owner/repo"):
        parse_address(text)


@given(
    st.sampled_from(["https://", "ssh://", "ftp://", ""]),
    st.text("/#?@:[]% a1", max_size=3),
    st.sampled_from(["github.com/o/r", "host/o/r.git#v1", "host", "host/r#-x"]),
)
def test_a_typed_password_is_never_shown(scheme, awkward, rest):
    try:
        address = parse_address(f"{scheme}me:hunter{awkward}hunter@{rest}")
        shown = f"{address!r} {address.label}"
    except SkillError as error:
        shown = str(error)
    assert "hunter" not in shown


@given(st.sampled_from(list(FORMS)), st.integers(0, 60), st.text(max_size=6))
def test_a_slip_gives_an_address_or_a_skill_error(form, at, slip):
    with suppress(SkillError):
        address = parse_address(form[:at] + slip + form[at:])
        assert isinstance(address, Path) or address.label.isprintable()
