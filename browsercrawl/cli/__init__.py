"""The command line. Each module in `commands/` is one command, and defers its heavy imports until it runs."""

import errno
import importlib
import os
import pkgutil
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from browsercrawl import __version__
from browsercrawl.cli import commands
from browsercrawl.cli.escaping import escape_unprintable
from browsercrawl.errors import BrowsercrawlError
from browsercrawl.util.garbage_collection import configure_gc


class LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        command.name = cmd_name
        return command

    def invoke(self, ctx: click.Context) -> Any:
        configure_gc()
        is_json_logging = _is_json_logging_requested(ctx.args)
        try:
            with _translate_os_errors():
                return super().invoke(ctx)
        except click.ClickException as error:
            if not is_json_logging:
                raise
            _exit_with_json_error(error.format_message(), error.exit_code)
        except BrowsercrawlError as error:
            if is_json_logging:
                _exit_with_json_error(str(error), error.exit_code)
            click.echo("Error: " + "\n".join(map(escape_unprintable, str(error).split("\n"))), err=True)
            ctx.exit(error.exit_code)


@contextmanager
def _translate_os_errors() -> Iterator[None]:
    """Convert an OSError, which any command can raise at any point, to an error without a traceback."""
    # Imported here to keep --help fast, and before the error, which may be a lack of file descriptors.
    from browsercrawl.storage.files import describe_os_error

    try:
        yield
    except OSError as error:
        if error.errno in (None, errno.EPIPE):  # click exits silently on a closed pipe
            raise
        prefix = f"Cannot use {error.filename}: " if error.filename else ""
        raise BrowsercrawlError(prefix + describe_os_error(error)) from error


def _is_json_logging_requested(arguments: list[str]) -> bool:
    """Search the raw `arguments`, because the error to report may be that they cannot be parsed."""
    log_formats = re.findall(r"log[-_]format[= ](\w+)", " ".join(arguments))
    return (
        str(log_formats[-1] if log_formats else os.environ.get("BROWSERCRAWL_LOG_FORMAT")).lower() == "json"
    )


def _exit_with_json_error(message: str, exit_code: int) -> NoReturn:
    from browsercrawl.cli.progress import log_as_json

    log_as_json("error", message)
    raise SystemExit(exit_code)


@click.group(
    cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="browsercrawl")
def main() -> None:
    """Archive websites with a real browser, as WARC files and screenshots."""
