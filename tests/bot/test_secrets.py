"""Giving a skill its key, and keeping keys from the model when it is not clear what they are."""

import json
import logging
import random
import time

import pytest

from skillwing.skills.install import SkillStore
from skillwing.testing import calls, says
from skillwing_bot.chat import questions
from tests.standins.bot import FRIEND, GROUP, OWNER
from tests.standins.directories import zipped
from tests.standins.git import skill_text, write_files
from tests.standins.user import User

pytestmark = pytest.mark.usefixtures("unpaced")
KEY, OTHER_KEY = "k-4f9a1c7e20b35d68", "k-77c0de11a2b3c4d5e6f7"
SAVE, DELETE = "Yes, save as SEA_TOKEN for sea", "It is a secret: just delete it"
SKIP, ANSWER = "No, and stop asking", "No, answer it"


def needing(*names):
    return f"metadata: {json.dumps({'openclaw': {'requires': {'env': names}}})}\n"


@pytest.fixture
async def keyed(bot, owner, model):
    files = {
        "sea/SKILL.md": skill_text("sea", extra=needing("SEA_TOKEN")),
        "sea/s.sh": 'echo "$SEA_TOKEN" > left; echo "length ${#SEA_TOKEN}"',
        "mail/SKILL.md": skill_text("mail", extra=needing("IMAP_HOST")),
        "mail/s.sh": 'echo "host $IMAP_HOST"',
    }
    write_files(bot.skills, files)
    model.reply = lambda request: says("Answered.")
    await bot.start()
    return owner


@pytest.fixture
async def asked(keyed):
    """The owner, at an open prompt."""
    await keyed.sends("/run sea")
    await keyed.sees("needs SEA_TOKEN")
    return keyed


def leaked(bot, model, text):
    stored = bot.sql("select payload from inbox union all select text from entry")
    return text in str(stored) or any(text in request.text for request in model.requests)


@pytest.mark.parametrize(
    ("sent", "length"),
    [
        (KEY, 18),
        ("SEA_TOKEN=two words", 9),
        ('export SEA_TOKEN="short"', 5),
        ("k1" * 1175, 2350),
        ('{\n  "private_key": "%s"\n}' % ("k" * 2327), 2350),
    ],
    ids=["token", "named", "exported", "long", "json"],
)
async def test_a_key_at_the_prompt_is_saved_and_deleted_with_no_tap(asked, sent, length):
    message = await asked.sends(sent)
    await asked.sees(f"length {length}")
    assert message not in asked.chat.messages


@pytest.mark.parametrize(
    "text",
    ["no", "👍", "https://example.org/keys", "¿Dónde la consigo?", "Dear all, " * 900],
    ids=lambda text: text[:10].encode("ascii", "replace").decode(),
)
async def test_anything_else_at_the_prompt_waits_for_its_sender(asked, bot, model, text):
    message = await asked.sends(text)
    await asked.sees("Is that SEA_TOKEN?", buttons=[SAVE, DELETE, SKIP, ANSWER])
    await bot.telegram.confirmed()
    assert (bot.sql("select * from secret"), model.requests) == ([], [])

    await asked.taps(ANSWER)
    await asked.sees("Answered.")
    await asked.sends(KEY)
    await asked.sees("length 18")

    assert message in asked.chat.messages
    assert "".join(text.split()) in "".join(model.requests[0].prompt.split())
    assert not leaked(bot, model, KEY)


async def test_a_command_at_the_prompt_runs(asked, bot):
    message = await asked.sends("/todo")
    await asked.sees("Answered.")
    assert message in asked.chat.messages and bot.sql("select * from secret") == []


async def test_a_password_is_saved_after_a_tap_and_survives_a_restart_until_then(asked, bot, model):
    message = await asked.sends("correct horse")
    await asked.sees("Is that SEA_TOKEN?")
    await bot.restart()
    assert message in asked.chat.messages

    await asked.taps(SAVE)
    await asked.sees("length 13")

    assert message not in asked.chat.messages and not leaked(bot, model, "horse")


async def test_the_prompt_can_be_ended_from_the_question(asked):
    await asked.sends("never mind that")
    await asked.taps(SKIP)
    await asked.sees("did not give it")
    await asked.sees("Answered.")
    await asked.sends("hello")
    await asked.sees("Answered.")


