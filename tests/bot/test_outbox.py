"""No answer, fault or topic holds up the rest of a chat."""

import asyncio
import json
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillwing.testing import says
from skillwing_bot.chat.markdown_cost import MAX_COST, cost
from skillwing_bot.chat.view import View
from skillwing_bot.messages import Address, Button, Letter, Outgoing
from skillwing_bot.store import StoreError
from skillwing_bot.telegram import markdown, sending
from skillwing_bot.telegram.outbox import Outbox
from skillwing_bot.telegram.pacing import Pace, overall
from skillwing_bot.telegram.render import render, tail
from skillwing_bot.terminal import drawing
from tests.standins.bot import GROUP
from tests.standins.user import User

WIDE_TABLE = ("|" + "h" * 23) * 20 + "|\n" + "|-" * 20 + "|\n" + ("|a" * 20 + "|\n") * 60
THREE_PARTS = "\n\n".join(f"{word} {'x' * 3000}" for word in ("First", "Second", "Third"))
ALLOW = [[Button(label="Allow", action="dismiss", argument="Allowed.")]]
MEMBER, OTHER_MEMBER = 555, 556


@pytest.fixture
def outboxes(monkeypatch):
    """The outbox of each start."""
    opened, open_ = [], Outbox.open

    async def watched(outbox):
        opened.append(outbox)
        await open_(outbox)

    monkeypatch.setattr(Outbox, "open", watched)
    return opened


@pytest.fixture
async def outbox(outboxes, bot):
    await bot.start()
    return outboxes[0]


async def post(outbox, user, **fields):
    chat = await outbox.assistant.chat(Address(user.chat.id, user.topic or 0))
    await chat.post(Outgoing(**fields))


async def restart_with(bot, user, *payloads, parts_sent=0):
    """Start with these in the outbox."""
    await user.sends("/status")
    await user.sees("Idle")
    await bot.until(lambda: not bot.sql("select id from outbox"))
    await bot.stop()
    for payload in payloads:
        stored = json.dumps(payload) if isinstance(payload, dict) else payload
        row = "select id, cast(? as text), ?, 0 from chat"
        bot.sql(f"insert into outbox (chat_id, payload, parts_sent, at) {row}", stored, parts_sent)
    await bot.start()


def holds(word):
    return lambda fields: word in fields.get("text", "")


def broken(*_):
    raise RuntimeError("A fault in the renderer")


@pytest.mark.parametrize("answer", [WIDE_TABLE, "*a* " * 8000], ids=["table", "emphasis"])
async def test_an_answer_of_many_messages_is_a_file(user, model, answer):
    model.script(says(answer))
    await user.sends("go")
    assert (await user.sees_file("answer.md")).file.data.decode() == answer
    assert len(user.messages) == 1


async def test_a_long_card_is_one_file_with_its_buttons(outbox, owner):
    card = "Run this?\n" + "@a " * 900
    await post(outbox, owner, text=card, buttons=ALLOW)
    message = await owner.sees_file("message.txt")
    assert message.file.data.decode() == card
    assert "Read all of it" in message.text
    await owner.taps("Allow")
    await owner.sees("Allowed.")


async def test_a_card_whose_file_is_refused_has_no_buttons(outbox, owner, telegram):
    telegram.fail("sendDocument", 413, times=99)
    await post(outbox, owner, text="@a " * 900, buttons=ALLOW)
    await owner.sees("could not send message.txt", buttons=[])


async def test_a_card_with_a_refused_part_comes_again_whole(outbox, owner, telegram):
    telegram.fail("sendMessage", 400, when=holds("Second"), times=99)
    await post(outbox, owner, text=THREE_PARTS, buttons=ALLOW)
    message = await owner.sees(buttons=["Allow"])
    assert message.file.data.decode() == THREE_PARTS


