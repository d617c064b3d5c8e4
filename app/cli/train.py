"""`modelmath train`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.client import Client, Failure, as_body, connect, given, if_cut_short
from app.cli.files import dataset_id, is_path, short_name
from app.cli.options import DEFAULT_URL, AsJson, Key, Labels, ReadOptions, Url, json_object, spec_option
from app.cli.terminal import Json, print_json, say, warn_of
from app.cli.watch import watch

_LONGEST_NAME = 200


def _data(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Data")


def _training(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Training")


def _with_rate(optimizer: Any, lr: float) -> Json:
    return (optimizer if isinstance(optimizer, dict) else {"type": optimizer or "adam"}) | {"lr": lr}


def _validation(client: Client, text: str, options: Json | None) -> float | str:
    if text == "folders":  # the dataset's own split; a folder of that name is ./folders
        return text
    try:
        return float(text)
    except ValueError:
        return dataset_id(client, text, options if is_path(text) else None)


def _create(client: Client, request: Json) -> Json:
    try:
        return client.post("jobs", **as_body(request))
    except Failure as failure:
        if "target" not in request and failure.problem["detail"].startswith("/target"):
            failure.add_note("Give it as --target COLUMN.")
        raise
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("The job may have been created all the same; `modelmath jobs` shows.")
        raise


def train(
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="FILE", help="A file, a folder with a folder of images or texts per class, or a dataset's id."
        ),
    ] = None,
    target: Annotated[str | None, _data("The column to predict.")] = None,
    exclude: Annotated[list[str] | None, _data("A column to leave out. Repeat it for more.")] = None,
    task: Annotated[str | None, _data("classification, regression or language_model.")] = None,
    validation: Annotated[
        str | None, _data("A share of the rows, 0 for none, folders, a file or a dataset's id.")
    ] = None,
    tokenizer: Annotated[str | None, _data("For text: char or word.")] = None,
    context_length: Annotated[int | None, _data("For text: how many tokens the network reads.")] = None,
    options: ReadOptions = None,
    labels: Labels = None,
    network: Annotated[Any, spec_option("A preset, JSON, or a .json file.", "Training")] = None,
    loss: Annotated[Any, spec_option("A name such as huber, or JSON.", "Training")] = None,
    optimizer: Annotated[Any, spec_option("A name such as sgd, or JSON.", "Training")] = None,
    lr: Annotated[float | None, _training("The optimizer's rate. Without --optimizer, it is Adam's.")] = None,
    schedule: Annotated[Any, spec_option("A name such as cosine, or JSON.", "Training")] = None,
    epochs: Annotated[int | None, _training("Passes over the data.")] = None,
    batch_size: Annotated[int | None, _training("Rows in each update.")] = None,
    patience: Annotated[int | None, _training("Stop after this many epochs without a better loss.")] = None,
    seed: Annotated[int | None, _training("For the split, the weights and the order of rows.")] = None,
    device: Annotated[str | None, _training("auto, cpu, cuda or cuda:N.")] = None,
    spec: Annotated[
        Any,
        typer.Option(parser=json_object, metavar="JSON", help="A whole job, or a .json file. Options override it."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="A name to know the job by. By default, the file's.")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the job's id, and don't wait for it.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print the job's id, and no progress.")] = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Upload data, train on it and show how it goes. Whatever you leave out is chosen to suit the data.

    Ctrl-C stops the watching, not the job.
    """
    request = (spec or {}) | given(target=target, exclude=exclude or None, task=task, name=name, device=device)
    request |= given(tokenizer=tokenizer, context_length=context_length)
    request |= given(network=network, loss=loss, optimizer=optimizer, schedule=schedule)
    request |= given(epochs=epochs, batch_size=batch_size, patience=patience, seed=seed)
    if lr is not None:
        request["optimizer"] = _with_rate(request.get("optimizer"), lr)

    with connect(url, key, as_json) as client:
        if data is None and "dataset" not in request:
            raise Failure("give a file to train on, or a built-in dataset, as in `modelmath train digits`")
        is_upload = data is not None and is_path(data)
        if data and is_upload:
            request.setdefault("name", short_name(Path(data))[:_LONGEST_NAME])
        with if_cut_short("No job was started."):
            if data is not None:
                request["dataset"] = dataset_id(client, data, options, labels)
            if validation is not None:
                request["validation"] = _validation(client, validation, options)
        kept = f"The upload is kept; to use it without sending it again:  modelmath train {request['dataset']} ..."
        with if_cut_short(kept) if is_upload else nullcontext():
            job = _create(client, request)
        warn_of(job)

        if (detach or quiet) and not as_json:
            print(job["id"], flush=True)
        elif detach:
            print_json(job)
        elif not quiet:
            say(f"Training as {job['id']}")
        if not detach:
            watch(client, job, as_json, quiet)
