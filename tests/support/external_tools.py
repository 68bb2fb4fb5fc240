"""Third-party programs that validate the crawler's output, installed into CACHE on first use."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import pytest

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "browsercrawl-tests"


def skip_or_fail(reason: str) -> NoReturn:
    """Skip the test for a missing tool, or fail it if the variable CI is set."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def find_program(name: str) -> str:
    search_path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=search_path) or skip_or_fail(f"{name} is not installed")


def run_setup_command(*command: object, cwd: Path | None = None) -> None:
    arguments = [find_program(str(command[0])), *map(str, command[1:])]
    result = subprocess.run(arguments, cwd=cwd, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if result.returncode:
        skip_or_fail(f"{' '.join(arguments)} failed: {result.stderr[-600:]}")


def build_cached(name: str, cache_key: str, build: Callable[[Path], None]) -> Path:
    """Return the directory that `build` fills. A file lock makes it run once for each `cache_key`."""
    directory = CACHE / f"{name}-{hashlib.sha256(cache_key.encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with directory.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / ".built").exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            (directory / ".built").touch()
    return directory


def install_python_tool(name: str) -> Path:
    """Return the bin directory of a separate environment with the pins of tests/tools/NAME.lock."""
    lock = ROOT / "tests/tools" / f"{name}.lock"
    python = Path(sys.executable).resolve()

    def build(directory: Path) -> None:
        run_setup_command(python, "-m", "venv", directory)
        run_setup_command(directory / "bin/pip", "install", "--no-deps", "--requirement", lock)

    return build_cached(name, f"{python}\n{lock.read_text()}", build) / "bin"


def download_npm_package(name: str, version: str) -> Path:
    """Return the directory of the unpacked package, without its dependencies."""

    def build(directory: Path) -> None:
        run_setup_command("npm", "pack", f"{name}@{version}", cwd=directory)
        run_setup_command("tar", "-xf", next(directory.glob("*.tgz")), cwd=directory)

    return build_cached(name, version, build) / "package"
