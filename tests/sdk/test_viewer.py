import base64
import os
import re
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillwing import (
    MAX_MEDIA_BYTES,
    Capability,
    LocalModel,
    Media,
    Subagent,
    ToolEnded,
    ask,
    errors,
    viewer,
)
from skillwing.sandbox import Sandbox
from skillwing.sandbox.masking import Masker
from skillwing.testing import calls, fails, says
from tests.sdk.support import new_agent_fixture, seen  # noqa: F401
from tests.standins.git import write_files

KEY = "sk-Zq81LmWx0Tb7Yv3NcQ"
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
PDF = b"%PDF-1.4\n1 0 obj\n<< /Type /Catalog >>\nendobj\n%%EOF\n"
MEDIA = {
    "image/png": PNG,
    "image/jpeg": b"\xff\xd8\xff\xe0\0\x10JFIF\0\xff\xda\0\xff\xd9",
    "application/pdf": PDF,
    "audio/ogg": b"OggS\0\2OpusHead",
    "audio/mpeg": b"ID3\4\0\0\xff\xfb",
    "audio/wav": b"RIFF\x24\0\0\0WAVEfmt \0data\0",
    "audio/mp4": b"\0\0\0\x18ftypisom\0moov\0hdlr" + bytes(8) + b"soun",
    "video/mp4": b"\0\0\0\x18ftypisom" + bytes(10_000) + b"moov\0hdlr" + bytes(8) + b"vide",
}
FOOTER = re.compile(r"\n\[[\d,]+ more bytes. For the next page, pass ContentOffset=(\d+).\]\Z")


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def agent(new_agent, workspace):
    return new_agent(
        capabilities=[Capability.VIEW_FILE], workspace=workspace, secrets=lambda: [KEY]
    )


@pytest.fixture
def view(agent, model, workspace):
    """Has the model view a file, which is first written if its content is given."""

    async def view(name, content=None, **arguments):
        if content is not None:
            (workspace / name).write_bytes(content)
        model.script(calls("view_file", AbsolutePath=str(workspace / name), **arguments))
        model.script(says("Seen."))
        await agent.ask("Look")
        return seen(agent, ToolEnded)[-1]

    return view


async def test_lines_are_numbered_and_can_be_chosen(view):
    assert (await view("a", b"one\ntwo\nthree\n")).output == "1: one\n2: two\n3: three"
    assert (await view("a", StartLine=3)).output == "3: three"
    assert (await view("a", StartLine=2, EndLine=2)).output.startswith("2: two\n[6 more bytes.")
    assert "after 14 bytes, in line 3" in (await view("a", StartLine=4)).output
    assert "after 14 bytes" in (await view("a", ContentOffset=10**15)).output
    assert "Raise EndLine" in (await view("a", StartLine=3, EndLine=2)).output


@pytest.mark.parametrize("piece", ["a line\n", "\n", "密", '"\x01', "<&>"])
async def test_a_page_reaches_the_model_whole_and_says_how_to_go_on(view, model, piece):
    page = await view("long", piece.encode() * 100_000)

    assert FOOTER.search(page.output)
    assert page.output.rpartition("\n")[2] in model.requests[-1].results[-1]


@given(
    st.lists(st.sampled_from(["\n", "\r\n", "é密🙂", "word ", "x" * 150, KEY]), min_size=1),
    st.integers(8, 200),
)
def test_the_pages_add_up_to_the_file_without_its_secrets(tmp_path_factory, pieces, page_bytes):
    path = tmp_path_factory.getbasetemp() / "pages"
    path.write_bytes("".join(pieces).encode())
    lines, offset = {}, 0

    with pytest.MonkeyPatch.context() as patch, path.open("rb") as file:
        patch.setattr(viewer, "_PAGE_BYTES", page_bytes)
        while offset is not None:
            page = viewer._page(file, offset, 0, Masker([KEY]))
            offset = int(more[1]) if (more := FOOTER.search(page)) else None
            for line in FOOTER.sub("", page).split("\n"):
                number, _, text = line.partition(": ")
                lines[int(number)] = lines.get(int(number), "") + text.replace("***", "")

    expected = "".join(pieces).removesuffix("\n").replace(KEY, "").split("\n")
    assert lines == dict(enumerate(expected, 1))


