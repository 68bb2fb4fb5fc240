"""Starts browsercrawl commands as child processes of the console."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from browsercrawl.console.auth import ADMIN_VARIABLE

# -P keeps the working directory, which contains crawled data, off sys.path.
CLI_COMMAND = (sys.executable, "-P", "-m", "browsercrawl")


def spawn_cli(
    arguments: Sequence[str],
    *,
    stdout: IO[bytes] | int,
    stderr: IO[bytes],
    cwd: Path | None = None,
    extra_environment: Mapping[str, str] | None = None,
    detach: bool = False,
) -> subprocess.Popen[bytes]:
    """Start `browsercrawl ARGUMENTS` without the console's admin credentials in its environment.

    With `detach`, the process gets its own session, so that Ctrl-C on the console does not reach it.
    """
    environment = {name: value for name, value in os.environ.items() if name != ADMIN_VARIABLE}
    return subprocess.Popen(
        [*CLI_COMMAND, *arguments],
        cwd=cwd,
        env={**environment, **(extra_environment or {})},
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        start_new_session=detach,
    )
