import asyncio
import shutil
from pathlib import Path

import pytest

from skillwing.skills.address import parse_address
from skillwing.skills.errors import SkillError
from skillwing.skills.git import GitLimits, checkout
from tests.standins.git import GitHost, Repository


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path / "host/r", {"a/note": "one"})


@pytest.fixture
def get(tmp_path):
    def get(source, update=True, **options):
        return checkout(parse_address(source), tmp_path / "cache", update=update, **options)

    return get


async def test_a_copy_stays_as_it_was_until_updated_and_works_offline(repo, get):
    first = await get(repo.url, update=False)
    repo.commit({"a/note": "two"})
    assert await get(repo.url, update=False) == first

    second = await get(repo.url)
    shutil.rmtree(repo.folder)

    assert await get(repo.url, update=False) == second
    assert second.commit == repo.head
    assert [(c.folder / "a/note").read_text() for c in (first, second)] == ["one", "two"]


async def test_tags_commits_and_folders(repo, get):
    old = repo.head
    repo.git("tag", "--annotate", "--message=v1", "v1")
    repo.commit({"a/note": "two"})

    for ref in ("v1", old):
        copy = await get(f"{repo.url}#{ref}:a")
        assert (copy.commit, (copy.folder / "note").read_text()) == (old, "one")


@pytest.mark.parametrize(
    ("suffix", "cause"),
    [("#v9", "no such branch"), ("#:b", "no folder 'b'"), ("x", "does not exist")],
)
async def test_a_failure_names_its_cause(repo, get, suffix, cause):
    with pytest.raises(SkillError, match=cause):
        await get(repo.url + suffix)


async def test_callers_at_the_same_time_share_one_copy(repo, get, tmp_path):
    copies = set(await asyncio.gather(*(get(repo.url) for _ in range(4))))

    assert [(copy.folder / "a/note").read_text() for copy in copies] == ["one"]
    assert not list(tmp_path.glob("cache/git/*/tmp-*"))


async def test_only_links_that_stay_inside_survive(repo, get, tmp_path):
    (tmp_path / "private").write_text("x")
    links = {"in": "a/note", "up": "..", "via": "up/current", "loop": "loop"}
    repo.commit({n: Path(to) for n, to in (links | {"out": tmp_path / "private"}).items()})

    assert sorted(path.name for path in (await get(repo.url)).folder.iterdir()) == ["a", "in"]


async def test_no_filter_hook_or_submodule_runs(repo, get, tmp_path, monkeypatch):
    ran, hook = tmp_path / "ran", tmp_path / "hooks/post-index-change"
    hook.parent.mkdir()
    hook.write_text(f"#!/bin/sh\ntouch {ran}\n")
    hook.chmod(0o755)
    config = f'[filter "lfs"]\nsmudge = touch {ran}\n[core]\nhooksPath = {hook.parent}\n'
    (tmp_path / "config").write_text(config)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    Repository(repo.folder / "sub", {"file": "x"})
    modules = f'[submodule "sub"]\npath = sub\nurl = {repo.url}/sub\n'
    repo.commit({".gitattributes": "* filter=lfs eol=crlf", ".gitmodules": modules, "b": "1\n"})

    copy = await get(repo.url)

    assert not ran.exists()
    assert (copy.folder / "b").read_bytes() == b"1\n"
    assert not (copy.folder / "sub/file").exists()


@pytest.mark.parametrize("limits", [GitLimits(megabytes=1), GitLimits(files=1)])
async def test_a_repository_over_a_limit_is_never_unpacked(repo, get, tmp_path, limits):
    repo.commit({"big": bytes(1_100_000)})

    with pytest.raises(SkillError, match="over the limit"):
        await get(repo.url, limits=limits)
    assert not list(tmp_path.glob("cache/git/*/*"))


async def test_a_token_opens_its_own_host_and_is_not_kept(repo, get, tmp_path):
    async with GitHost(repo.folder.parent, token="hunter2") as host:
        with pytest.raises(SkillError, match="private"):
            await get(f"{host.url}/r", tokens={"example.com": "hunter2"})
        assert set(host.passwords) == {None}

        assert (await get(f"{host.url}/r", tokens={host.host: "hunter2"})).commit == repo.head
        assert (await get(f"http://me:hunter2@{host.host}/r#main")).commit == repo.head

    kept = [path.name for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert set(kept) == {"current", "note"}


async def test_a_token_does_not_follow_a_redirect(repo, get):
    async with GitHost(repo.folder.parent) as old, GitHost(repo.folder.parent) as new:
        old.moved_to = new.url

        assert (await get(f"{old.url}/r", tokens={old.host: "hunter2"})).commit == repo.head
        assert "hunter2" in old.passwords
        assert set(new.passwords) == {None}


async def test_cancelling_ends_git(repo, get, tmp_path):
    async with GitHost(repo.folder.parent) as host:
        host.stalls = True
        task = asyncio.create_task(get(f"{host.url}/r"))
        await host.wait(lambda: host.passwords)
        task.cancel()

        with pytest.raises(asyncio.CancelledError):
            await task
        await host.wait(lambda: host.hang_ups)
        assert not list(tmp_path.glob("cache/git/*/*"))


async def test_a_silent_host_is_given_up_on(repo, get):
    async with GitHost(repo.folder.parent) as host:
        host.stalls = True
        with pytest.raises(SkillError, match=r"more than 0\.2 seconds"):
            await get(f"{host.url}/r", limits=GitLimits(seconds=0.2))
