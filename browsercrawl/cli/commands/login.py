"""`browsercrawl login`: sign in interactively, and save the session for crawls."""

import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from browsercrawl.cli.job_options import get_flag_values, set_option, setting_options
from browsercrawl.errors import BrowsercrawlError, UsageError


@click.command()
@click.argument("url")
@click.option(
    "--out",
    "path",
    type=click.Path(path_type=Path),
    default="login.json",
    metavar="FILE",
    help="The file to save the session in. Default: login.json.",
)
@setting_options("--insecure", "--proxy", "--browser")
@set_option
def command(url: str, path: Path, assignments: tuple[str, ...], **flags: Any) -> None:
    """Sign in manually in a Chromium window, and save the session for crawls.

    The file contains the site's cookies and web storage, and only you can read it.
    """
    import asyncio
    import json

    from browsercrawl.browser.interactive import log_in_interactively
    from browsercrawl.browser.launch import find_chromium
    from browsercrawl.settings.loading import load_settings
    from browsercrawl.storage.files import atomic_write, wrap_write_errors

    values = get_flag_values(flags) | {"seeds": [url]}
    settings = load_settings(environ=os.environ, assignments=assignments, values=values, from_flags=True)
    _validate_output_path(path)
    executable = find_chromium(settings.browser, headed=True)
    state = asyncio.run(
        log_in_interactively(executable, settings.seeds[0].url, settings, _wait_for_enter_key)
    )
    if not (state["cookies"] or state["origins"]):
        raise BrowsercrawlError("Nothing was saved: the site set no cookies or storage. Sign in first.")
    with wrap_write_errors(path), atomic_write(path, private=True) as file:
        file.write(json.dumps(state, indent=2).encode())
    click.echo(f"The login is saved in {path}. Protect it like a password. To use it:")
    click.echo(f"  browsercrawl crawl URL --set {shlex.quote(f'storage_state={path}')}")


def _validate_output_path(path: Path) -> None:
    from browsercrawl.settings.login_state import read_storage_state

    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise UsageError(f"Cannot write to the directory {path.parent}. Choose another --out.")
    if path.exists():
        try:
            read_storage_state(path)
        except UsageError:
            raise UsageError(f"{path} exists, and is not a saved login. Choose another --out.") from None


async def _wait_for_enter_key() -> None:
    """Never returns if standard input is closed or cannot be polled."""
    import asyncio

    click.echo("Sign in using the browser window. Then close it, or press Enter here.", err=True)
    loop, pressed, stdin = asyncio.get_running_loop(), asyncio.Event(), sys.stdin.fileno()

    def on_readable() -> None:
        loop.remove_reader(stdin)
        if os.read(stdin, 4096):
            pressed.set()

    with suppress(OSError):  # a file or /dev/null cannot be polled
        loop.add_reader(stdin, on_readable)
    await pressed.wait()
