"""`modelmath`."""

import io
import sys
from typing import Annotated

import typer

from app import __version__
from app.cli.analyze import analyze
from app.cli.jobs import jobs
from app.cli.models import evaluate, export, generate, predict
from app.cli.serve import serve
from app.cli.train import train

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (serve, train, predict, evaluate, generate, export, analyze):
    cli.command()(command)
cli.add_typer(jobs, name="jobs")


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@cli.callback()
def main(
    _version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """The math of neural networks, as a service. `serve` runs it, and the other commands are its clients."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may be in any script, and the terminal in ASCII
