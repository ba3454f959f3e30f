import os
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from skillwing_bot.env_file import load, save
from skillwing_bot.settings import Settings, SettingsError, variable
from tests.settings_docs import GENERATED, ROOT


@pytest.fixture
def read(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    monkeypatch.setenv("HOME", "/home/ada")
    for name in [*os.environ]:
        if name.startswith(("SKILLWING_", "TELEGRAM_", "GEMINI_", "GOOGLE_", "ANTIGRAVITY_")):
            monkeypatch.delenv(name)

    def read(text, encoding="utf-8"):
        Path(".env").write_bytes(text.encode(encoding))
        return load()

    return read


@pytest.mark.parametrize("name", GENERATED)
def test_generated_files_are_current(name):
    assert (ROOT / name).read_text("utf-8") == GENERATED[name](), "Run ./run settings"


def test_the_template_names_every_setting_and_shows_its_true_default(read):
    template = re.sub(r"(?m)^#(?=[A-Z])", "", GENERATED[".env.dist"]())

    assert re.findall(r"(?m)^(\w+)=", template) == [*map(variable, Settings.model_fields)]
    assert read(template).model_dump() == read("").model_dump()


@pytest.mark.parametrize(
    "text",
    [
        "TELEGRAM_CHAT_ID=11,-22\nSKILLWING_RUNTIME=agy",
        "\ufeffTELEGRAM_CHAT_ID=11,-22\r\nSKILLWING_RUNTIME=agy\r\n",
        "export TELEGRAM_CHAT_ID = '11, -22,'  # Us\nskillwing_runtime=\"AGY\"\n",
        "TELEGRAM_CHAT_ID=[11, -22]\nSKILLWING_RUNTIME=agy\nTZ=UTC\nGOOGLE_API_KEY=another",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, text):
    settings = read(text)

    assert (settings.telegram_chat_id, settings.runtime) == ([11, -22], "agy")


@pytest.mark.parametrize(
    ("text", "field", "meant"),
    [
        *(
            (f"SKILLWING_CHAT_BUDGET={number}", "chat_budget", 2_000_000)
            for number in ("2,000,000", "2.000.000", "2 000 000", "2_000_000", "2e6", "2000000.0")
        ),
        ("SKILLWING_IDLE_SECONDS=0.500", "idle_seconds", 0.5),
        *(
            (f"SKILLWING_DATA_DIR={path}", "data_dir", Path("/home/ada/x"))
            for path in ("~/x", "$HOME/x", "${HOME}/x", "'${HOME}/x'", "%HOME%/x", "${NO:-~}/x")
        ),
        ("BASE=/srv\nSKILLWING_DATA_DIR=$BASE/x # Backed up", "data_dir", Path("/srv/x")),
        ('SKILLWING_DATA_DIR="/srv/Ada\'s # 2"', "data_dir", Path("/srv/Ada's # 2")),
        ("SKILLWING_AGY_PATH=~/bin/agy", "agy_path", "/home/ada/bin/agy"),
        (
            "TELEGRAM_SKILLS=$HOME/a,./b,me/c#v1",
            "telegram_skills",
            ["/home/ada/a", "./b", "me/c#v1"],
        ),
        ("TELEGRAM_SKILLS=git@host:/a.git", "telegram_skills", ["git@host:/a.git"]),
        ("SKILLWING_PERSONA=Use ${WORD}, $5 and C#", "persona", "Use ${WORD}, $5 and C#"),
        ("SKILLWING_PERSONA='My #1: ${HOME} \\times'", "persona", "My #1: ${HOME} \\times"),
        ('SKILLWING_PERSONA="Be \\"kind\\".\\nBe brief."', "persona", 'Be "kind".\nBe brief.'),
        ("GEMINI_API_KEY=a$HOME#b$c #mine", "api_key", "a$HOME#b$c"),
        ("GEMINI_API_KEY='a${HOME}'", "api_key", "a${HOME}"),
        ("OTHER=key\nGEMINI_API_KEY=${OTHER}", "api_key", "key"),
        ("GEMINI_API_KEY=\nGEMINI_API_KEY=key\ngemini_api_key='key'", "api_key", "key"),
        ("TZ=UTC\nTZ=${NOWHERE}", "api_key", ""),
    ],
)
def test_a_value_is_read_as_meant(read, text, field, meant):
    assert getattr(read(text), field) == meant


def test_a_folder_that_is_named_like_a_variable_is_not_left_in_silence(read):
    for name in ("$HOME/x", "$RECYCLE.BIN"):
        Path(name).mkdir(parents=True)

    assert read("SKILLWING_DATA_DIR=$RECYCLE.BIN").data_dir.name == "$RECYCLE.BIN"
    with pytest.raises(SettingsError, match="means /home/ada/x, but"):
        read("SKILLWING_DATA_DIR=$HOME/x")


def test_a_comment_that_ends_the_persona_is_pointed_out(read, caplog):
    assert read("SKILLWING_PERSONA=Use # for headings").persona == "Use"
    assert "Line 1 of .env: the persona ends at its #" in caplog.text


def test_what_docker_passes_on_of_a_line_is_read_as_the_line_would_be(read, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", '"key"\r')
    monkeypatch.setenv("TELEGRAM_CHAT_ID", "'11,-22'  # Us")
    monkeypatch.setenv("SKILLWING_DATA_DIR", "$HOME/x")
    monkeypatch.setenv("SKILLWING_VOICE", '""')

    settings = read("")

    assert (settings.api_key, settings.telegram_chat_id) == ("key", [11, -22])
    assert (settings.data_dir, settings.voice) == (Path("/home/ada/x"), "Kore")
    monkeypatch.setenv("GEMINI_MODEL", "flash # The quick one")
    with pytest.raises(SettingsError, match="In the environment: GEMINI_MODEL is not valid"):
        read("")


def test_a_saved_key_is_read_back(read):
    read("GEMINI_API_KEY=\n")
    save("GEMINI_API_KEY", "a${b}$c")

    assert load().api_key == "a${b}$c"


@hypothesis_settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([*map(variable, Settings.model_fields)]),
    st.lists(st.sampled_from([*"\"'\\$%#=~,./ \n\0{}5e", "${", "HOME", "000"])).map("".join),
)
def test_any_value_is_read_or_named(read, name, value):
    with suppress(SettingsError):
        read(f"{name}={value}")


def test_the_environment_wins_unless_it_is_empty(read, monkeypatch):
    monkeypatch.setenv("GEMINI_MODEL", "outer")
    monkeypatch.setenv("SKILLWING_VOICE", "")

    settings = read("GEMINI_MODEL=inner\nSKILLWING_VOICE=Puck")

    assert (settings.gemini_model, settings.voice) == ("outer", "Puck")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("SKILLWING_AGY_MODE=plan\nSKILLWING_AGY_SKIP_PERMISSIONS=true", "plan conflicts with"),
        ("SKILLWING_IDLE_SECOND=5", "Did you mean SKILLWING_IDLE_SECONDS?"),
        ("TELEGRAM_CHAT_IDS=5", "Did you mean TELEGRAM_CHAT_ID?"),
        ("SKILWING_DATA_DIR=x", "Did you mean SKILLWING_DATA_DIR?"),
        ("# Mine\n\nGEMINI_API_KEY: hunter2", "Line 3 is not NAME=value"),
        ('TZ=UTC\nGEMINI_API_KEY="hunter2', "Line 2 is not NAME=value"),
        ("GEMINI_API_KEY=\nhunter2", "Line 2 is not NAME=value"),
        ("GEMINI_API_KEY=“hunter2”", "GEMINI_API_KEY is not valid: it holds a space, a curly"),
        ("TELEGRAM_CHAT_ID=@me", "TELEGRAM_CHAT_ID is not valid: it takes numeric ids"),
        ("TELEGRAM_CHAT_ID=0", "TELEGRAM_CHAT_ID is not valid"),
        ("TELEGRAM_API_URL=localhost:8081", "starts with http"),
        ("SKILLWING_IDLE_SECONDS=inf", "SKILLWING_IDLE_SECONDS is not valid"),
        ("SKILLWING_DATA_DIR=~nobody-here/data", "SKILLWING_DATA_DIR is not valid"),
        ("TELEGRAM_SKILLS=~nobody-here/skills", "TELEGRAM_SKILLS is not valid"),
        ("SKILLWING_GIT_TOKENS=hunter2", "host=token"),
        ("\nSKILLWING_CHAT_BUDGET=5.000", "Line 2: SKILLWING_CHAT_BUDGET is not valid: 5.000 can"),
        ("SKILLWING_CHAT_BUDGET=5,000", "Write 5000 or 5"),
        ("SKILLWING_STALL_SECONDS=120.000", "Write 120000 or 120"),
        ("SKILLWING_STALL_SECONDS=1,5", "in digits"),
        ("SKILLWING_DISK_QUOTA_MB=5M", "no unit"),
        ("SKILLWING_CHAT_BUDGET=hunter2", "in digits"),
        ("SKILLWING_DATA_DIR=$NOWHERE/x", "NOWHERE is not set"),
        ("SKILLWING_DATA_DIR=${NOWHERE}/x", "Line 1: SKILLWING_DATA_DIR is not valid: a ${"),
        ("BASE=${NOWHERE}/x\nSKILLWING_DATA_DIR=${BASE}/y", "Line 2"),
        ("SKILLWING_DATA_DIR=$(pwd)/x", "Write the path in full"),
        ("TELEGRAM_SKILLS=%USERPROFILE%\\skills", "USERPROFILE is not set"),
        ('SKILLWING_DATA_DIR="data\\new"', "backslash"),
        ("SKILLWING_DATA_DIR=C:/data", "drive letter"),
        ("SKILLWING_DATA_DIR=“/srv/data”", "stray quote"),
        ("SKILLWING_DATA_DIR=/srv/bot #2", "would start a comment"),
        ("SKILLWING_READABLE_FOLDERS=/srv/a:/srv/b", "with commas"),
        ("SKILLWING_PERSONA=You are my #1 helper", "would start a comment"),
        ("GEMINI_API_KEY=hunter2\nSKILLWING_PERSONA=Say ${GEMINI_API_KEY}", "use single quotes"),
        ('SKILLWING_PERSONA="Write \\boxed{x}"', "control character"),
        ('SKILLWING_PERSONA="Be kind\nGEMINI_API_KEY=hunter2"', "Close the quote"),
        ("GEMINI_API_KEY=ab${hunter2}", "not set"),
        ("GEMINI_API_KEY=$OTHER_KEY", "a variable's name"),
        ('GEMINI_API_KEY=hunter2"', "stray character"),
        ("SKILLWING_GIT_TOKENS:hunter2==", "Line 1 is not NAME=value"),
        ("SKILLWING_GIT_TOKENS=github.com=$GH_TOKEN", "a variable's name"),
        ("SKILLWING_LOCAL_MODEL_URL=http://$HOST:11434", "a variable's name"),
        ("GEMINI_MODEL=flash SKILLWING_VOICE=Puck", "Write only the name"),
        ("GEMINI_API_KEY=hunter2\ngemini_api_key=hunter22", "line 1 gives it another value"),
        ("SKILLWING_MANAGED_AGENTS=true\nSKILLWING_MANAGED_AGENTS=", "Delete one of them"),
        ("TELEGRAM_WORKSPACE=.", "TELEGRAM_WORKSPACE"),
        ("SKILLWING_DATA_DIR=../w/data\nTELEGRAM_WORKSPACE=../w", "Choose a separate folder"),
    ],
)
def test_a_fault_is_named_and_its_value_is_not(read, text, said):
    with pytest.raises(SettingsError, match=re.escape(said)) as caught:
        read(text)

    assert "hunter2" not in str(caught.value).lower()


def test_every_fault_is_listed_at_once(read, monkeypatch):
    monkeypatch.setenv("SKILLWING_VOISE", "Puck")

    with pytest.raises(SettingsError, match=r"(?s)Line 1.*SKILLWING_VOISE.*SKILLWING_MODEL_CALLS"):
        read("oops\nSKILLWING_MODEL_CALLS=many")


def test_another_encoding_is_named(read):
    with pytest.raises(SettingsError, match="Save it as UTF-8"):
        read("SKILLWING_VOICE=Puck", "utf-16")