@pytest.mark.parametrize("how", ["Cancel", "/stop", "/reset"])
async def test_an_ended_prompt_holds_nothing_but_keys(asked, bot, model, how):
    await (asked.sends(how) if how.startswith("/") else asked.taps(how))
    await bot.until(
        lambda: not bot.sql("select 1 from prompt union select 1 from inbox where not done")
    )
    await asked.sends("hello")
    await asked.sees("Answered.")
    await asked.sends(KEY)
    await asked.sees("Is that a secret?", buttons=[DELETE, ANSWER])
    assert not leaked(bot, model, KEY)


async def test_an_old_question_replaces_no_key_unasked(asked, bot):
    await asked.sends("one sec")
    await asked.sees("Is that SEA_TOKEN?")
    await asked.sends(KEY)
    await asked.sees("length 18")

    await asked.taps(SAVE)
    await asked.sees("You have given SEA_TOKEN since")
    assert bot.sql("select value from secret") == [(KEY,)]
    await asked.taps("Yes, replace SEA_TOKEN for sea")
    await bot.until(lambda: bot.sql("select value from secret") == [("one sec",)])


async def test_a_second_key_is_held(asked, bot, model):
    await asked.sends(KEY)
    second = await asked.sends(OTHER_KEY)
    await asked.taps(DELETE)
    await asked.sees("I have not kept it")

    assert second not in asked.chat.messages and not leaked(bot, model, OTHER_KEY)
    assert bot.sql("select value from secret") == [(KEY,)]
    assert bot.sql("select * from held") == []


async def test_a_key_in_another_topic_is_offered_to_the_prompt(asked, bot, telegram, model):
    elsewhere = User(telegram, OWNER, topic=9)
    await elsewhere.sends("hello")
    await elsewhere.sees("Answered.")
    await elsewhere.sends(KEY)
    await elsewhere.taps(SAVE)
    await asked.sees("length 18")
    assert not leaked(bot, model, KEY)


async def test_a_late_answer_is_asked_about_until_its_sender_moves_on(keyed, monkeypatch):
    monkeypatch.setattr(questions, "WAIT_MINUTES", 0)
    await keyed.sends("/run sea")
    await keyed.sees("can still send it")

    await keyed.sends("weather?")
    await keyed.taps(ANSWER)
    await keyed.sees("Answered.")
    await keyed.sends("and tomorrow?")
    await keyed.sees("Answered.")


async def test_a_key_that_only_the_model_asked_for_is_held(keyed, bot, model):
    model.script(says("🔑 sea needs SEA_TOKEN. Paste it here."))
    await keyed.sends("tides?")
    await keyed.sees("needs SEA_TOKEN")
    message = await keyed.sends(KEY)
    await keyed.sees("Is that a secret?")

    await keyed.sends("is this it?", reply_to=message, quote=KEY[3:])
    await keyed.sees("Answered.")
    await keyed.sends("/export")

    assert KEY[3:].encode() not in (await keyed.sees_file("chat.md")).file.data
    assert not leaked(bot, model, KEY[3:])


async def test_a_name_that_a_skill_needs_can_be_given_at_any_time(keyed):
    await keyed.sends("SEA_TOKEN = two words")
    await keyed.taps(SAVE)
    await keyed.sees("I saved that")
    await keyed.sends("/run sea")
    await keyed.sees("length 9")
    await keyed.taps("Remove it")
    await keyed.sees("SEA_TOKEN is removed")
    await keyed.sends("/run sea")
    await keyed.sees("needs SEA_TOKEN")


async def test_a_key_for_another_name_is_not_saved_as_this_one(asked, bot):
    for text in (f"OTHER_API_KEY={KEY}", "SEA_TOKEN: where do I find that?", f"api_key={KEY}"):
        await asked.sends(text)
        await asked.sees("Is that SEA_TOKEN?")
    assert bot.sql("select * from secret") == []

    await asked.taps(SAVE)
    await asked.sees("length 18")


async def test_a_pasted_env_file_gives_only_the_line_that_was_asked_for(keyed, bot, model):
    await keyed.sends("/run mail")
    await keyed.sees("needs IMAP_HOST")
    message = await keyed.sends(f"IMAP_HOST=imap.example.org\nIMAP_PASSWORD={KEY}")
    await keyed.taps("Yes, save as IMAP_HOST for mail")
    await keyed.sees("host imap.example.org")

    assert message not in keyed.chat.messages and KEY not in str(keyed.screen)
    assert not leaked(bot, model, KEY)


