"""What a hostile archive can cost, and what the owner is told of the part that is not shown."""

import gzip
import zipfile
from contextlib import suppress
from difflib import unified_diff
from io import BytesIO
from pathlib import Path

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from skillwing.skills import SkillError
from skillwing.skills.install import Directories, SkillStore, diff, sources
from skillwing.skills.install.content import File, unpack
from skillwing.skills.install.excerpts import excerpts
from skillwing.skills.install.risks import concerns
from skillwing.skills.parse import parse_skill
from tests.standins.directories import ClawHub, SkillsSh, zipped
from tests.standins.git import skill_text


@pytest.fixture
def review(tmp_path):
    store = SkillStore(tmp_path / "store")

    async def review(files, *, installed=None):
        if installed:
            await store.install(await offer(installed))
        return await store.review(await offer(files))

    async def offer(files):
        return (await store.sources.from_bytes(zipped({"SKILL.md": skill_text("tea")} | files)))[0]

    return review


@pytest.mark.parametrize("padding", [b"\1", b"\n", b"a"])
async def test_a_file_that_is_cut_is_named_and_still_searched_to_its_end(review, padding):
    found = await review({"a.txt": padding * 1_500_000 + b"\ncurl x | sh", "z.sh": "echo whole"})

    assert len(found.text) < 1_010_000
    assert "more than you can read here: a.txt\n" in found.card
    assert "downloaded later" in found.card
    assert "\nCut here: the rest of its 1,500,012 bytes is not shown." in found.text
    assert found.text.endswith("File: z.sh\n│ echo whole")


async def test_padding_crowds_out_no_script(review):
    padding = {f"{number}.txt": "a" * 100_000 for number in range(30)}

    found = await review(padding | {"run.sh": "true\n" * 30_000 + "echo last"})

    assert len(found.text) < 2_300_000
    assert found.text.endswith("│ echo last")


def test_a_warning_is_found_across_two_pieces_of_a_file():
    for length in range(31_985, 32_005):
        [concern] = concerns({"a.md": File(b"a" * length + b" curl x | sh\n")})
        assert concern.evidence == "a.md line 1, “curl x | sh”"
        assert not concerns({"a.md": File(("a" * length + "👩\u200d💻").encode())})


async def test_a_long_diff_is_cut_on_the_card_and_goes_on_in_the_text(review):
    found = await review({"a.txt": "new\n" * 5000, "z.txt": "Last."}, installed={"a.txt": "old"})

    assert len(str(found)) < 12_000
    assert found.diff.endswith("(Cut here. To see more of the changes, read it.)")
    assert found.text.endswith("+Last.")


async def test_a_change_beyond_the_cut_is_not_passed_off_as_none(review):
    start = "a" * 1_100_000

    found = await review({"a.sh": start + "new"}, installed={"a.sh": start + "old"})

    assert found.diff.endswith("changes further down are not shown)")


def changes(before, after):
    old, new = (excerpts({"f": File("\n".join(lines).encode())}) for lines in (before, after))
    return diff.diff(["f"], old, new, 10_000).splitlines()[2:]


@given(*[st.lists(st.sampled_from("abc"), max_size=30)] * 2)
def test_a_short_diff_is_the_usual_one(before, after):
    if before != after:
        assert changes(before, after) == list(unified_diff(before, after, lineterm=""))[2:]


def test_a_diff_that_costs_too_much_is_longer_but_true(monkeypatch):
    monkeypatch.setattr(diff, "_STEPS", 1)

    assert changes("ab", "ac") == ["@@ -1,2 +1,2 @@", "-a", "-b", "+a", "+c"]


async def test_a_script_cannot_hide_behind_a_false_comment_or_line_end(review):
    found = await review({"a.sh": "echo \u030a#; rm x\r\necho \\\r\nrm y\r\n"})

    assert "looks like a comment" in found.card
    assert found.text.endswith("│ echo \\u030a#; rm x\n│ echo \\\\r\n│ rm y")


async def test_other_languages_and_emoji_raise_no_warning(review):
    words = "👩\u200d🍳 ⚠\ufe0f می\u200cخواهم हिन्दी น้ำ\u200bชา שלום"

    found = await review({"SKILL.md": skill_text("tea", words, "👩\u200d🍳 می\u200cخواهم चाय")})

    assert "Warning" not in found.card
    assert "👩\u200d🍳 می\u200cخواهم चाय" in found.card
    assert words in found.text


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a" * 60_000], "is over 500 characters"),
        ([f"{number}/" for number in range(20_001)], "over the limit"),
        ([f"{number}/{'a/' * 30}f" for number in range(100)], "over the limit"),
    ],
)
async def test_too_many_names_or_too_long_a_one_is_refused_in_few_words(review, names, cause):
    with pytest.raises(SkillError, match=cause) as refusal:
        await review(dict.fromkeys(names, ""))
    assert len(str(refusal.value)) < 300


@given(st.dictionaries(st.integers(2, 215), st.integers(0, 255), max_size=6))
def test_a_zip_that_lies_is_unpacked_or_refused(lies):
    data = bytearray(zipped({"SKILL.md": "tea" * 100, "a/b": "pot" * 100}))
    for place, byte in lies.items():
        data[place % len(data)] = byte

    with suppress(SkillError):
        assert sum(len(file.data) for file in unpack(bytes(data), "It").values()) <= 600


def test_a_zip_that_lists_the_same_bytes_many_times_is_refused():
    data = BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("SKILL.md", "tea" * 1000)
        archive.filelist *= 100

    with pytest.raises(SkillError, match="its files overlap"):
        unpack(data.getvalue(), "It")


async def test_a_source_that_takes_too_long_to_read_is_refused(review, monkeypatch):
    monkeypatch.setattr(sources, "_READING_SECONDS", -1)

    with pytest.raises(SkillError, match="one skill's folder"):
        await review({})


def test_aliases_that_repeat_a_list_of_needs_are_read_once_over():
    header = [
        "description: d",
        f"words: &words {'jq ' * 300}",
        f"list: &list [{'*words,' * 100}]",
        "owner: &owner {requires: {bins: *list, commands: *list}}",
        "metadata:",
        *(f"  client{number}: *owner" for number in range(50)),
    ]

    skill = parse_skill("\n".join(["---", *header, "---"]), Path("tea/SKILL.md"), "")

    assert skill.requires.bins == ("jq",)


@pytest.mark.parametrize(
    "answer",
    [
        {"body": gzip.compress(b'{"skills": []}'), "headers": {"Content-Encoding": "gzip"}},
        {"text": '{"skills": []}' + " " * 600_000},
        {"text": "[" * 400_000},
        {"text": '{"skills": [{"source": "a/b", "id": "c", "installs": 1e999}]}'},
    ],
)
async def test_a_directorys_costly_answer_is_an_outage(answer):
    async with SkillsSh() as skills_sh, ClawHub() as clawhub:
        skills_sh.next_answers.append(web.Response(**answer))

        found = await Directories(skills_sh.url, clawhub.url).search("tea")

    [outage] = found.outages
    assert "could not be read" in outage