async def test_a_flood_that_was_partly_sent_ends_with_the_file(user, bot):
    await restart_with(bot, user, {"text": WIDE_TABLE, "markdown": True}, parts_sent=7)
    assert (await user.sees_file("answer.md")).file.data.decode() == WIDE_TABLE


async def test_a_short_answer_that_was_partly_sent_goes_on(user, bot):
    await restart_with(bot, user, {"text": THREE_PARTS, "markdown": True}, parts_sent=2)
    await user.sees("Third")
    assert len(user.messages) == 2


@pytest.mark.parametrize("restart", [False, True])
async def test_stop_ends_the_rest_of_an_answer_for_good(user, bot, telegram, model, restart):
    model.script(says(THREE_PARTS))
    telegram.fail("sendMessage", 502, when=holds("Second"), times=999)
    await user.sends("go")
    await user.sees("First")
    if restart:
        await bot.restart()

    await user.sends("/stop")
    await user.sees("not send the rest")
    await bot.restart()
    await user.sends("/status")
    await user.sees("Idle")

    assert not any("Third" in text for text in user.screen)


async def test_a_member_stops_only_their_own_answer(bot, telegram, model):
    await bot.start()
    asker, other = User(telegram, MEMBER, GROUP), User(telegram, OTHER_MEMBER, GROUP)
    model.script(says(THREE_PARTS))
    go = asyncio.Event()
    telegram.hang("*", when=holds("Second"), until=go)
    await asker.sends("@wing_bot go")
    await asker.sees("First")

    def stored(text):
        return bot.sql("select id from outbox where payload like ?", f"%{text}%")

    await other.sends("/stop")
    await bot.until(lambda: stored("Nothing is running"))
    assert stored("Third")
    await asker.sends("/stop")
    await bot.until(lambda: stored("not send the rest"))
    go.set()

    await asker.sees("not send the rest")
    assert not any("Third" in text for text in asker.screen)


async def test_what_cannot_be_rendered_arrives_plainly(outbox, owner, monkeypatch, caplog):
    monkeypatch.setattr(sending, "render", broken)
    await post(outbox, owner, text="**Short**", markdown=True, buttons=ALLOW)
    await post(outbox, owner, text=THREE_PARTS, markdown=True)
    await post(outbox, owner, text="Behind")

    await owner.sees("**Short**", buttons=["Allow"])
    assert (await owner.sees_file("answer.md")).file.data.decode() == THREE_PARTS
    await owner.sees("Behind")
    assert "A fault in the renderer" in caplog.text


async def test_a_message_that_is_always_refused_is_told_of(outbox, owner, telegram):
    telegram.fail("sendMessage", 400, when=holds("Cursed"), times=99)
    await post(outbox, owner, text="Cursed")
    await post(outbox, owner, text="Behind")
    await owner.sees("Behind")
    assert owner.screen == [sending.NOT_SENT, "Behind"]


async def test_a_network_fault_sets_nothing_aside(outbox, owner, telegram):
    telegram.fail("sendMessage", 502, times=2)
    await post(outbox, owner, text="**Whole**", markdown=True)
    assert (await owner.sees("Whole")).text == "Whole"


async def test_payloads_that_cannot_be_read_are_set_aside(user, bot, caplog):
    payloads = ['{"text": "Half of a sen', b"\xff\xfe", {"text": "Odd", "kind": 7}, {"text": "End"}]
    await restart_with(bot, user, *payloads)

    await user.sees("End")
    told = [text.partition("left:\n\n")[2] for text in user.screen if "cannot be read" in text]
    assert told == ["Half of a sen", "", "Odd"]
    assert "set aside" in caplog.text
    assert "Half of" not in caplog.text
    await bot.until(lambda: not bot.sql("select id from outbox"))


