import pytest

from skillwing.testing import ScriptedModel


@pytest.fixture
async def model(monkeypatch, tmp_path):
    """The scripted model, which every agent of the test then uses, with state under tmp_path."""
    async with ScriptedModel() as model:
        folders = {f"XDG_{kind}_HOME": tmp_path / kind.lower() for kind in ("STATE", "CACHE")}
        for name, value in (model.env | folders).items():
            monkeypatch.setenv(name, str(value))
        yield model
