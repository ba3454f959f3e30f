"""Running a file that a skill ships: with no shell, and importing nothing the model can write."""

import asyncio
import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import uv

from skillwing.sandbox import Result, Sandbox, SandboxError, system
from skillwing.sandbox.policy import temporary_folder
from skillwing.skills import Skill, needs
from skillwing.skills.needs import INTERPRETERS
from skillwing.skills.scan import other_files

# Where uv finds packages. Only wheels are taken, so no package's code ever sees these.
_INDEX_SETTINGS = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_NATIVE_TLS", "HTTPS_PROXY", "NO_PROXY")
_ONLINE = re.compile(
    r"\b(?:urlopen|httpx|aiohttp|http\.client|curl|wget|axios)\b|\bfetch\(|"
    r"\b(?:import|from) (?:requests|socket|urllib\.request)\b"
)
_SOURCES = 200  # As many of a skill's scripts as are read, to see what one of them needs.


def scripts_in(skill: Skill) -> list[str]:
    """The names of a skill's scripts. Blocks."""

    def is_script(path: Path) -> bool:
        with path.open("rb") as file:
            return path.suffix in INTERPRETERS or file.read(2) == b"#!"

    return [name for name in other_files(skill.path) if is_script(skill.folder / name)]


class Script:
    """A script inside a skill's folder. Making one blocks."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder = folder.resolve()
        self.path = (self.folder / name).resolve()
        if not (self.path.is_relative_to(self.folder) and self.path.is_file()):
            raise SandboxError(f"The skill has no file {name}. Give a path inside its folder.")
        self.name = str(self.path.relative_to(self.folder))
        self.text = _text(self.path)
        self.interpreter = self._interpreter()
        used = self._with_helpers()
        self.variables = sorted(needs.variables(used))
        """The secrets and plain settings that it, or a script that it names, seems to want."""
        self.looks_online = any(map(_ONLINE.search, used.values()))
        lists = {place / needs.REQUIREMENTS for place in (self.folder, self.path.parent)}
        declared = {self.name: self.text} | {str(p): _text(p) for p in lists if p.is_file()}
        try:
            found = [p for each in declared.items() for p in needs.dependencies(*each)]
        except ValueError as error:
            raise SandboxError(f"{name} lists its packages unreadably: {error}. Fix it.") from error
        self.dependencies = sorted(set(found)) if self.interpreter[0] == str(system.PYTHON) else []

    async def run(
        self,
        sandbox: Sandbox,
        args: Sequence[str],
        *,
        packages: Path,
        network: bool = False,
        secrets: Mapping[str, str] = {},
        env: Mapping[str, str] = {},
        confined: bool = True,
    ) -> Result:
        """Run it in the workspace, with a new HOME. Its dependencies are kept under `packages`."""
        installed = [await self._install(sandbox, packages, confined)] if self.dependencies else []
        env = {
            **env,
            "PYTHONSAFEPATH": "1",  # Or a `python -c` in a shell script imports the workspace.
            "PYTHONPATH": os.pathsep.join(map(str, [self.path.parent, self.folder, *installed])),
            "PYTHONDONTWRITEBYTECODE": "1",
            "SKILL_DIR": str(self.folder),
        }
        command = [*self.interpreter, str(self.path), *args]
        async with sandbox.with_new_home() as own:
            own.readable = [*own.readable, self.folder, *installed]
            return await own.run(
                command, network=network, secrets=secrets, env=env, confined=confined
            )

    def _with_helpers(self) -> dict[str, str]:
        files = (self.folder / name for name in other_files(self.folder / "SKILL.md"))
        others = set(islice((path for path in files if path.suffix in INTERPRETERS), _SOURCES))
        used = {self.name: self.text}
        while named := {p for p in others if any(p.stem in text for text in used.values())}:
            used |= {str(path): _text(path) for path in named if path.is_file()}
            others -= named
        return used

    def _interpreter(self) -> list[str]:
        first = self.text.partition("\n")[0]
        words = first[2:].split() if first.startswith("#!") else []
        if words and Path(words[0]).name == "env":
            words = [word for word in words[1:] if word != "-S"]
        words = words or INTERPRETERS.get(self.path.suffix, "").split()
        if not words:
            raise SandboxError(f"{self.name} is not a script. Read it with view_file instead.")
        program = Path(words[0]).name  # Its author's path is seldom ours.
        if program == "uv" or program.startswith("python"):
            return [str(system.PYTHON), "-s"]
        return [program, *words[1:]]

    async def _install(self, sandbox: Sandbox, packages: Path, confined: bool) -> Path:
        key = hashlib.sha256(repr((system.PYTHON, self.dependencies)).encode()).hexdigest()[:16]
        done = await asyncio.to_thread((packages / key).resolve)
        if await asyncio.to_thread(done.is_dir):
            return done
        async with temporary_folder(packages) as home:
            await self._download(sandbox, home, target := home / "packages", confined)
            try:
                await asyncio.to_thread(target.rename, done)
            except OSError:
                if not await asyncio.to_thread(done.is_dir):  # Otherwise another chat was quicker.
                    raise
        return done

    async def _download(self, sandbox: Sandbox, home: Path, target: Path, confined: bool) -> None:
        """It is held to the caps and the quota of the sandbox that the packages are for."""
        binary, quota = Path(await asyncio.to_thread(uv.find_uv_bin)), sandbox.quota
        if quota and not any(map(home.is_relative_to, quota.folders)):
            quota = replace(quota, folders=[*quota.folders, home])
        installer = Sandbox(home, home, readable=[binary], caps=sandbox.caps, quota=quota)
        options = ["--only-binary=:all:", "--no-cache", "--compile-bytecode", "--quiet"]
        places = [f"--python={system.PYTHON}", f"--target={target}"]
        result = await installer.run(
            [str(binary), "pip", "install", *options, *places, "--", *self.dependencies],
            network=True,
            secrets={name: os.environ[name] for name in _INDEX_SETTINGS if os.getenv(name)},
            confined=confined,
        )
        if result.notes:
            raise SandboxError(f"The packages of {self.name} do not fit. {result.notes[-1]}")
        if result.exit_code:
            raise SandboxError(
                f"The packages of {self.name} were not installed. Check the network, and that "
                f"each has a wheel. uv said:\n{result}"
            )


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace")
