"""What every command may read, and the environment it starts with. All of it blocks."""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"]
# Not all of /etc, where services keep credentials, nor /proc, which shows others' commands.
_PATTERNS = {
    "/": "usr bin sbin lib*",
    "/etc": "alternatives ca-certificates fonts gai.conf group host.conf hosts ImageMagick* java* "
    "ld.so.* localtime magic mime.types nsswitch.conf os-release passwd perl pki/ca-trust "
    "pki/tls/certs protocols python3* resolv.conf services ssl/certs ssl/openssl.cnf terminfo "
    "timezone",
    "/proc": "cpuinfo loadavg meminfo stat uptime",
    "/sys": "devices/system/cpu",
}
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE")
IN_A_SHARED_WORKSPACE = {
    "PYTHONSAFEPATH": "1",
    "GIT_CONFIG_COUNT": "2",
    "GIT_CONFIG_KEY_0": "core.hooksPath",
    "GIT_CONFIG_VALUE_0": os.devnull,
    "GIT_CONFIG_KEY_1": "core.fsmonitor",
    "GIT_CONFIG_VALUE_1": "false",
}
"""With these, Python imports nothing from the working folder, and git runs no hook."""
PYTHON = Path(sys.executable).resolve()


@cache
def folders() -> list[Path]:
    found = [
        p for root, names in _PATTERNS.items() for n in names.split() for p in Path(root).glob(n)
    ]
    return [path.resolve() for path in (*found, Path(sys.base_prefix), Path(sys.prefix))]


def without(root: Path, hidden: Sequence[Path]) -> Iterator[Path]:
    """`root`, or the parts of it that hold nothing hidden. Landlock can only allow."""
    if not any(path.is_relative_to(root) for path in hidden):
        yield root
    elif root not in hidden and root.is_dir():
        for child in root.iterdir():
            if not child.is_symlink():
                yield from without(child, hidden)


def environment(home: Path, readable: Sequence[Path]) -> dict[str, str]:
    """Nothing of ours is inherited, and nothing that a command can write is on PATH."""
    ours = [*os.get_exec_path(), str(PYTHON.parent), str(Path(sys.executable).parent)]
    absolute = (Path(entry) for entry in ours if entry.startswith("/"))
    path = [str(p) for p in absolute if any(map(p.resolve().is_relative_to, readable))]
    return {name: os.environ[name] for name in (*_CERTIFICATES, "TZ") if name in os.environ} | {
        "PATH": os.pathsep.join(dict.fromkeys(path)),
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_TERMINAL_PROMPT": "0",
        "EMAIL": "skillwing@localhost",  # Without one, git will not commit.
        "UV_NO_CONFIG": "1",
        "NO_COLOR": "1",
    }
