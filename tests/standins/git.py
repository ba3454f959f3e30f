"""Real git repositories, and a git host that serves them through git's own HTTP backend."""

import asyncio
import os
import subprocess
from base64 import b64decode
from pathlib import Path

from aiohttp import web

from skillwing.testing.server import LoopbackServer

_ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def skill_text(name, body="Do it well.", description="Helps with a chore.", extra=""):
    return f"---\nname: {name}\ndescription: {description}\n{extra}---\n\n{body}\n"


def write_files(folder, files):
    """Text and bytes make a file, a Path makes a link to it, and None deletes."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        elif content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


class Repository:
    def __init__(self, folder, files):
        self.folder, self.url = folder, folder.as_uri()
        folder.mkdir(parents=True)
        self.git("init", "--initial-branch=main", "--template=")
        self.commit(files)

    def commit(self, files):
        write_files(self.folder, files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Change")
        self.head = self.git("rev-parse", "HEAD")
        return self.head

    def git(self, *args):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *args]
        output = subprocess.check_output(command, cwd=self.folder, env=_ENV, text=True)
        return output.strip()


class GitHost(LoopbackServer):
    """Serves each repository under `root` at `{url}/{its path}`."""

    def __init__(self, root, token=None):
        super().__init__()
        self.root, self.token = root, token
        self.passwords = []  # One for each request; None where it carried no credentials.
        self.moved_to = None
        self.stalls = False
        self.hang_ups = 0

    @property
    def host(self):
        return self.url.removeprefix("http://")

    async def handle(self, request):
        login = b64decode(request.headers.get("Authorization", "").removeprefix("Basic "))
        self.passwords.append(login.decode().partition(":")[2] or None)
        self.notify()
        if self.stalls:
            try:
                await asyncio.Event().wait()
            finally:
                self.hang_ups += 1
        if self.moved_to:
            raise web.HTTPMovedPermanently(self.moved_to + request.path_qs)
        if self.passwords[-1] != self.token and (self.token or login):
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="git"'})
        return await self._backend(request)

    async def _backend(self, request):
        env = _ENV | {
            "GIT_PROJECT_ROOT": str(self.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "REQUEST_METHOD": request.method,
            "CONTENT_TYPE": request.content_type,
        }
        backend = await asyncio.to_thread(
            subprocess.run,
            ["git", "http-backend"],
            input=await request.read(),
            env=env,
            capture_output=True,
        )
        head, _, body = backend.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return web.Response(
            status=int(headers.pop("Status", "200")[:3]), headers=headers, body=body
        )


def stand_in_for_github(monkeypatch, url):
    """Have git itself send every github.com address to `url`, as a mirror's operator would."""
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{url}/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://github.com/")
