"""Arguments and options that several commands take."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.terminal import harmless

DEFAULT_URL = "http://127.0.0.1:8000"

is_id = re.compile(r"[\w-]+", re.ASCII).fullmatch


def _job_id(text: str) -> str:
    if not is_id(text):
        raise typer.BadParameter(f"{text!r} isn't a job's id; `modelmath jobs` lists them")
    return text


def _json(text: str) -> Any:
    """JSON as it stands, from a `.json` file or from `-`; or a bare name such as `adam`."""
    try:
        if text == "-":
            return json.load(sys.stdin.buffer)
        if text.lstrip().startswith(("{", "[", '"')):
            return json.loads(text)
        return json.loads(Path(text).read_bytes()) if text.lower().endswith(".json") else text
    except OSError as error:
        raise typer.BadParameter(harmless(str(error))) from None
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"this isn't valid JSON: {error}") from None


def json_object(text: str) -> Any:
    if not isinstance(value := _json(text), dict):
        raise typer.BadParameter('expected a JSON object such as {"name": 1}, or a .json file that holds one')
    return value


def spec_option(text: str, panel: str | None = None, *names: str) -> Any:
    return typer.Option(*names, parser=_json, metavar="JSON", help=text, rich_help_panel=panel)


JobId = Annotated[str, typer.Argument(parser=_job_id, metavar="JOB", help="A job's id.")]
Network = Annotated[
    Any,
    typer.Argument(
        parser=_json,
        metavar="NETWORK",
        help="A preset such as resnet18, JSON, or a .json file. It may be a whole request.",
    ),
]
Url = Annotated[str, typer.Option(envvar="MODELMATH_URL", help="The service.", rich_help_panel="Service")]
Key = Annotated[
    str | None, typer.Option(envvar="MODELMATH_API_KEY", help="Its key, if it has one.", rich_help_panel="Service")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print its reply as JSON.", rich_help_panel="Service")]
ReadOptions = Annotated[
    Any,
    typer.Option(
        parser=json_object,
        metavar="JSON",
        help='How to read the file, such as {"header": false, "delimiter": ";"}.',
        rich_help_panel="Data",
    ),
]
Labels = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        dir_okay=False,
        help="The labels of an IDX file, or a table of the images' labels.",
        rich_help_panel="Data",
    ),
]
