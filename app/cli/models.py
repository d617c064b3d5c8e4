"""Using a trained model: `modelmath predict`, `evaluate`, `generate` and `export`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from app.cli.client import Client, Failure, as_body, connect, given
from app.cli.files import as_form, dataset_id, is_path
from app.cli.options import DEFAULT_URL, AsJson, JobId, Key, Labels, ReadOptions, Url, json_object, spec_option
from app.cli.terminal import Json, harmless, print_facts, print_json, print_table, say, warn_of

_ROWS_ON_A_TERMINAL = 40
_SUFFIXES = {"safetensors": ".safetensors", "onnx": ".onnx", "python": ".zip"}


Rows = Annotated[
    list[str] | None, typer.Option(metavar="JSON", help="A row of a table, as an object. Repeat it for more.")
]
TopK = Annotated[int | None, typer.Option(help="Go by so many likeliest classes of each row.")]
Offset = Annotated[int | None, typer.Option(help="Pass over so many rows.")]
Limit = Annotated[int | None, typer.Option(help="Take at most so many rows.")]
Split = Annotated[str | None, typer.Option(help="Take only a dataset's train, validation or test folder.")]


@contextmanager
def _samples(
    client: Client, sources: list[str], inline: Json, choices: Json, options: Json | None, labels: Path | None = None
) -> Iterator[Json]:
    """httpx's arguments for the samples, however they were given. With files, the `choices` go in the query."""
    if bool(sources) + len(inline) != 1:
        raise Failure("give the samples in one way: as files or a dataset's id, by --row, or by --input")
    if inline or (len(sources) == 1 and not is_path(sources[0])):
        samples = inline or {"dataset": dataset_id(client, sources[0], labels=labels)}
        yield as_body(samples | choices | given(options=options)) | {"params": {}}
        return
    files = [("file", Path(source)) for source in sources] + ([("labels", labels)] if labels else [])
    with as_form(client, files, options) as form:
        yield form | {"params": choices}


def _protect_sources(sources: list[str], output: Path | None) -> None:
    if output and output.is_file() and any(Path(name).exists() and output.samefile(name) for name in sources):
        raise Failure(f"the predictions would replace the samples in {str(output)!r}; give --output another name")


def _print_predictions(reply: Json) -> None:
    count = len(reply["predictions"])
    columns: Json = given(file=reply.get("files"), line=reply.get("lines")) or {"row": range(1, count + 1)}
    predicted: Json = {"prediction": reply["predictions"]}
    if odds := reply.get("probabilities") or reply.get("top_probabilities"):
        predicted["prediction"] = list(map(str, reply["predictions"]))  # a label such as 2024 is no quantity
        predicted["probability"] = [f"{max(map(float, row)):.3f}" for row in odds[:_ROWS_ON_A_TERMINAL]]
    sent = {name: ["" if c is None else str(c) for c in cells] for name, cells in reply.get("columns", {}).items()}
    shown = [*columns.items(), *sent.items(), *predicted.items()]
    print_table([name for name, _ in shown], zip(*(cells[:_ROWS_ON_A_TERMINAL] for _, cells in shown), strict=True))
    if count > _ROWS_ON_A_TERMINAL:
        say(f"... and {count - _ROWS_ON_A_TERMINAL:,} more; --output FILE.csv writes them all")


def predict(
    job_id: JobId,
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE...", help="A table, images, a folder of them, or a dataset's id."),
    ] = None,
    row: Rows = None,
    tensor: Annotated[Any, spec_option("A batch of samples, as JSON or a .json file.", None, "--input")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write a .csv or .json file.")] = None,
    include: Annotated[
        list[str] | None, typer.Option(help="A column to show beside the ids. Repeat it for more.")
    ] = None,
    top_k: TopK = None,
    offset: Offset = None,
    limit: Limit = None,
    split: Split = None,
    options: ReadOptions = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Predict raw samples with a job's model. A terminal gets a table, and a pipe gets CSV."""
    path, inline = f"jobs/{job_id}/predict", given(rows=row and list(map(json_object, row)), input=tensor)
    with connect(url, key, as_json) as client:
        _protect_sources(sources or [], output)
        choices = given(include=include or None, top_k=top_k, offset=offset, limit=limit, split=split)
        with _samples(client, sources or [], inline, choices, options) as samples:
            if output:
                samples["params"]["format"] = "json" if as_json or output.suffix.lower() == ".json" else "csv"
                client.save(output, "POST", path, **samples)
                return
            if not (as_json or sys.stdout.isatty()):
                samples["params"]["format"] = "csv"
                table = client.read("POST", path, **samples)
                sys.stdout.buffer.write(harmless(table.decode("utf-8-sig")).encode())
                return
            reply = client.post(path, **samples)
    warn_of(reply)
    (print_json if as_json else _print_predictions)(reply)


def evaluate(
    job_id: JobId,
    data: Annotated[str, typer.Argument(metavar="FILE", help="A file or folder with targets, or a dataset's id.")],
    top_k: TopK = None,
    offset: Offset = None,
    limit: Limit = None,
    split: Split = None,
    options: ReadOptions = None,
    labels: Labels = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Score a job's model on data with targets."""
    choices = given(top_k=top_k, offset=offset, limit=limit, split=split)
    with connect(url, key, as_json) as client, _samples(client, [data], {}, choices, options, labels) as samples:
        reply = client.post(f"jobs/{job_id}/evaluate", **samples)
    warn_of(reply)
    if as_json:
        print_json(reply)
    else:
        print_facts({name: value for name, value in reply.items() if not isinstance(value, list)})


def generate(
    job_id: JobId,
    prompt: Annotated[str, typer.Argument(help="The text to go on from.")] = "",
    length: Annotated[int, typer.Option(help="Tokens to add.")] = 200,
    temperature: Annotated[float | None, typer.Option(help="Lower is safer, higher is bolder.")] = None,
    top_k: Annotated[int | None, typer.Option(help="Draw only from this many likeliest tokens.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same text.")] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Write text with a language model."""
    request = given(prompt=prompt, length=length, temperature=temperature, top_k=top_k, seed=seed)
    with connect(url, key, as_json) as client:
        reply = client.post(f"jobs/{job_id}/generate", **as_body(request))
    warn_of(reply)
    if as_json:
        print_json(reply)
    else:
        print(harmless(reply["text"]))


def export(
    job_id: JobId,
    file_format: Annotated[
        Literal["safetensors", "onnx", "python"] | None,
        typer.Option("--format", help="By default it follows from --output. python is a zip that needs no modelmath."),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="By default, named after the job.")] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Download a job's model."""
    by_suffix = {suffix: name for name, suffix in _SUFFIXES.items()}
    chosen = file_format or by_suffix.get(output.suffix.lower() if output else "", "safetensors")
    target = output or Path(job_id + _SUFFIXES[chosen])
    with connect(url, key, as_json) as client:
        client.save(target, "GET", f"jobs/{job_id}/export", params={"format": chosen})
    if as_json:
        print_json({"path": str(target), "format": chosen})
