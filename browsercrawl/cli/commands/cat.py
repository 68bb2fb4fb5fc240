"""`browsercrawl cat`: print one capture."""

import io
import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from browsercrawl.cli.crawl_path import CrawlPath
from browsercrawl.cli.escaping import escape_unprintable
from browsercrawl.errors import BrowsercrawlError, UsageError

if TYPE_CHECKING:
    from browsercrawl.archive.reader import Archive, Capture

_ARTIFACT_TYPES = {"text": ["text"], "dom": ["dom"], "screenshot": ["fullPage", "view"]}


@click.command("cat")
@click.argument("path", metavar="DIR|WARC|WACZ", type=CrawlPath())
@click.argument("url")
@click.option("--raw", is_flag=True, help="The body as received, without decompression.")
@click.option("--headers", is_flag=True, help="The status line and headers.")
@click.option("--text", is_flag=True, help="The text of the rendered page.")
@click.option("--dom", is_flag=True, help="The HTML of the rendered page.")
@click.option("--screenshot", is_flag=True, help="The screenshot, as PNG.")
@click.option("--at", metavar="DATE", help="The last capture up to DATE, or else the first after it.")
@click.option("--post", metavar="BODY", help="The response to a POST with this JSON or form body.")
def command(path: Path, url: str, at: str | None, post: str | None, **parts: bool) -> None:
    """Print the decoded body of a URL's latest capture, or another part of it."""
    from browsercrawl.archive.reader import Archive

    selected_parts = [name for name, is_selected in parts.items() if is_selected]
    if len(selected_parts) > 1:
        raise UsageError(
            f"--{selected_parts[0]} and --{selected_parts[1]} cannot be combined. Give one of them."
        )
    part = selected_parts[0] if selected_parts else "body"
    capture = _find_capture(Archive(path), url.strip(), part, at, post)
    if part == "headers":
        _print_body(io.BytesIO(capture.http_headers.raw or capture.original.warc_headers.raw))
        return
    if capture.is_truncated:
        click.echo("This body is truncated: only its beginning was captured.", err=True)
    elif capture.status and 300 <= capture.status < 400:
        click.echo(escape_unprintable(f"This is a redirect to {capture.header('location')}"), err=True)
    _print_body(capture.open(raw=part == "raw"))


def _find_capture(archive: Archive, url: str, part: str, date: str | None, post_body: str | None) -> Capture:
    has_scheme = "://" in url or url.startswith("urn:")
    url_variants = [url] if has_scheme else [f"https://{url}", f"http://{url}"]
    for url_variant in url_variants:
        if part in _ARTIFACT_TYPES:
            captures = [
                archive.rendition(artifact_type, url_variant, date) for artifact_type in _ARTIFACT_TYPES[part]
            ]
        elif post_body is None:
            captures = [archive.find(url_variant, date)]
        else:
            captures = [archive.find(url_variant, date, method="POST", body=os.fsencode(post_body))]
        if capture := next(filter(None, captures), None):
            return capture
    description = f"rendered {part}" if part in _ARTIFACT_TYPES else "capture"
    raise BrowsercrawlError(
        f"{archive.path} has no {description} of {url}. {_format_hint(archive, url_variants[0])}"
    )


def _format_hint(archive: Archive, url: str) -> str:
    from browsercrawl.warc.cdxj import make_surt_key

    key = make_surt_key(url)
    for entry in archive.entries(key):
        if entry.url == url and entry.method == "POST":
            return "It has responses to POST requests; select one with --post."
        if entry.url != url and entry.key == key:
            return f"Did you mean {entry.url}?"
    return "`browsercrawl ls --all` lists its captures."


def _print_body(body: BinaryIO) -> None:
    """Write the exact bytes to a pipe or file. On a terminal, escape control characters."""
    if not sys.stdout.isatty():
        shutil.copyfileobj(body, sys.stdout.buffer)
        return
    text = io.TextIOWrapper(body, "utf-8", "replace")
    while chunk := text.read(1 << 16):
        if "\0" in chunk:
            raise UsageError("This is not text. Redirect the output with `> FILE`.")
        lines = (line.expandtabs() for line in chunk.split("\n"))
        sys.stdout.write("\n".join(map(escape_unprintable, lines)))
