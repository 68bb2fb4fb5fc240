"""`browsercrawl replay`: browse an archive."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from browsercrawl.cli.escaping import escape_unprintable
from browsercrawl.cli.job_options import set_option

if TYPE_CHECKING:
    from browsercrawl.verify.captured_page import CapturedPage

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("path", metavar="DIR|WACZ", type=_PATH)
@click.argument("url", required=False)
@click.option("--browser", type=_PATH, metavar="PATH", help="The executable of a full Chromium.")
@set_option
@click.option(
    "--web", is_flag=True, help="Serve the archive on loopback for any browser, through ReplayWeb.page."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="With --web: the port. Default: any free port."
)
@click.option("--name", metavar="HOST", help="With --web: the only accepted host name. Default: 127.0.0.1.")
@click.option(
    "--viewer",
    type=_PATH,
    metavar="DIR",
    help="With --web: a local copy of ReplayWeb.page, instead of its CDN.",
)
def command(
    path: Path,
    url: str | None,
    browser: Path | None,
    assignments: tuple[str, ...],
    web: bool,
    port: int | None,
    name: str | None,
    viewer: Path | None,
) -> None:
    """Browse an archive in a Chromium window, offline and without URL rewriting.

    It starts at URL, or else at the first seed, and ends when the window is closed or with Ctrl-C.
    """
    if not web and (port is not None or name or viewer):
        raise click.UsageError("--port, --name and --viewer require --web.")
    from browsercrawl.storage.files import wrap_read_errors
    from browsercrawl.verify.captured_page import find_start_page
    from browsercrawl.verify.replay_index import ReplayIndex

    with wrap_read_errors(path):
        start_page = find_start_page(ReplayIndex(path), url)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        if web:
            _serve_web_viewer(start_page, viewer, name or "127.0.0.1", port or 0)
        else:
            _open_window(start_page, browser, assignments)


def _open_window(start_page: CapturedPage, browser: Path | None, assignments: tuple[str, ...]) -> None:
    import asyncio

    from browsercrawl.browser.interactive import check_display
    from browsercrawl.verify.replay_settings import load_replay_settings
    from browsercrawl.verify.window_viewer import browse_archive

    check_display()
    settings = load_replay_settings(start_page.replay_index, browser, assignments)
    click.echo(
        f"Opening {escape_unprintable(start_page.url)} as of {start_page.time:%Y-%m-%d %H:%M} UTC, offline."
    )
    asyncio.run(browse_archive(start_page, settings))


def _serve_web_viewer(
    start_page: CapturedPage, viewer_directory: Path | None, hostname: str, port: int
) -> None:
    from browsercrawl.verify.web_viewer import ViewerServer, get_viewer_files, open_as_wacz

    scripts = get_viewer_files(viewer_directory)
    with (
        open_as_wacz(start_page.replay_index) as (wacz, excluded_count),
        ViewerServer(wacz, start_page.url, scripts, hostname, port) as server,
    ):
        click.echo(server.url)
        if excluded_count:
            click.echo(
                f"{excluded_count:,} records contain a secret, and replay only without --web.", err=True
            )
        click.echo("Open that URL in a browser. Ctrl-C stops the server.", err=True)
        server.serve_forever()
