"""An application directory, which contains build.sh, start.sh and journeys.py."""

import hashlib
import runpy
import shutil
import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tests.support.external_servers import is_listening, run_server
from tests.support.external_tools import build_cached, run_setup_command

APPS_DIRECTORY = Path(__file__).with_name("apps")
HOST, PORT = "127.0.0.2", 8000
ORIGIN = f"http://{HOST}:{PORT}"


class Journey(NamedTuple):
    name: str
    device: str
    path: str
    steps: list[tuple]


@dataclass(frozen=True)
class Application:
    directory: Path

    @property
    def name(self) -> str:
        return self.directory.name

    def read_journeys(self) -> list[Journey]:
        return [Journey(*row) for row in runpy.run_path(str(self.directory / "journeys.py"))["JOURNEYS"]]

    def build_copy(self) -> Path:
        """Return a cached copy of the directory in which build.sh has run."""
        digest = hashlib.sha256()
        for file in sorted(self.directory.rglob("*")):
            if file.is_file() and file.name != "journeys.py":
                digest.update(bytes(file.relative_to(self.directory)) + file.read_bytes())

        def build(directory: Path) -> None:
            shutil.copytree(self.directory, directory, dirs_exist_ok=True)
            run_setup_command("env", f"PYTHON={sys.executable}", "bash", "build.sh", cwd=directory)

        return build_cached(f"journeys-{self.name}", digest.hexdigest(), build)


def run_origin(build_directory: Path, log_directory: Path) -> AbstractContextManager[int]:
    command = ["env", f"--chdir={build_directory}", "bash", "start.sh"]
    return run_server(command, log_directory, lambda: is_listening(PORT, HOST))