async def test_no_offset_shows_a_piece_of_a_secret(view):
    assert (await view("a", f"key={KEY};".encode(), ContentOffset=5)).output == "1: ***;"
    wrapped = base64.encodebytes(b"." * 48 + KEY.encode())
    assert (await view("b", wrapped, StartLine=2)).output == "2: ***"


@pytest.mark.parametrize("mime_type", MEDIA)
async def test_media_is_shown_whatever_its_name(view, model, mime_type):
    await view("file.txt", MEDIA[mime_type])

    assert model.requests[-1].media == [(mime_type, MEDIA[mime_type])]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("empty.png", b"", "The file is empty"),
        ("text.png", KEY.encode(), "1: ***"),
        ("text.pdf", f"key: {KEY}".encode(), "1: key: ***"),
        ("keyed.pdf", PDF.replace(b"Catalog", KEY.encode()), "holds a secret"),
        ("cut.pdf", PDF[:-7], "damaged or cut short"),
        ("cut.png", PNG[:45], "damaged or cut short"),
        ("moving.gif", b"GIF89a\1\0\1\0", "binary file of 10 bytes"),
        ("wide.txt", KEY.encode("utf-16"), "Convert it to UTF-8"),
        ("latin.txt", b"caf\xe9 noir", "1: caf\ufffd noir"),
    ],
)
async def test_what_is_no_usable_media_is_not_sent_as_media(view, model, name, content, said):
    assert said in (await view(name, content)).output
    assert model.requests[-1].media == []
    assert KEY not in model.requests[-1].text


async def test_huge_files_folders_and_pipes_get_short_answers(view, workspace):
    for name, start in {"huge.png": PNG, "huge.log": b"x" * 10_000}.items():
        (workspace / name).write_bytes(start)
        os.truncate(workspace / name, 2**33)
    os.mkfifo(workspace / "pipe")

    assert "at most 14 MiB" in (await view("huge.png")).output
    assert FOOTER.search((await view("huge.log")).output)
    assert "Only the first 256 MiB" in (await view("huge.log", StartLine=2)).output
    assert "is a folder" in (await view(".")).output
    assert "not a regular file" in (await view("pipe")).output
    assert "No such file" in (await view("missing")).output


async def test_media_that_would_overfill_the_conversation_is_left_out(view, agent, model):
    model.script(says("Nice."))
    await agent.ask(Media(PNG, "image/png"))
    await view("a.png", PNG)

    assert "does not fit" in (await view("b.png", PNG.ljust(MAX_MEDIA_BYTES - len(PNG)))).output
    assert len(model.requests[-1].media) == 2


async def test_media_that_the_service_rejects_does_not_fail_the_next_turn(agent, model, workspace):
    (workspace / "locked.pdf").write_bytes(PDF)
    model.script(calls("view_file", AbsolutePath="locked.pdf"))
    model.reply = lambda request: fails(400) if request.media else says("Hello.")

    with pytest.raises(errors.MediaRejected, match="rejected a file"):
        await agent.ask("Read it")

    assert (await agent.ask("Hi")).text == "Hello."


async def test_a_local_model_is_told_that_it_cannot_be_shown_media(view, agent, model):
    agent.model = LocalModel("local", model.url)

    assert "cannot show this model media" in (await view("a.png", PNG)).output