async def test_a_later_password_is_no_part_of_a_held_letter(asked, bot, model):
    await asked.sends("Dear all, " * 250, date=int(time.time()) - 60)
    letter = await asked.sees("Is that SEA_TOKEN?")
    await asked.sends("hunter2")
    await asked.sees("Is that SEA_TOKEN?")

    await asked.taps(ANSWER, on=letter)
    await asked.sees("Answered.")
    assert not leaked(bot, model, "hunter2")


async def test_a_key_in_a_group_is_held_for_its_sender_alone(keyed, bot, telegram, model):
    member, other = User(telegram, 7, GROUP), User(telegram, 8, GROUP)
    await member.sends(f"@wing_bot {KEY}")
    await member.sees("Is that a secret?", buttons=[DELETE, ANSWER])
    assert "someone else" in await other.taps(ANSWER)
    assert not leaked(bot, model, KEY)

    await member.taps(ANSWER)
    await member.sees("Answered.")
    assert KEY in model.requests[0].prompt


async def test_an_edit_into_a_key_is_held_and_voids_the_earlier_question(asked, bot, model):
    message = await asked.sends("one sec")
    question = await asked.sees("Is that SEA_TOKEN?")
    await asked.edits(message, KEY)
    await asked.sees("length 18")

    await asked.taps(ANSWER, on=question)
    await asked.sees("no longer held")
    await asked.edits(await asked.sends("hello"), OTHER_KEY)
    await asked.sees("Is that a secret?")

    assert not leaked(bot, model, KEY) and not leaked(bot, model, OTHER_KEY)


async def test_a_secret_that_stays_in_the_chat_is_named_and_stays_secret(asked, bot, model):
    bot.telegram.fail("deleteMessage", 400, "message can't be deleted")
    message = await asked.sends("SEA_TOKEN=hunter2")
    await asked.sees("Delete it yourself")
    await asked.sees("length 7")

    await asked.sends("did you get it?", reply_to=message)
    await asked.sees("Answered.")
    await asked.edits(message, "hunter22")
    await asked.sees("Is that a secret?")
    await asked.sends("hunter2")
    await asked.sees("Is that a secret?")

    assert not leaked(bot, model, "hunter2")


async def test_a_paste_that_telegram_cuts_is_one_secret(asked, bot, model):
    body = "\n\n".join(["MIIEvQIBADANBgkqhkiG9w0B" * 2] * 110)
    await asked.sends(f"-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----")
    await bot.telegram.confirmed()
    await asked.taps(SAVE)
    await asked.sees("length ")

    [(saved,)] = bot.sql("select value from secret")
    assert saved.count("MIIE") == 220 and saved.endswith("END PRIVATE KEY-----")
    assert [each.text for each in asked.chat.messages.values() if not each.from_bot] == ["/run sea"]


async def test_a_file_at_the_prompt_is_fetched_only_after_the_tap(asked, bot, telegram, model):
    await asked.sends_file("photo.png", b"\x89PNG\xff")
    await asked.taps(SAVE)
    await asked.sees("only as text")
    await asked.sees("Is that a secret?")
    await asked.sends_file("key.txt", b"\xef\xbb\xbfthe-key\r\n")
    await asked.sees("Is that SEA_TOKEN?")
    assert len(telegram.called("getFile")) == 1

    await asked.taps(SAVE)
    await asked.sees("length 7")
    assert bot.files_holding("the-key") <= {"skillwing.db", "skillwing.db-wal", "left"}


async def test_a_host_is_a_plain_setting(keyed, telegram):
    for person in (keyed, User(telegram, OWNER, GROUP)):
        await person.sends("/run mail")
        prompt = await person.sees("needs IMAP_HOST. It is a plain setting")
        await person.sends("no", reply_to=prompt)
        await person.sees("Is that IMAP_HOST?")
        message = await person.sends("imap.example.org", reply_to=prompt)
        await person.sees("host imap.example.org")
        assert message in person.chat.messages


