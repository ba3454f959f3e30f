import pytest

from skillwing.skills import is_plain_setting, needs


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("a.py", 'PAD_TOKEN = "<pad>"\nprint(PAD_TOKEN)', []),
        ("a.py", 'class A:\n    EOS_TOKEN: str = "</s>"\nids = {"BOS_TOKEN": 1}', []),
        ("a.js", "export const PAD_TOKEN = '<pad>'", []),
        ("a.sh", 'PAD_TOKEN="<pad>"\necho "$PAD_TOKEN"', []),
        ("a.py", 'SEA_TOKEN = os.environ["SEA_TOKEN"]', ["SEA_TOKEN"]),
        ("a.py", 'MAIN_TOKEN = os.getenv(\n    "SEA_TOKEN")', ["SEA_TOKEN"]),
        ("a.js", "const SEA_TOKEN = process.env.SEA_TOKEN", ["SEA_TOKEN"]),
        ("a.sh", 'SEA_TOKEN="${SEA_TOKEN:-}"', ["SEA_TOKEN"]),
        ("a.sh", 'curl -H "Key: $SEA_API_KEY" "$1"', ["SEA_API_KEY"]),
        ("a.py", '"""Needs SEA_API_KEY, which its library reads."""', ["SEA_API_KEY"]),
        ("SKILL.md", "export SEA_API_KEY=yours", ["SEA_API_KEY"]),
        (
            "a.py",
            'os.environ["IMAP_HOST"], os.getenv("IMAP_PORT"), os.environ["USER"]',
            ["IMAP_HOST"],
        ),
        ("a.sh", ': "${AWS_REGION:?}"', ["AWS_REGION"]),
    ],
)
def test_a_constant_is_no_variable(name, text, wanted):
    assert sorted(needs.variables({name: text})) == wanted


def test_when_unsure_it_is_a_secret():
    plain = ["IMAP_HOST", "SMTP_PORT", "JIRA_EMAIL", "DB_USER", "AWS_DEFAULT_REGION", "X_BASE_URL"]
    secret = ["DATABASE_URL", "SLACK_WEBHOOK_ENDPOINT", "USER_TOKEN", "AUTH_USER", "POT", "GHOST"]
    assert [name for name in plain + secret if is_plain_setting(name)] == plain
