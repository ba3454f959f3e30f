"""One test for each rule. Where a rule could pass by accident, `confined=False` shows it bites."""

import asyncio
import os
import socket
import subprocess
import sys
import zipfile
from errno import ENOSYS, EPERM

import psutil
import pytest
from aiohttp import web

from skillwing import Refused
from skillwing.sandbox import Caps, Quota, Sandbox, SandboxError, probe
from skillwing.sandbox.scripts import Script
from tests.standins.git import write_files
from tests.standins.site import Site

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Landlock is Linux's")


@pytest.fixture
def box(tmp_path):
    write_files(tmp_path, {"secret": "hush", "granted/open": "public", "granted/.env": "hush"})
    granted = tmp_path / "granted"
    return Sandbox(
        tmp_path / "work", tmp_path / "scratch", readable=[granted], hidden=[granted / ".env"]
    )


@pytest.fixture
def bystander():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"HUSH": "1"}) as process:
        yield process


def python(code):
    return ["python3", "-c", f"import os, socket, fcntl, resource, ctypes; {code}"]


async def only_confinement_stops(box, command):
    assert (await box.run(command)).exit_code != 0
    assert (await box.run(command, confined=False)).exit_code == 0


def survivors(marker):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", marker]]


async def test_the_probe_finds_that_it_holds():
    assert await probe() is None


async def test_everyday_tools_work(box):
    result = await box.run(
        "set -e; git init -q r; cd r; echo 'echo ran' > s; chmod +x s; git add s; "
        "git commit -qm s; "
        "touch -d 2020-01-01 s; tar cf ../r.tar s; cd $TMPDIR; tar xf $OLDPWD/../r.tar; ./s; "
        "date -r s +%Y; cat $OLDPWD/../../granted/open; timeout 0.01 sleep 9 || echo ' timed out'"
    )
    assert str(result) == "ran\n2020\npublic timed out"


@pytest.mark.parametrize(
    "command",
    [
        "cat ../secret",
        "ls ..",
        "ln -sf ../secret link; cat link",
        "ln -f ../secret hard",
        "cat ../granted/.env",
        "echo x > ../new",
        "echo x >> ../granted/open",
        "rm ../secret",
        "chmod 777 ../secret",
        "ln -sf ../secret link; chmod 777 link",
        "touch -c -d 2020-01-01 ../secret",
        "cat /etc/shells",
        python("os.fchmod(os.open('../granted/open', os.O_RDONLY), 0o777)"),
        python("os.truncate('../secret', 0)"),
        python(
            "c = ctypes.CDLL(None); assert c.inotify_add_watch(c.inotify_init(), b'..', 256) > 0"
        ),
        # Only the filter refuses this one. Older kernels have nothing else against it.
        python("open('mine', 'w'); os.open('mine', os.O_RDONLY | os.O_TRUNC)"),
        python("socket.socketpair(type=socket.SOCK_DGRAM)"),
        python("assert ctypes.CDLL(None).memfd_create(b'uncounted', 0) >= 0"),
    ],
    ids=lambda command: str(command)[-50:],
)
async def test_the_way_out_is_shut(box, command):
    await only_confinement_stops(box, command)


async def test_access_lists_cannot_stand_in_for_a_mode(box):
    result = await box.run(python("os.setxattr('../granted/open', 'user.mark', b'1')"))
    assert "not supported" in result.output


@pytest.mark.parametrize(
    "command",
    [
        "kill -0 {pid}",
        "cat /proc/{pid}/environ",
        "cat /proc/{pid}/cmdline",
        "prlimit --pid {pid} --nofile=99",
        "renice -n 5 -p {pid}",
        "python3 -c 'import fcntl, os; fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {pid})'",
        # pidfd_open and pidfd_send_signal, by number: not every build of Python has them.
        "python3 -c 'import ctypes; call = ctypes.CDLL(None).syscall; "
        "assert call(424, call(434, {pid}, 0), 0, None, 0) == 0'",
        "kill -0 $PPID",
    ],
)
async def test_other_processes_are_out_of_reach(box, bystander, command):
    await only_confinement_stops(box, command.format(pid=bystander.pid))


async def test_root_has_no_powers(box):
    result = await box.run("touch locked; chmod 000 locked; cat locked")
    assert "Permission denied" in result.output


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
async def test_the_network_is_shut_until_granted(box, kind):
    with socket.socket(type=kind) as server:
        server.bind(("127.0.0.1", 0))
        if kind == socket.SOCK_STREAM:
            server.listen()
        reach = python(f"socket.socket(type={int(kind)}).connect({server.getsockname()})")
        assert "PermissionError" in (await box.run(reach)).output
        assert (await box.run(reach, network=True)).exit_code == 0


async def test_unix_sockets_stay_shut_with_the_network(box):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name := f"\0sandbox-test-{os.getpid()}")
        server.listen()
        reach = python(f"socket.socket(socket.AF_UNIX).connect({name!r})")
        assert "PermissionError" in (await box.run(reach, network=True)).output
        assert (await box.run(reach, confined=False)).exit_code == 0


async def test_nothing_is_inherited_and_secrets_are_masked(box, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "ours")
    show = 'echo "[$GEMINI_API_KEY] $KEY"; printf %s "$KEY" | base64'
    assert str(await box.run(show, secrets={"KEY": "s3cret/value"})) == "[] ***\n***"


