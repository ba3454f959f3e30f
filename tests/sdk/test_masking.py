import base64
import html
import json
import random
import shlex
import string
import subprocess
import textwrap
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillwing.sandbox.masking import Masker, masked

KEY = "sk/L1ve+K3y=é &<it's>\"9$x\\z~(*)?>"
BODY = textwrap.wrap(base64.b64encode(random.Random(1).randbytes(1217)).decode(), 64)
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *BODY, "-----END PRIVATE KEY-----", ""])
HARMLESS = {
    "type": "service_account",
    "project_id": "otter-project-481516",
    "client_email": "robot@otter-project-481516.iam.gserviceaccount.com",
    "token_uri": "https://oauth2.googleapis.com/token",
    "token_type": "Bearer",
    "stage": "production",
}
ESCAPES = {
    "plain": str,
    "quote": quote,
    "quoted twice": lambda text: quote_plus(quote_plus(text)),
    "quote everything": lambda text: quote(text, safe=""),
    "quote_plus": quote_plus,
    "encodeURIComponent": lambda text: quote(text, safe="!*'()"),
    "lower-case quote": lambda text: "".join(
        c if quote(c) == c else quote(c).lower() for c in text
    ),
    "json": lambda text: json.dumps(text)[1:-1],
    "json with unicode": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    "json twice": lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
    "repr": lambda text: repr(text)[1:-1],
    "bytes": lambda text: repr(text.encode())[2:-1],
    "shell": lambda text: shlex.quote(text).removeprefix("'").removesuffix("'"),
    "html": html.escape,
    "hex": lambda text: text.encode().hex(),
    "spaced hex": lambda text: text.encode().hex(" ").upper(),
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
}
characters = st.sampled_from(string.ascii_letters + string.digits + string.punctuation + " é密")
secrets = st.text(characters, min_size=8, max_size=60).filter(lambda text: text == text.strip())


@given(secrets, st.sampled_from(list(ESCAPES)))
def test_an_escaped_secret_is_masked_and_nothing_else_is(secret, escape):
    assert masked(f"«\n{ESCAPES[escape](secret)}\n»", [secret]) == "«\n***\n»"


@given(secrets, st.binary(max_size=70), st.binary(max_size=5), st.booleans(), st.integers(4, 80))
def test_base64_is_masked_wherever_the_secret_and_the_line_breaks_fall(
    secret, before, after, url_safe, width
):
    encode = base64.urlsafe_b64encode if url_safe else base64.b64encode
    encoded = encode(before + secret.encode() + after).decode()
    lines = [encoded[at : at + width] for at in range(0, len(encoded), width)]

    left = masked("\r\n".join(lines), [secret]).replace("\r\n", "").replace("***", "")

    # All that may stay of it is a character at each end, which it shares with its neighbours.
    assert len(left) <= len(encoded) - len(secret.encode()) * 4 // 3 + 1


@given(secrets, st.integers(0, 70))
def test_a_slice_holds_no_piece_of_a_secret(secret, cut):
    masker, text = Masker([secret]), f"«{secret}»"
    cut = min(cut, len(text))

    assert (masker.mask(text, 0, cut) + masker.mask(text, cut)).replace("***", "") == "«»"


@given(st.text(), st.lists(st.text(), max_size=3))
def test_any_secret_can_be_masked_in_any_text_and_the_lines_stay(text, values):
    assert masked(text + "".join(values), values).count("\n") == (text + "".join(values)).count(
        "\n"
    )


@pytest.mark.parametrize(
    "command",
    [
        'printf %q "$KEY"',
        "export -p | grep ' KEY='",
        'set -x; : "$KEY"',
        'printf %s "$KEY" | od -An -tx1',
    ],
)
def test_what_a_shell_prints_is_masked(command):
    key = KEY.replace("é", "e")
    ran = subprocess.run(["bash", "-c", command], env={"KEY": key}, capture_output=True, text=True)

    left = masked(ran.stdout + ran.stderr, [key])

    assert "***" in left
    assert not any(piece in left for piece in ("L1ve", "K3y", "4c 31"))


def test_a_json_secret_loses_its_secret_fields_and_keeps_the_others():
    inner = {"private_key_id": "0f3a9c77d1", "nested": [{"refresh": "1//0gXy-Zw"}], "pin": 4821}
    secret = json.dumps(HARMLESS | inner | {"private_key": PEM}, indent=2)
    harmless = " ".join(f"{name} {value}" for name, value in HARMLESS.items())

    assert masked(harmless, [secret]) == harmless
    for value in ("0f3a9c77d1", "1%2F%2F0gXy-Zw", "4821", repr(PEM.strip())[1:-1], *BODY):
        assert masked(value, [secret]) == "***"
    assert masked(json.dumps(json.loads(secret)), [secret]) == "***"


def test_a_pem_body_is_masked_however_it_is_wrapped():
    assert set(masked(textwrap.fill("".join(BODY), 50), [PEM])) == {"*", "\n"}


@pytest.mark.parametrize(
    ("secret", "part"),
    [
        ("postgres://app:p%40ss%2Fw0rd@db.example/shop", "p@ss/w0rd"),
        ("redis://:p@ssw0rd@db.example", "p%40ssw0rd"),
        ('{"url": "amqp://app:hunter2@db.example"}', "hunter2"),
        ("https://db.example/hooks/T0123/xK29dLq8Zp01mNb7Vc", "xK29dLq8Zp01mNb7Vc"),
        ("https://db.example/feed?user=app&api_key=a1b2c3d4", "a1b2c3d4"),
        ("Server=db.example;User=app;Password=a1b2c3d4", "a1b2c3d4"),
        ("Bearer a1b2c3d4", "a1b2c3d4"),
        ("app:a1b2c3d4", "a1b2c3d4"),
    ],
)
def test_the_password_within_a_secret_is_masked_alone(secret, part):
    assert masked(f"app at db.example: {part}", [secret]) == "app at db.example: ***"


@pytest.mark.parametrize(
    ("secret", "text", "left"),
    [
        ("no", "I know nothing", "I know nothing"),
        ("no", "KEY=no, 'a\\nno', KEY%3Dno", "KEY=***, 'a\\n***', KEY%3D***"),
        ("да", "когда да", "когда ***"),
        ("1234", "pin1234 密码是1234 912345", "pin*** 密码是*** 912345"),
        (" ", "a b", "a b"),
    ],
)
def test_a_short_secret_is_masked_only_as_a_whole_word(secret, text, left):
    assert masked(text, [secret]) == left


def test_secrets_that_overlap_leave_nothing_of_either():
    assert masked("first-part-second", ["first-part", "part-second"]) == "***"


def test_text_that_nearly_matches_everywhere_is_got_through():
    text = "a" * 2**22

    assert masked(text, ["a" * 3000 + "b", "\\" * 60]) == text
