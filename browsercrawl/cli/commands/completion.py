"""`browsercrawl completion`: tab completion for a shell."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print a shell script for tab completion.

    Load it in your shell's start-up file: eval "$(browsercrawl completion bash)"
    """
    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(context.find_root().command, {}, "browsercrawl", "_BROWSERCRAWL_COMPLETE").source())
