"""Following a job to its end, and summing it up."""

import json
import time
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import httpx
import typer
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from app.cli.client import Client, ExitCode, Failure, if_cut_short
from app.cli.terminal import Json, brief, console, print_facts, print_json, say

RECONNECT_SECONDS = 120  # long enough for a restart
_SILENCE = httpx.Timeout(60, connect=10)  # the service pings an idle stream every 15 s
_ENDED = ("succeeded", "failed", "cancelled")
_NOT_SCORES = ("epoch", "lr", "seconds")
_MOST_TELLING = ("accuracy", "rmse", "validation_loss", "train_loss")


class Event(NamedTuple):
    id: str
    kind: str
    data: Json


def _read_events(lines: Iterable[str]) -> Iterator[Event]:
    fields: dict[str, str] = {}
    for line in lines:
        name, _, value = line.partition(":")
        if line:
            fields[name] = value.removeprefix(" ")
        elif "data" in fields:
            yield Event(fields["id"], fields["event"], json.loads(fields.pop("data")))


def job_events(client: Client, job_id: str) -> Iterator[Event]:
    """Each event once, up to the job's end, however often the connection drops."""
    headers: dict[str, str] = {}
    deadline = None
    while True:
        try:
            with client.stream("GET", f"jobs/{job_id}/events", headers=headers, timeout=_SILENCE) as response:
                deadline = None
                for event in _read_events(response.iter_lines()):
                    headers["Last-Event-ID"] = event.id
                    yield event
                    if event.kind == "status" and event.data["status"] in _ENDED:
                        return
        except Failure as failure:
            if failure.code != ExitCode.UNAVAILABLE or (deadline is not None and time.monotonic() > deadline):
                raise
            if deadline is None:
                say(f"Lost the service; trying again for {RECONNECT_SECONDS} s", "yellow")
                deadline = time.monotonic() + RECONNECT_SECONDS
        time.sleep(0.5)


def _scores(metrics: Json) -> Json:
    return {name: value for name, value in metrics.items() if name not in _NOT_SCORES and value is not None}


def _in_a_line(scores: Json) -> str:
    return "  ".join(f"{name} {brief(value)}" for name, value in scores.items())


def headline(metrics: Json | None) -> str:
    """The one score that says most."""
    scores = _scores(metrics or {})
    return next((f"{name} {brief(scores[name])}" for name in _MOST_TELLING if name in scores), "")


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))


def _show_progress(client: Client, job: Json) -> None:
    """A bar on a terminal; elsewhere, a line for each epoch."""
    screen, epochs, steps = console(stderr=True), job["spec"]["epochs"], job["summary"]["steps_per_epoch"]
    state, *details = (
        TextColumn(f"{{task.{name}}}", markup=False) for name in ("description", "fields[left]", "fields[scores]")
    )
    columns = (SpinnerColumn(), state, BarColumn(bar_width=20), *details)
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        task = bar.add_task(job["status"], total=epochs * steps, left="", scores="")
        for _, kind, data in job_events(client, job["id"]):
            if kind == "status" and data["status"] not in _ENDED:
                bar.update(task, description=data["status"], left="")
                if not screen.is_terminal:
                    say(f"The job is {data['status']}")
            elif kind == "progress":
                left = "" if data["seconds_left"] is None else f"{_duration(data['seconds_left'])} left"
                bar.update(task, description=f"epoch {data['epoch']}/{epochs}", completed=data["step"], left=left)
            elif kind == "epoch" and screen.is_terminal:
                done = data["epoch"] * steps
                bar.update(task, description=f"epoch {data['epoch']}/{epochs}", completed=done, scores=headline(data))
            elif kind == "epoch":
                say(f"epoch {data['epoch']}/{epochs}  {_in_a_line(_scores(data))}")


def print_summary(job: Json) -> None:
    spec, summary, metrics = job["spec"], job["summary"], job["metrics"] or {}
    started, finished = (job[name] and datetime.fromisoformat(job[name]) for name in ("started_at", "finished_at"))
    kept = f", kept epoch {metrics['epoch']}" if job["status"] == "succeeded" else ""
    facts = {
        "job": job["id"],
        "name": spec["name"],
        "status": job["status"],
        "error": job["error"] and job["error"]["detail"],
        "task": spec["task"] + (f" of {spec['target']}" if spec["target"] else ""),
        "dataset": spec["dataset"],
        "rows": f"{summary['train_rows']:,} to train, {summary['validation_rows']:,} to validate",
        "model": f"{summary['parameter_count']:,} parameters, {spec['optimizer']['type']}, on {spec['device']}",
        "epochs": f"{job['progress']['epoch']} of {spec['epochs']}{kept}",
        "time": started and finished and _duration((finished - started).total_seconds()),
    }
    print_facts(facts | _scores(metrics))


def watch(client: Client, job: Json, as_json: bool, quiet: bool = False) -> None:
    """Show a job until it ends, and exit with 0 only if it succeeded."""
    commands = "\n".join(f"  modelmath jobs {command} {job['id']}" for command in ("watch", "pause", "cancel"))
    with if_cut_short(f"The job was not cancelled. To go on:\n{commands}"):
        if quiet:
            for _ in job_events(client, job["id"]):
                pass
        else:
            _show_progress(client, job)
        job = client.get(f"jobs/{job['id']}")
    if as_json:
        print_json(job)
    elif not quiet:
        print_summary(job)
    if job["status"] != "succeeded":
        say(f"The job failed: {job['error']['detail']}" if job["error"] else "The job was cancelled", "red")
        raise typer.Exit(ExitCode.JOB_FAILED)
