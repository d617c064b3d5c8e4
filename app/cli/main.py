"""`modelmath`."""

import typer

from app.cli.serve import serve

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
cli.command()(serve)


@cli.callback()
def main() -> None:
    """The math of neural networks, as a service."""
