import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from skillwing import SkillwingError
from skillwing.testing import says
from skillwing_bot.store import Database, migrate
from skillwing_bot.store.tables import Chat
from tests.standins.bot import GROUP, OWNER
from tests.standins.user import User

FIXTURES = Path(__file__).parent.parent / "fixtures"


async def test_models_and_migrations_agree_and_the_data_is_private(tmp_path):
    def differences(session):
        ours = {"include_name": lambda name, *_: not str(name).startswith("entry_search")}
        context = MigrationContext.configure(session.connection(), opts=ours)
        return compare_metadata(context, Chat.metadata)

    async with Database(tmp_path / "data") as db:
        assert await db.run(differences) == []
    assert (db.path.stat().st_mode | db.path.parent.stat().st_mode) & 0o077 == 0


async def test_a_newer_database_is_refused_untouched(tmp_path):
    async with Database(tmp_path) as db:
        pass
    with closing(sqlite3.connect(db.path)) as raw, raw:
        raw.execute("update alembic_version set version_num = '9999'")
    before = db.path.read_bytes()

    with pytest.raises(SkillwingError, match="a newer Skillwing"):
        await Database(tmp_path).__aenter__()

    assert db.path.read_bytes() == before


async def test_a_migration_takes_a_backup_first_and_fails_whole(tmp_path, monkeypatch):
    async with Database(tmp_path / "data") as db:
        last = migrate.known_versions()[-1]
    later = shutil.copytree(migrate.MIGRATIONS, tmp_path / "migrations")
    (later / "versions/9999_broken.py").write_text(
        f"from alembic import op\nrevision, down_revision = '9999', '{last}'\n"
        "def upgrade():\n    op.drop_table('fact')\n    op.drop_table('no_such_table')\n"
    )
    monkeypatch.setattr(migrate, "MIGRATIONS", later)

    with pytest.raises(SkillwingError, match="no_such_table"):
        await Database(tmp_path / "data").__aenter__()

    for path in (db.path, db.path.with_suffix(f".before-upgrade-from-{last}.db")):
        with closing(sqlite3.connect(path)) as raw:
            assert raw.execute("select count(*) from fact").fetchone() == (0,)


async def test_an_open_prompt_and_the_budgets_of_topics_are_migrated(bot, owner, telegram):
    shutil.copytree(FIXTURES / "format-0001", bot.data)
    bot.sql("update inbox set done = 1")
    bot.sql("insert into secret values (1, 'folder tides', 'TIDE_TOKEN', null, null, 0)")
    for id, topic, budget in [(8, 5, "900"), (9, 6, "8000")]:
        bot.sql(
            "insert into chat values (?, ?, ?, '[]', 0, null, null, 0, 0, '', 0)", id, GROUP, topic
        )
        bot.sql("insert into preference values (?, 'budget', ?)", id, budget)
    telegram.next_update_id = 5000
    await bot.start()

    await owner.sends("hunter2")
    await owner.sees("Is that TIDE_TOKEN?")
    await (in_topic := User(telegram, OWNER, GROUP, 5)).sends("/usage")
    await in_topic.sees("of 8,000 tokens")


async def test_an_unusable_folder_names_the_fix(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SkillwingError, match="set SKILLWING_DATA_DIR"):
        await Database(tmp_path / "file" / "data").__aenter__()


@pytest.mark.parametrize("stored", sorted(FIXTURES.iterdir()), ids=lambda path: path.name)
async def test_a_data_folder_of_each_released_format_opens_whole(
    bot, owner, telegram, model, stored
):
    shutil.copytree(stored, bot.data)
    model.script(says("Recovered."))
    telegram.next_update_id = 5000

    await bot.start(TELEGRAM_CHAT_ID="")
    await owner.sees("An unsent answer.")
    await owner.sees("Recovered.")

    for kept in ("An unanswered question", "The word is quince", "Vegan", "Watch the tide."):
        assert kept in model.requests[0].prompt
    for command, shown in {
        "/run sea": "length 14\nkept",
        "/reminders": "09:00 Europe/Rome: Water the plants",
        "/usage": "of 7,000,000",
    }.items():
        await owner.sends(command)
        await owner.sees(shown)