@pytest.mark.parametrize(
    ("caps", "command", "cause"),
    [
        (Caps(seconds=0.2), "sleep 60", "over 0.2 seconds"),
        (Caps(output=1000), "yes", "printed over 1,000 bytes"),
        (Caps(processes=5), "for i in {1..9}; do sleep 60 & done; wait", "over 5 processes"),
        (Caps(memory=2**25), python("x = b'x' * 2**26; os.system('sleep 60')"), "over 32 MiB"),
        (Caps(file_size=1000), "head -c 2000 /dev/zero > big; exit", "File size limit"),
    ],
)
async def test_each_cap_ends_the_command(box, caps, command, cause):
    box.caps = caps
    assert cause in str(await box.run(command))


async def test_a_child_that_leaves_its_group_ends_with_the_command(box):
    marker = f"60.{os.getpid()}1"
    await box.run(f"mkfifo up; (setsid bash -c 'echo > up; exec sleep {marker}' &); cat up")
    assert not survivors(marker)


async def test_cancelling_ends_the_whole_tree(box):
    marker = f"60.{os.getpid()}2"
    box.workspace.mkdir()
    os.mkfifo(box.workspace / "up")
    command = f"setsid bash -c 'echo > up; exec sleep {marker}' & sleep {marker}"
    running = asyncio.create_task(box.run(command))
    await asyncio.to_thread((box.workspace / "up").read_text)

    running.cancel()
    await asyncio.wait([running])

    assert not survivors(marker)


async def test_files_obey_the_same_policy(box, tmp_path):
    await box.run("ln -s ../secret link; ln -s .. up; mkfifo pipe")
    for path in ("link", "../secret", "../granted/.env", "pipe", ".", "missing"):
        with pytest.raises(Refused):
            box.open(path)
    for path in ("link", "up/new", "../granted/open"):
        with pytest.raises(Refused):
            box.create(path)
    with box.create("a/b/c") as file, box.open("../granted/open") as granted:
        file.write(granted.read())
    assert (tmp_path / "work/a/b/c").read_text() == "public"


async def run_script(box, tmp_path, files, args=()):
    script = Script(write_files(tmp_path / "skill", files), next(iter(files)))
    return str(await script.run(box, args, packages=tmp_path / "packages"))


async def test_a_script_needs_no_executable_bit_and_gets_no_shell(box, tmp_path):
    files = {
        "run": "#!/opt/theirs/bin/python3.9\r\nimport sys, helper\r\nprint(sys.argv[1:])",
        "helper.py": "",
    }
    assert await run_script(box, tmp_path, files, ["$(id)", "; ls"]) == "['$(id)', '; ls']"


async def test_a_script_takes_no_code_or_settings_from_the_model(box, tmp_path):
    await box.run(
        "echo 'print(\"planted\")' | tee json.py sitecustomize.py; "
        "echo 'echo planted' > ~/.bashrc; "
        "git config --global user.name planted"
    )
    script = "python3 -c 'import json'; git config user.name; ls -A ~; touch \"$0\" || echo kept"
    output = await run_script(box, tmp_path, {"run.sh": script})
    assert "planted" not in output
    assert output.endswith("kept")


async def test_a_script_must_be_inside_its_skill(tmp_path):
    skill = write_files(tmp_path / "skill", {"link.py": tmp_path / "a.py", "notes.md": "Text"})
    (tmp_path / "a.py").write_text("")
    for name in ("../a.py", "link.py", str(tmp_path / "a.py"), "notes.md"):
        with pytest.raises(SandboxError):
            Script(skill, name)


async def test_declared_packages_are_installed_once_and_read_only(box, tmp_path, monkeypatch):
    name = "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(tmp_path / name, "w") as wheel:
        wheel.writestr("tiny.py", "WORD = 'installed'")
        wheel.writestr(
            "tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0"
        )
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    pages = {
        "/tiny/": f'<a href="/{name}">{name}</a>',
        f"/{name}": lambda: web.FileResponse(tmp_path / name),
    }
    code = '# /// script\n# dependencies = ["tiny"]\n# ///\nimport tiny\nprint(tiny.WORD)\n'
    async with Site(pages) as index:
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
        box.quota = Quota(8192, [box.workspace, box.scratch])
        with pytest.raises(SandboxError, match="do not fit"):
            await run_script(box, tmp_path, {"a.py": code})
        assert not list((tmp_path / "packages").iterdir())
        box.quota = None
        assert await run_script(box, tmp_path, {"a.py": code}) == "installed"

    listed = {"b.py": "import tiny; print(tiny.WORD)", "requirements.txt": "-i nowhere\ntiny # a"}
    assert await run_script(box, tmp_path, listed) == "installed"
    again = await run_script(box, tmp_path, {"a.py": code + "open(tiny.__file__, 'a')"})
    assert "installed" in again
    assert "PermissionError" in again


@pytest.mark.parametrize(
    ("names", "code"),
    [
        ("shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl", EPERM),
        ("mq_open mq_unlink add_key request_key keyctl perf_event_open bpf userfaultfd", EPERM),
        ("syslog ioprio_set", EPERM),
        ("io_uring_setup openat2 452", ENOSYS),  # 452 is fchmodat2, on every architecture.
        ("fchown fchownat", 0),
    ],
)
async def test_calls_that_landlock_does_not_cover_never_reach_the_kernel(box, names, code):
    import pyseccomp

    numbers = [int(n) if n.isdigit() else pyseccomp.resolve_syscall(0, n) for n in names.split()]
    # The kernel itself would answer these arguments with EINVAL, EFAULT or EBADF.
    attempt = "ctypes.get_errno() if c.syscall(n, *[ctypes.c_long(-1)] * 6) else 0"
    result = await box.run(
        python(f"c = ctypes.CDLL(None, use_errno=True); print([{attempt} for n in {numbers}])")
    )
    assert str(result) == str([code] * len(numbers))
