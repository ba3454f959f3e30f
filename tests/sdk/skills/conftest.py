from contextlib import ExitStack, closing

import pytest

from skillwing.skills import SkillLibrary
from tests.standins.git import write_files


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine").mkdir()
    return tmp_path / "mine"


@pytest.fixture
async def library_of(folder, tmp_path):
    """Writes files into `folder`, then opens it and any other sources."""
    with ExitStack() as stack:

        async def library_of(files, *sources):
            sources = [write_files(folder, files), *sources]
            library = await SkillLibrary.open(sources, cache=tmp_path / "cache")
            return stack.enter_context(closing(library))

        yield library_of
