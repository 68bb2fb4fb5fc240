"""`browsercrawl export`: package a crawl as WACZ."""

import json
import os
import shlex
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from browsercrawl.cli.crawl_path import CrawlPath
from browsercrawl.cli.escaping import escape_unprintable
from browsercrawl.errors import BrowsercrawlError, UsageError

if TYPE_CHECKING:
    from browsercrawl.storage.directory import CrawlDirectory

_PASSWORD_VARIABLE = "BROWSERCRAWL_SIGNING__PASSWORD"
_FILE_PATH = click.Path(path_type=Path, dir_okay=False)


@click.command("export")
@click.argument("path", metavar="DIR", type=CrawlPath())
@click.option(
    "--out", "-o", type=click.Path(path_type=Path), help="The file to write. Default: a file in DIR."
)
@click.option("--title", help="The archive's title. Default: the title of its first page.")
@click.option("--include-secrets", is_flag=True, help="Include bodies that contain a password or session.")
@click.option(
    "--key", type=_FILE_PATH, help=f"Sign with this ECDSA key. Its password: ${_PASSWORD_VARIABLE}."
)
@click.option("--certificate", type=_FILE_PATH, help="The key's certificate chain, issued for a domain.")
@click.option("--timestamp-url", metavar="URL", help="An RFC 3161 service that timestamps the signature.")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    path: Path,
    out: Path | None,
    title: str | None,
    include_secrets: bool,
    force: bool,
    as_json: bool,
    **signing: object,
) -> None:
    """Package a crawl as one WACZ file, which ReplayWeb.page and pywb replay."""
    from browsercrawl.settings.loading import load_settings
    from browsercrawl.storage.directory import CrawlDirectory
    from browsercrawl.wacz.export import export_wacz
    from browsercrawl.wacz.package import is_signed
    from browsercrawl.wacz.signing import create_signer

    directory = CrawlDirectory.open_existing(path)
    wacz_path = out / directory.wacz_file.name if out and out.is_dir() else out or directory.wacz_file
    if not wacz_path.parent.is_dir():
        raise UsageError(f"Cannot write {wacz_path.name}: the directory {wacz_path.parent} does not exist.")
    # The default WACZ can be recreated from the crawl, so it is protected only if it is signed.
    if wacz_path.exists() and not force and (out or is_signed(wacz_path)):
        state = "exists" if out else "exists, and is signed"
        raise UsageError(f"{wacz_path} {state}. Name another file with --out, or add --force to replace it.")
    signing_values = {name: value for name, value in signing.items() if value is not None}
    environ = {name: value for name, value in os.environ.items() if name.startswith("BROWSERCRAWL_SIGNING")}
    signer = create_signer(load_settings(environ=environ, values={"signing": signing_values}).signing)

    # Checked before the export. Otherwise a crawl that ends during it would appear fully exported.
    warning = _get_unfinished_warning(directory)
    result = export_wacz(directory, wacz_path, signer=signer, include_secrets=include_secrets, title=title)
    click.echo(escape_unprintable(result.format_summary()), err=True)
    if warning:
        click.echo(escape_unprintable(warning), err=True)
    click.echo(
        json.dumps(asdict(result) | {"unfinished": bool(warning)}, default=str) if as_json else wacz_path
    )


def _get_unfinished_warning(directory: CrawlDirectory) -> str | None:
    """Return a warning if the crawl is known to be unfinished. Without a readable state.db, it is not."""
    from browsercrawl.crawl.control import CrawlState, read_crawl_state
    from browsercrawl.storage.directory import is_in_postgresql, is_locked

    with suppress(BrowsercrawlError):
        if is_in_postgresql(directory) or (
            directory.state_file.exists() and read_crawl_state(directory) != CrawlState.FINISHED
        ):
            resume = f"`browsercrawl resume {shlex.quote(str(directory.path))}` has finished it"
            condition = "it has ended" if is_locked(directory) else resume
            return f"The crawl is unfinished, so pages may be missing. Export it again when {condition}."
    return None
