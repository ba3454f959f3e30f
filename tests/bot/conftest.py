import pytest

from skillwing.testing import ScriptedModel
from skillwing_bot.chat import budget
from skillwing_bot.features import usage
from skillwing_bot.telegram import pacing
from tests.standins.bot import OWNER, Bot
from tests.standins.telegram import FakeTelegram
from tests.standins.user import User


@pytest.fixture(autouse=True)
def one_day(monkeypatch):
    """Budgets start again at midnight UTC, which must not fall inside a test."""
    day = budget.today()
    for module in (budget, usage):
        monkeypatch.setattr(module, "today", lambda: day)


@pytest.fixture
def unpaced(monkeypatch):
    """For a long conversation, which would take a second a message at Telegram's pace."""
    monkeypatch.setattr(pacing.Window, "note", lambda *_: None)


@pytest.fixture
async def model():
    async with ScriptedModel() as model:
        yield model


@pytest.fixture
async def telegram():
    async with FakeTelegram() as telegram:
        yield telegram


@pytest.fixture
async def bot(tmp_path, telegram, model):
    """Not yet started, so that a test can first change `bot.env` or put skills in `bot.skills`."""
    async with Bot(tmp_path, telegram, model) as bot:
        yield bot


@pytest.fixture
def owner(telegram):
    """The owner, in their private chat."""
    return User(telegram, OWNER)


@pytest.fixture
async def user(bot, owner):
    """The owner of a bot that is running with the default settings."""
    await bot.start()
    return owner
