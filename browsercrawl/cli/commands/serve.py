"""`browsercrawl serve`: the web console."""

import secrets
from importlib.util import find_spec
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path

import click

from browsercrawl.errors import BrowsercrawlError, UsageError

_FILE_PATH = click.Path(exists=True, dir_okay=False, path_type=Path)
_DIRECTORY_PATH = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


@click.command("serve")
@click.option(
    "--dir",
    "root",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default="crawls",
    metavar="DIR",
    help="The directory that contains the crawls. Default: crawls.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8080, help="Default: 8080. 0 selects a free port."
)
@click.option(
    "--host", default="127.0.0.1", metavar="ADDRESS", help="The listen address. Default: 127.0.0.1."
)
@click.option(
    "--name", "names", multiple=True, metavar="HOST", help="An accepted Host header name. Repeatable."
)
@click.option(
    "--admin",
    envvar="BROWSERCRAWL_ADMIN",
    metavar="LOGIN:PASSWORD",
    help="Default: $BROWSERCRAWL_ADMIN, or else a random password, which is printed.",
)
@click.option("--certificate", type=_FILE_PATH, metavar="PEM", help="Serve TLS with this certificate chain.")
@click.option(
    "--key", type=_FILE_PATH, metavar="PEM", help="The certificate's key, unless it is in the same file."
)
@click.option(
    "--allow-private", type=ip_network, multiple=True, metavar="CIDR", help="A network that jobs may reach."
)
@click.option(
    "--allow-files",
    type=_DIRECTORY_PATH,
    multiple=True,
    metavar="DIR",
    help="A directory whose files jobs may use.",
)
@click.option(
    "--allow-env",
    multiple=True,
    metavar="NAME",
    help="An environment variable that jobs may use as a secret.",
)
@click.option(
    "--allow-setting", multiple=True, metavar="NAME", help="A restricted setting that jobs may set."
)
@click.option(
    "--viewer",
    type=_DIRECTORY_PATH,
    metavar="DIR",
    help="A local copy of ReplayWeb.page, instead of its CDN.",
)
def command(
    root: Path,
    port: int,
    host: str,
    names: tuple[str, ...],
    admin: str | None,
    certificate: Path | None,
    key: Path | None,
    allow_private: tuple[IPv4Network | IPv6Network, ...],
    allow_files: tuple[Path, ...],
    allow_env: tuple[str, ...],
    allow_setting: tuple[str, ...],
    viewer: Path | None,
) -> None:
    """Run the web console and its HTTP API.

    Jobs run as separate processes, and continue when the console stops. They may not use a program, a
    plug-in, a file, an environment variable or a private address unless an --allow option permits it. The
    --allow options are repeatable.
    """
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise BrowsercrawlError(
            'The console needs more packages. In the source directory, run: pip install ".[console]"'
        )
    from browsercrawl.console.permissions import Permissions
    from browsercrawl.console.server import serve_console
    from browsercrawl.settings.model import Settings
    from browsercrawl.settings.schema import format_suggestion, get_fields

    if admin is not None and not all(admin.partition(":")):
        raise UsageError("--admin and BROWSERCRAWL_ADMIN take LOGIN:PASSWORD, with neither part empty.")
    if key and not certificate:
        raise UsageError("--key requires --certificate.")
    for name in allow_setting:
        if name.partition(".")[0] not in (setting_names := get_fields(Settings)):
            raise UsageError(
                f"--allow-setting: there is no `{name}`. {format_suggestion(name, setting_names)}".strip()
            )
    password = secrets.token_urlsafe(15)

    def on_listening(url: str) -> None:
        click.echo(url)
        click.echo(f"The console serves {root}. Ctrl-C stops it, and leaves jobs running.", err=True)
        if admin is None:
            click.echo(f"Sign in as admin, with the password {password}", err=True)
        if not certificate and host not in ("127.0.0.1", "::1", "localhost"):
            click.echo("The password is sent unencrypted. Use --certificate to enable TLS.", err=True)

    serve_console(
        Permissions(root, allow_private, allow_files, allow_env, allow_setting),
        host=host,
        port=port,
        host_names=names,
        admin_credentials=admin or f"admin:{password}",
        certificate=certificate,
        key=key,
        replay_options=[f"--viewer={viewer}"] if viewer else [],
        on_listening=on_listening,
    )
