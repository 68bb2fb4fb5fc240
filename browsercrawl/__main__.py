"""The entry point of the `browsercrawl` command."""

import os
import signal
import sys


def run_command() -> None:
    if sys.getfilesystemencoding() != "utf-8":
        # File names, logs and output contain text from pages. Python 3.15 has this mode by default.
        environment = os.environ | {"PYTHONUTF8": "1"}  # for child processes
        os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], environment)
    try:
        from browsercrawl.cli import main

        main(prog_name="browsercrawl")
    except KeyboardInterrupt:  # during the imports, before click handles it
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    run_command()
