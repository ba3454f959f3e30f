import sys
import unicodedata

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from skillwing.text import FALSE_COMMENT, HIDDEN, one_line, revealed

LRM = "\N{LEFT-TO-RIGHT MARK}"
ORDINARY = [
    "Città, Ångström, Tiếng Việt",
    unicodedata.normalize("NFD", "café, Tiếng Việt, 한국어, が"),
    "می\u200cخواهم چای بنوشم",
    "مَرْحَبًا بِالعَالَم ١٢٣",
    "שָׁלוֹם, עולם!",
    "हिन्दी क्\u200dष ज़्यादा",
    "ශ්\u200dරී ලංකා",
    "น้ำ\u200bชาที่นี่",
    "မြန်မာ བསྒྲུབས་ தமிழ்",
    "葛\U000e0100城（お茶）",
    "⚠\ufe0f ❤\ufe0f 👍🏽 👩🏽\u200d💻 🏳\ufe0f\u200d🌈 🇮🇹 1\ufe0f\u20e3",
    "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
]


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_stays_as_it_is(text):
    assert revealed(f"echo '{text}' > note") == f"echo '{text}' > note"
    assert one_line(text, 100) == text
    assert not HIDDEN.search(text)


@pytest.mark.parametrize("text", ["Tee\xadkanne", "#\ufe0f\u20e3", "תה\u200f (tea)", "pa\u030a"])
def test_what_only_prose_needs_is_spelt_out_only_in_a_command(text):
    assert one_line(text, 100) == text
    assert not HIDDEN.search(text)
    assert "\\" in revealed(text)


@pytest.mark.parametrize("before", [" ", ";", "\n", "'"])
def test_no_mark_blank_or_format_character_hides_before_a_comment(before):
    everything = "".join(map(chr, range(0x80, sys.maxunicode + 1)))
    unseen = regex.findall(r"[\p{M}\p{Z}\p{Cc}\p{Cf}\p{DI}\u2800]", everything)

    for character in unseen:
        assert revealed(f"echo a{before}{character}#; rm x").isascii(), ascii(character)


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("echo \u030a#; rm x", r"echo \u030a#; rm x"),
        ("./ca\u0333t", r"./ca\u0333t"),
        ("X=é\xa0echo rm x", r"X=é\xa0echo rm x"),
        ("echo お茶\u3000#; rm x", r"echo お茶\u3000#; rm x"),
        ("echo \u3164\u0301#; rm x", r"echo \u3164\u0301#; rm x"),
        ("echo \\\r\nrm x", "echo \\\\r\nrm x"),
        ("echo ＃; rm x", r"echo \uff03; rm x"),
        ("echo \u202ex mr ;#", r"echo \u202ex mr ;#"),
        ("echo א# ב; rm x", f"echo א{LRM}# ב; rm x"),
        ("echo ١# ٢; rm x", f"echo ١{LRM}# ٢; rm x"),
        ("true\nא; rm x #", f"true\n{LRM}א; rm x #"),
    ],
)
def test_a_command_is_shown_as_it_runs(command, shown):
    assert revealed(command) == shown


@pytest.mark.parametrize(
    "text", ["😀\ufe0f\ufe01", "🏴\U000e0068\U000e0069\U000e007f", "a\u200db", "ی\u200c\u200c"]
)
def test_an_emoji_or_a_letter_excuses_no_hidden_message(text):
    assert HIDDEN.search(text)


def test_a_false_comment_is_told_from_a_real_one():
    assert FALSE_COMMENT.search("echo \u030a#; rm x")
    assert FALSE_COMMENT.search("echo\xa0#; rm x")
    assert not FALSE_COMMENT.search("echo # हिन्दी#1")


@given(st.text(), st.integers(1, 30))
def test_one_line_is_short_and_steers_nothing(text, limit):
    line = one_line(text, limit)

    assert len(line) <= limit
    assert not regex.search(r"[\p{Cc}\p{Zl}\p{Zp}\u202a-\u202e\u2066-\u2069]", line)