@pytest.mark.parametrize("swapped", ["notes/a", "notes"])
async def test_a_link_put_in_place_after_the_check_is_not_followed(
    view, agent, model, workspace, tmp_path, swapped
):
    write_files(tmp_path, {"workspace/notes/a": "harmless", "private/notes/a": "TOKEN=private"})

    def swap(call):
        (workspace / swapped).rename(workspace / "old")
        (workspace / swapped).symlink_to(tmp_path / "private" / swapped)
        return True

    agent.policies, agent.approve = [ask("view_file")], swap

    assert (await view("notes/a")).outcome == "error"
    assert "TOKEN" not in model.requests[-1].text


async def test_a_file_that_keeps_being_swapped_for_a_link_never_shows_its_target(
    agent, model, workspace, tmp_path
):
    write_files(tmp_path, {".env": "TOKEN=private", "workspace/plain": "harmless"})
    over = threading.Event()

    def swap():
        while not over.is_set():
            (workspace / "next").hardlink_to(workspace / "plain")
            (workspace / "next").replace(workspace / "a")
            (workspace / "next").symlink_to(tmp_path / ".env")
            (workspace / "next").replace(workspace / "a")

    one = calls("view_file", AbsolutePath=str(workspace / "a"))
    model.script(sum([one] * 99, one), says("Seen."))
    (swapper := threading.Thread(target=swap)).start()
    try:
        await agent.ask("Look")
    finally:
        over.set()
        swapper.join()

    assert len(model.requests[-1].results) == 100
    assert "TOKEN" not in model.requests[-1].text


@pytest.mark.parametrize("has_workspace", [False, True])
async def test_a_skill_is_readable_once_loaded(
    new_agent, model, workspace, tmp_path, has_workspace
):
    document = "---\nname: tides\ndescription: Tells the tides.\n---\nRead table.txt."
    files = {"SKILL.md": document, "table.txt": "High at noon", ".env": "TOKEN=private"}
    skill = write_files(tmp_path / "tides", files)
    sandbox = Sandbox(workspace, tmp_path / "scratch", hidden=[skill / ".env"])
    table = calls("view_file", AbsolutePath=str(skill / "table.txt"))
    hidden = calls("view_file", AbsolutePath=str(skill / ".env" if has_workspace else tmp_path))
    model.script(table + calls("load_skill", name="tides") + table + hidden, says("Noon."))
    agent = new_agent(skills=[skill], workspace=sandbox if has_workspace else None)

    await agent.ask("When?")

    assert [e.outcome for e in seen(agent, ToolEnded)] == ["refused", "ok", "ok", "refused"]
    assert "High at noon" in model.requests[-1].results[2]


async def test_a_subagents_views_and_errors_are_masked(new_agent, model, workspace):
    def fail() -> None:
        raise ValueError(f"Bad key {KEY}")

    (workspace / "a").write_text(KEY)
    reader = Subagent("reader", "Reads.", tools=[fail], capabilities=[Capability.VIEW_FILE])
    model.script(
        calls("invoke_subagent", task="Read a", name="reader"),
        calls("view_file", AbsolutePath="a", ContentOffset=1) + calls("fail"),
        says("Read."),
        says("Done."),
    )
    agent = new_agent(capabilities=[reader], workspace=workspace, secrets=lambda: [KEY])

    await agent.ask("Have it read")

    assert [e.output for e in seen(agent, ToolEnded)[:2]] == ["1: ***", "ValueError: Bad key ***"]


async def test_a_result_is_withheld_if_the_secrets_cannot_be_read(view, agent):
    agent.secrets = lambda: 1 / 0

    assert "withheld" in (await view("a", KEY.encode())).output


async def test_a_secret_is_masked_where_a_commands_output_is_cut(new_agent, model, workspace):
    (workspace / "log").write_text("x" * 7990 + KEY + "x" * 20_000)
    model.script(calls("run_command", command="cat log"), says("Seen."))
    agent = new_agent(capabilities=[Capability.SHELL], workspace=workspace, secrets=lambda: [KEY])

    await agent.ask("Look")

    assert "x***x" in seen(agent, ToolEnded)[-1].output