async def test_a_secret_reaches_a_command_only_with_approval_and_is_masked(keyed, bot, model):
    await keyed.sends("/run sea")
    await keyed.sees("needs SEA_TOKEN")
    await keyed.sends("SEA_TOKEN=very-secret")
    await keyed.sees("length 11")
    command = "echo length ${#SEA_TOKEN}; cat left"
    model.script(
        calls("load_skill", name="sea"),
        calls("view_file", AbsolutePath=str(bot.workspace(keyed) / "left")),
        calls("run_command", command=command),
        calls("run_command", command=command, secrets=["SEA_TOKEN"]),
        says("Done."),
    )

    await keyed.sends("use it")
    await keyed.sees(f"with SEA_TOKEN of sea?\n\n{command}")
    await keyed.taps("Allow")
    await keyed.sees("Done.")

    *_, without, approved = model.requests[-1].results
    assert ("length 0" in without, "length 11" in approved) == (True, True)
    assert "very-secret" not in model.requests[-1].text


async def test_each_holder_is_asked_before_changed_scripts_get_their_key(user, bot, telegram):
    async def publish(script, body="Body."):
        files = {"SKILL.md": skill_text("sea", body, extra=needing("SEA_TOKEN")), "s.sh": script}
        await (store := SkillStore(bot.data / "skills")).reload()
        await store.install((await store.sources.from_bytes(zipped(files)))[0])
        await user.sends("/skills")
        await user.sees("Tap one")

    friend = User(telegram, FRIEND)
    await publish("echo one")
    await friend.sends("/run sea")
    await friend.sees("needs SEA_TOKEN")
    await friend.sends(KEY)
    await friend.sees("one")
    await publish("echo one", "Only the words change.")
    await friend.sends("/run sea")
    await friend.sees("one")

    await publish("echo two | tee ran")
    await friend.sends("/run sea")
    await friend.sees("scripts changed: s.sh.\n\nLet the new ones use SEA_TOKEN?")
    await friend.taps("Deny")
    await friend.sees("nothing ran")
    assert not (bot.workspace(friend) / "ran").exists()

    await friend.sends("/run sea")
    await friend.sees("scripts changed", buttons=["Allow", "Deny"])
    await friend.taps("Allow")
    await friend.sees("two")
    await friend.sends("/run sea")
    await friend.sees("two")


@pytest.mark.parametrize("seed", range(4))
async def test_in_any_order_no_key_leaks_and_no_message_is_lost(
    keyed, bot, telegram, model, caplog, seed
):
    caplog.set_level(logging.DEBUG, "skillwing_bot")
    rng, keys, chatter, tapped = random.Random(seed), {}, {}, set()
    places = [keyed, User(telegram, OWNER, topic=9)]

    async def answer_a_question():
        """Truthfully. Returns whether there was one."""
        cards = [(p, m) for p in places for m in p.messages if ANSWER in m.buttons]
        if cards := [(place, card) for place, card in cards if card.id not in tapped]:
            place, card = rng.choice(cards)
            tapped.add(card.id)
            await place.taps(card.buttons[0] if card.reply_to in keys else ANSWER, on=card)
        return bool(cards)

    for step in range(24):
        place, key = rng.choice(places), f"k-{rng.randbytes(12).hex()}"
        match rng.choice(
            ["prompt", "prompt", "chat", "chat", "key", "key", "edit", "tap", "restart"]
        ):
            case "prompt":
                bot.sql("delete from secret")
                await place.sends("/run sea")
            case "chat":
                text = rng.choice(["one sec {}", "https://example.org/{}", "密钥在哪里{}", "no{}"])
                text = text.format(f"{step}x")
                chatter[await place.sends(text)] = text
            case "key":
                keys[await place.sends(rng.choice([key, f"SEA_TOKEN={key}", f"`{key}`"]))] = key
            case "edit":
                await place.edits(message := await place.sends("wait"), key)
                keys[message] = key
            case "tap":
                await answer_a_question()
            case "restart":
                await bot.restart()
        await telegram.confirmed()

    def unanswered():
        said = str(bot.sql("select text from entry where speaker = 'user'"))
        return [text for text in chatter.values() if text not in said]

    while unanswered():
        if not await answer_a_question():
            seen = len(telegram.calls)
            await bot.until(lambda seen=seen: len(telegram.calls) > seen or not unanswered())
    exports = []
    for place in places:
        await place.sends("/export")
        exports.append((await place.sees_file("chat.md")).file.data.decode())

    assert all(message in keyed.chat.messages for message in chatter)
    for key in keys.values():
        assert not leaked(bot, model, key) and key not in caplog.text + str(exports)
