"""`browsercrawl profiles`: list or print the built-in profiles."""

import click

from browsercrawl.errors import UsageError


@click.command()
@click.argument("name", required=False)
def command(name: str | None) -> None:
    """List the built-in profiles (presets of settings), or print one.

    To make your own, copy one with `browsercrawl profiles polite > mine.yaml`, or write a file that begins
    with `extends: polite`. Then crawl with `--profile mine.yaml`.
    """
    from browsercrawl.settings.profiles import find_profile, list_builtin_profiles

    if name is None:
        for profile_name, path in list_builtin_profiles().items():
            summary = path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
            click.echo(f"{profile_name:10}{summary}")
        return
    try:
        click.echo(find_profile(name).read_bytes(), nl=False)
    except ValueError as error:
        raise UsageError(f"Cannot print the profile: {error}.") from None
