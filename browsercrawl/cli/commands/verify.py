"""`browsercrawl verify`: check an archive's fixity and replay."""

import json
from pathlib import Path
from typing import Any

import click

from browsercrawl.cli.crawl_path import CrawlPath
from browsercrawl.cli.job_options import get_flag_values, set_option, setting_options


@click.command()
@click.argument("path", metavar="DIR|WACZ", type=CrawlPath())
@click.option(
    "--sample",
    type=click.IntRange(min=1),
    metavar="N",
    help="Replay only N pages. The sample is deterministic.",
)
@click.option(
    "--fixity-only", is_flag=True, help="Check digests, the index and signatures, without replaying."
)
@click.option(
    "--explore",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="The time limit for following links and operating controls. 0 skips that. By default, verify takes "
    "up to twice the crawl's time, and --patch has no limit.",
)
@click.option(
    "--patch",
    is_flag=True,
    help="Fetch what is missing into a new WARC, and repeat until nothing new appears.",
)
@click.option(
    "--engine",
    type=click.Choice(["builtin", "replayweb"]),
    default="builtin",
    help="With replayweb, load and explore the pages of the WACZ in ReplayWeb.page.",
)
@click.option(
    "--viewer",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="With --engine replayweb: a local copy of ReplayWeb.page, instead of downloading it.",
)
@click.option(
    "--trusted-roots",
    type=click.Path(path_type=Path, exists=True, dir_okay=False),
    multiple=True,
    metavar="PEM",
    help="Also trust these root certificates, and fail unless the signer and the timestamp are trusted.",
)
# Error messages from --patch may suggest these flags.
@setting_options("--ca-file", "--insecure", "--allow-private", "--proxy")
@click.option("--browser", type=click.Path(path_type=Path), metavar="PATH", help="The Chromium executable.")
@set_option
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(path: Path, as_json: bool, **options: Any) -> None:
    """Check an archive's fixity, and that each page replays.

    Pages are replayed offline in Chromium, and compared with their captures. A sample is then explored with
    real input, at desktop and phone width. Only --patch contacts the site.
    The exit status is 1 for fixity errors, and 3 for pages that fail to replay.
    """
    if options["fixity_only"] and (options["patch"] or options["sample"]):
        raise click.UsageError("--fixity-only cannot be combined with --patch or --sample.")
    if options["viewer"] and options["engine"] != "replayweb":
        raise click.UsageError("--viewer needs --engine replayweb.")
    if options["fixity_only"] and options["engine"] == "replayweb":
        raise click.UsageError("--fixity-only cannot be combined with --engine replayweb.")
    network_overrides = get_flag_values(
        {name: options.pop(name) for name in ("ca_file", "insecure", "allow_private", "proxy")}
    )
    if network_overrides and not options["patch"]:
        raise click.UsageError("Network options need --patch, because only --patch uses the network.")
    from browsercrawl.cli.verify_runner import load_logging_settings, run_verify

    as_json = as_json or load_logging_settings(options["assignments"]).log_format == "json"
    verification = run_verify(path, print_result=not as_json, patch_flags=network_overrides, **options)
    if as_json:
        click.echo(json.dumps(verification.to_dict()))
    raise SystemExit(verification.exit_code)
