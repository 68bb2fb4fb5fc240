"""Command-line options shared by several commands, and their conversion to settings."""

import os
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click
from click.shell_completion import CompletionItem

from browsercrawl.model import Outcome

if TYPE_CHECKING:
    from browsercrawl.settings.model import Settings


# Values stay strings for the settings model to parse, so a flag accepts the same syntax as a job file.
_SETTING_FLAGS = [
    ("--out", "DIR", "The output directory, or s3://BUCKET/PREFIX. Default: crawls/HOST-TIMESTAMP."),
    ("--database", "URL", "The PostgreSQL database for a queue that several machines share."),
    ("--scope", "prefix|host|domain|any", "Which links to follow. Default: prefix (the seed's directory)."),
    ("--max-hops", "N", "Follow at most N links from a seed. Default: 20."),
    ("--max-pages", "N", "Stop after N pages."),
    ("--include", "RE", "Follow only links that match."),
    ("--exclude", "RE", "Do not fetch URLs that match."),
    ("--sitemap-from", "DATE", "Skip sitemap entries last modified before DATE."),
    ("--sitemap-to", "DATE", "Skip sitemap entries last modified after DATE."),
    ("--robots", "obey|classic|robotsTxtOnly|ignore", "The robots policy. Default: obey."),
    ("--contact", "URL", "Where site owners can reach you. It is sent in the User-Agent."),
    ("--email", "ADDRESS", "Sent as the From header."),
    ("--delay", "SECONDS", "Delay between page loads on a host. Default: 0.25; 0 disables it."),
    ("--per-host", "N", "Concurrent pages per host. Default: 2."),
    ("--workers", "N", "Concurrent pages in total. Default: based on CPUs and memory."),
    ("--processes", "N", "Worker processes. Default: based on the machine and the job."),
    ("--screenshot", "viewport|full|none", "Which screenshot to take. Default: viewport."),
    ("--pdf", None, "Also print each page to PDF."),
    ("--wacz", None, "Also package the crawl as a WACZ file."),
    ("--key", "PEM", "Sign the WACZ with this ECDSA key. It implies --wacz."),
    ("--since", "DIR", "A previous crawl. Store only changed content, and list the changes."),
    ("--render", "always|never", "With never, crawl without a browser."),
    ("--ca-file", "PEM", "Additional certificate authorities to trust."),
    ("--insecure", None, "Capture origins whose certificate is invalid."),
    ("--allow-private", "CIDR", "A private network that pages may reach."),
    ("--proxy", "URL", "An upstream HTTP or SOCKS5 proxy."),
    ("--browser", "PATH", "The Chromium executable."),
    ("--log-level", "debug|info|warning|error", "The minimum level to log. Default: info."),
    ("--log-format", "text|json", "With json, print the progress and the summary as JSON Lines."),
]
_COMPLETION_TYPES = {"DIR": "dir", "PATH": "file", "PEM": "file"}
_NESTED_SETTING_NAMES = {"key": "signing.key"}
_REPEATABLE_FLAGS = ("--include", "--exclude", "--allow-private")

seeds_option = click.option(
    "--seeds",
    "seed_files",
    type=click.File("rb"),
    multiple=True,
    metavar="FILE",
    help="A list of URLs, as text or CSV. Use - for standard input.",
)
set_option = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Any setting, such as page.timeout=2m."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")


def setting_options[F: Callable[..., Any]](
    *flags: str, hidden_flags: Collection[str] = ()
) -> Callable[[F], F]:
    """Add the options named in `flags`, or all setting options. --help omits `hidden_flags`."""

    def decorate(command: F) -> F:
        for flag, metavar, help_text in reversed(_SETTING_FLAGS):
            if not flags or flag in flags:
                is_repeatable = flag in _REPEATABLE_FLAGS
                option = click.option(
                    flag,
                    metavar=metavar,
                    is_flag=metavar is None,
                    multiple=is_repeatable,
                    hidden=flag in hidden_flags,
                    shell_complete=partial(_complete_value, metavar or ""),
                    help=f"{help_text} Repeatable." if is_repeatable else help_text,
                )
                command = option(command)
        return command

    return decorate


def _complete_value(metavar: str, _context: object, _option: object, prefix: str) -> list[CompletionItem]:
    if metavar in _COMPLETION_TYPES:
        return [CompletionItem(prefix, type=_COMPLETION_TYPES[metavar])]
    return [
        CompletionItem(choice)
        for choice in metavar.split("|")
        if "|" in metavar and choice.startswith(prefix)
    ]


def job_options[F: Callable[..., Any]](*, hidden_flags: Collection[str] = ()) -> Callable[[F], F]:
    options = [
        click.argument("seed_urls", metavar="[URL]...", nargs=-1),
        seeds_option,
        click.option("--job", type=click.Path(path_type=Path), metavar="FILE", help="A job file, in YAML."),
        click.option(
            "--profile", metavar="NAME", help="A preset of settings; `browsercrawl profiles` lists them."
        ),
        set_option,
        setting_options(hidden_flags=hidden_flags),
        json_option,
    ]

    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def get_flag_values(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the flags that the user gave, keyed by setting name."""
    return {
        _NESTED_SETTING_NAMES.get(name, name): list(value) if isinstance(value, tuple) else value
        for name, value in flags.items()
        if value not in (None, False, ())
    }


def get_retry_outcomes(retry: bool, retry_partial: bool) -> list[Outcome]:
    """Return the page outcomes that --retry and --retry-partial queue again."""
    outcomes = [Outcome.FAILED, Outcome.BLOCKED] if retry else []
    return [*outcomes, Outcome.PARTIAL] if retry_partial else outcomes


def read_seed_files(files: tuple[BinaryIO, ...]) -> list[Any]:
    from browsercrawl.settings.seed_list import read_seeds

    return [seed for file in files for seed in read_seeds(file.read(), file.name)]


def load_job_settings(
    seed_urls: tuple[str, ...],
    seed_files: tuple[BinaryIO, ...],
    job: Path | None,
    profile: str | None,
    assignments: tuple[str, ...],
    fixed_values: dict[str, Any],
    **flags: Any,
) -> Settings:
    from browsercrawl.settings.loading import load_settings

    seeds = [*seed_urls, *read_seed_files(seed_files)]
    values = get_flag_values(flags) | fixed_values | ({"seeds": seeds} if seeds else {})
    return load_settings(
        profile=profile, job=job, environ=os.environ, assignments=assignments, values=values, from_flags=True
    )