async def test_letters_arrive_while_the_database_is_damaged(outbox, owner, telegram, monkeypatch):
    async def damaged(*_):
        raise StoreError("The database is damaged.")

    with monkeypatch.context() as patch:
        patch.setattr(outbox.db, "run", damaged)
        telegram.fail("sendMessage", 403, when=holds("Unheard"))
        for id, text in [(5, "Unheard"), (6, THREE_PARTS), (0, "Restore it.")]:
            outbox.deliver(Letter(id, Address(owner.id), Outgoing(text=text)))
        await owner.sees("Third")
        await owner.sees("Restore it.")


async def test_a_pile_in_one_topic_holds_up_no_other(outbox, telegram):
    busy, quiet = User(telegram, MEMBER, GROUP, 7), User(telegram, MEMBER, GROUP, 8)
    for number in range(50):
        outbox.deliver(Letter(0, Address(GROUP, 7), Outgoing(text=str(number))))
    outbox.deliver(Letter(0, Address(GROUP, 8), Outgoing(text="Mine")))

    await quiet.sees("Mine")
    await busy.sees("1")

    sent = [call.params["text"] for call in telegram.called("sendMessage")]
    assert sent[:3] == ["0", "Mine", "1"]


async def test_a_letter_does_not_wait_for_a_preview_to_be_deleted(outbox, telegram, monkeypatch):
    user = User(telegram, MEMBER, GROUP, 7)
    outbox.show(Address(GROUP, 7), View(0, "So far", None))
    await user.sees("So far")
    with monkeypatch.context() as patch:
        # The previews have used up their share of the minute.
        patch.setattr(Pace, "preview_removal", lambda _: time.monotonic() + 60)
        await post(outbox, user, text="A question")
        await user.sees("A question")
        assert user.screen == ["So far", "A question"]

    await post(outbox, user, text="The answer", final=True)
    await telegram.wait(lambda: user.screen == ["A question", "The answer"])


def test_a_busy_topic_leaves_room_for_a_quiet_one():
    pace, now = Pace(overall(), group=True), 0.0
    for _ in range(100):
        now = max(now, pace.message(7))
        pace.sent(now, topic=7)
        assert pace.message(8) <= now + 3.05
        assert pace.next_topic([7, 8], now) == 8


def test_previews_leave_a_group_eight_messages_a_minute():
    pace, times = Pace(overall(), group=True), [0.0]
    for turn in range(100):
        times.append(max(times[-1], pace.preview_removal() if turn % 3 else pace.edited_preview()))
        pace.sent(times[-1])
    assert min(b - a for a, b in zip(times[1:], times[13:], strict=False)) >= 60


def test_a_table_that_would_explode_is_shown_as_written():
    table = "|" + "*h* " * 110 + "|\n|-|\n" + "a\n" * 400
    assert cost(table) > MAX_COST
    assert render(table).text == tail(table).text == table
    assert "|-|" in drawing.drawn(drawing.markdown(table), 80)


@pytest.mark.parametrize(
    "text",
    [
        "|a" * 20 + "\n" + "|-" * 20 + "\n" + "a\n" * 1500,
        "[a]: http://" + "x" * 2000 + "\n\n" + "[a] " * 400,
    ],
    ids=["table", "definition"],
)
def test_the_terminal_draws_little_more_than_it_is_given(text):
    for item in (drawing.markdown(text), drawing.live(View(0, text), 1)):
        assert len(re.sub(r"\x1b\[[\d;]*m|\s", "", drawing.drawn(item, 80))) < 2 * len(text)


LINES = ["|a|b|c|d|e|f|", "|-|-|-|-|-|-|", "a|b", "-|-", "x", "", " ", "\xa0", "# h"]


@given(
    st.lists(st.sampled_from(LINES), max_size=40),
    st.sampled_from(["", "> ", "  "]),
    st.sampled_from(["\n", "\r", "\r\n"]),
)
def test_every_cell_of_a_table_is_counted_in_its_cost(lines, prefix, line_end):
    source = line_end.join(prefix + line for line in lines)
    cells = sum(token.type in ("td_open", "th_open") for token in markdown.parse(source))
    assert 2 * cells <= cost(source) - len(source)
