"""Which messages have the shape of a key."""

import base64
import json
import random
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillwing_bot.chat import keys

PEM = (
    "-----BEGIN PRIVATE KEY-----\n" + "MIIEvQIBADANBgkqhkiG9w0B\n" * 3 + "-----END PRIVATE KEY-----"
)


@pytest.mark.parametrize(
    "text",
    [
        "k-4f9a1c7e20b35d68",
        "  `k-4f9a1c7e20b35d68`\n",
        "“k-4f9a1c7e20b35d68”",
        "```\nk-4f9a1c7e20b35d68\n```",
        "\u200ek-4f9a1c7e20b35d68",
        "@wing_bot k-4f9a1c7e20b35d68",
        "k-4f9a1c7e20b35d68 @wing_bot",
        "sk-live-abcdefghijklmnop",
        "1234567890:AAHd0tqcKx9-w_Zr81LmQp",
        "eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2lnbmVk",
        "/q7Rk2Lx9TzVb4Nw8Hc1/Pd5Fm3Ys6Ge0Ju+Aa2K",
        "postgres://app:hunter2@db.example.org/app",
        '{"installed": {"client_secret": "x"}}',
        PEM,
    ],
)
def test_a_key_is_known_as_people_paste_it(text):
    assert keys.is_whole_key(text)


@pytest.mark.parametrize(
    "text",
    [
        "no",
        "👍",
        "/todo",
        "/review_pull_request",
        "/status@wing_bot_number_two",
        "¿Dónde consigo esa clave?",
        "我在哪里可以找到这个密钥呢我真的不知道啊",
        "https://example.org/keys?page=4f9a1c7e20b35d68",
        "www.example.org/a/4f9a1c7e20b35d68",
        "someone.else@example.org",
        "Donaudampfschifffahrtsgesellschaft",
        "congratulations!!!",
        "hmmmmmmmmmmmmmmmmmmm",
        "mother-in-law's-birthday",
        "getElementsByClassName",
        "what time does this",
        "48.858370,2.294481",
        "2027-01-05T10:00:00Z",
        "Note: call me later",
        "x = 1\ny = 2",
        "def f(items):\n    items.append(value_12345)",
        "????????????????????",
        "/home/me/Documents/report2027.pdf",
        "C:\\Users\\me\\Documents",
        "quarterly_report_2027.xlsx",
        "owner/repository@some-skill",
        '{"max_tokens": 5, "key": "colour"}',
        f"What is wrong with this?\n{PEM}\nIt will not load.",
    ],
)
def test_a_word_a_link_or_a_path_is_no_key(text):
    assert not keys.may_be_secret(text)


@pytest.mark.parametrize(
    "text",
    [
        "export OPENAI_KEY={key}",
        'api_key = "{key}"',
        "Bearer {key}",
        "Authorization: Bearer {key}",
        "{key} 🙏",
        "{key}\n{key}",
        "# mail\nIMAP_HOST=imap.example.org\nIMAP_PASSWORD=hunter2",
        "qwzk xbtr lmnp vdfg",
    ],
)
def test_a_message_of_nothing_but_keys_may_be_secret(text):
    assert keys.may_be_secret(text.format(key="k-4f9a1c7e20b35d68"))


def test_chatter_is_no_setting():
    settings = ["imap.example.org", "me@example.org", "eu-west-1", "993", "http://10.0.0.2:8123"]
    chatter = ["no", "hmm...ok", "n/a", "uh-huh", "one sec"]
    assert list(filter(keys.is_setting, settings + chatter)) == settings


def test_random_keys_of_the_usual_kinds_are_known():
    rng = random.Random(1)
    for _ in range(2000):
        data = rng.randbytes(rng.choice([24, 30, 32, 48]))
        forms = [base64.b64encode(data).decode(), base64.urlsafe_b64encode(data).decode()]
        for key in (*forms, data.hex(), str(uuid.UUID(bytes=data[:16]))):
            assert keys.is_whole_key(key), key


@pytest.mark.parametrize(
    "whole",
    [
        "k1" * 3000,
        PEM.replace("MIIEvQIBADANBgkqhkiG9w0B\n", "MIIEvQIBADANBgkqhkiG9w0B\n" * 70),
        json.dumps({"private_key": "word " * 1000}),
    ],
    ids=["token", "pem", "json"],
)
def test_a_key_that_telegram_cut_is_put_together(whole):
    cut = max(whole.rfind("\n", 0, 4096), whole.rfind(" ", 0, 4000))
    pieces = [whole[:cut], whole[cut + 1 :]] if cut > 0 else [whole[:4096], whole[4096:]]

    assert keys.is_key(pieces[0]) and not keys.is_whole_key(pieces[0])
    assert keys.joined(pieces) == whole


@given(st.text())
def test_any_text_can_be_judged(text):
    assert keys.is_key(text) or not keys.is_whole_key(text)
    assert not (keys.is_key(text) and keys.is_setting(text))
    assert keys.may_be_secret(text) or not keys.is_key(text)
