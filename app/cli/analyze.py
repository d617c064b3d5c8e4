"""`modelmath analyze`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.filesize import decimal

from app.cli.client import as_body, connect, given
from app.cli.options import DEFAULT_URL, AsJson, Key, Network, Url, spec_option
from app.cli.terminal import Json, print_facts, print_json, print_table, warn_of


def _shape(text: str) -> list[int]:
    """
    >>> _shape("8,3,224,224") == _shape("8x3x224x224") == _shape("[8, 3, 224, 224]")
    True
    """
    sizes = re.split(r"[x×,\s]+", text.strip("[](), "))
    if not all(size.isdecimal() for size in sizes):
        raise typer.BadParameter(f"{text!r} isn't a shape; write it with the batch first, as in 1,3,224,224")
    return list(map(int, sizes))


def _sizes(shape: list[int]) -> str:
    return "×".join(map(str, shape))


def _field(part: Json) -> str | None:
    return _sizes(part["receptive_field"]["size"]) if part["receptive_field"] else None


def _print_analysis(reply: Json) -> None:
    rows = (
        (
            layer["name"],
            layer["type"],
            _sizes(layer["output_shape"]),
            layer["parameter_count"],
            layer["macs"],
            _field(layer),
        )
        for layer in reply["layers"]
    )
    print_table(("layer", "type", "output", "parameters", "MACs", "field"), rows)
    print()
    print_facts(
        {
            "output": _sizes(reply["output_shape"]),
            "parameters": reply["parameter_count"],
            "MACs": reply["macs"],
            "receptive field": _field(reply),
            "training memory": ", ".join(f"{part} {decimal(size)}" for part, size in reply["memory"].items() if size),
        }
    )


def analyze(
    network: Network,
    input_shape: Annotated[
        Any, typer.Option(parser=_shape, metavar="SHAPE", help="With the batch first, as in 1,3,224,224.")
    ] = None,
    dtype: Annotated[str | None, typer.Option(help="float32, float64, float16 or bfloat16.")] = None,
    optimizer: Annotated[Any, spec_option("Whose state to count in the memory: a name, or JSON.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a .svg or .png diagram, or a .csv or .json file.")
    ] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Work out a network's shapes, parameters, cost and memory, layer by layer."""
    fields = network if isinstance(network, dict) and "network" in network else {"network": network}
    fields |= given(input_shape=input_shape, dtype=dtype, optimizer=optimizer)
    if "input_shape" not in fields:
        raise typer.BadParameter("give the shape of a batch, as in 1,3,224,224", param_hint="--input-shape")
    request = as_body(fields)
    with connect(url, key, as_json) as client:
        if output:
            client.save(output, "POST", "networks/analyze", params={"format": output.suffix[1:].lower()}, **request)
            return
        reply = client.post("networks/analyze", **request)
    warn_of(reply)
    (print_json if as_json else _print_analysis)(reply)
