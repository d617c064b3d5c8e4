"""`modelmath jobs`."""

from datetime import datetime
from typing import Annotated

import typer

from app.cli.client import Client, connect
from app.cli.options import DEFAULT_URL, AsJson, JobId, Key, Url
from app.cli.terminal import Json, print_json, print_table, say, warn_of
from app.cli.watch import headline, print_summary, watch

jobs = typer.Typer(invoke_without_command=True)

_LONGEST_PAGE = 1000
_MOVES = {
    "cancel": "End a job for good. It keeps its metrics, but has no model.",
    "pause": "Set a job aside at a checkpoint, and free its device.",
    "resume": "Queue a paused job again.",
}


@jobs.callback()
def list_by_default(context: typer.Context, url: Url = DEFAULT_URL, key: Key = None, as_json: AsJson = False) -> None:
    """List, watch, pause and delete jobs."""
    sources = map(context.get_parameter_source, context.params)
    if context.invoked_subcommand is None:
        list_jobs(url=url, key=key, as_json=as_json)
    elif any(source and source.name == "COMMANDLINE" for source in sources):
        context.fail(f"Options go after `{context.invoked_subcommand}`.")


def _newest(client: Client, limit: int) -> Json:
    items: list[Json] = []
    after = None
    while True:
        page = client.get("jobs", limit=min(limit - len(items), _LONGEST_PAGE), after=after)
        items, after = items + page["items"], page["next"]
        if after is None or len(items) == limit:
            return {"items": items, "next": after}


def _row(job: Json) -> tuple[str, ...]:
    spec = job["spec"]
    return (
        job["id"],
        job["status"],
        f"{job['progress']['epoch']}/{spec['epochs']}",
        headline(job["metrics"]),
        f"{datetime.fromisoformat(job['created_at']).astimezone():%b %d %H:%M}",
        spec["name"] or spec["target"] or spec["dataset"],
    )


@jobs.command("list")
def list_jobs(
    limit: Annotated[int, typer.Option(min=1, help="How many to list.")] = 20,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """List the newest jobs."""
    with connect(url, key, as_json) as client:
        page = _newest(client, limit)
    if as_json:
        print_json(page)
    elif not page["items"]:
        say("There are no jobs yet. Try `modelmath train digits`")
    else:
        print_table(("job", "status", "epoch", "score", "created", "name"), map(_row, page["items"]))
        if page["next"]:
            say("There are older ones; raise --limit to see them")


@jobs.command()
def show(job_id: JobId, url: Url = DEFAULT_URL, key: Key = None, as_json: AsJson = False) -> None:
    """Show a job as it is now. With --json, that includes every choice that was made for it."""
    with connect(url, key, as_json) as client:
        job = client.get(f"jobs/{job_id}")
    warn_of(job)
    (print_json if as_json else print_summary)(job)


@jobs.command("watch")
def watch_job(job_id: JobId, url: Url = DEFAULT_URL, key: Key = None, as_json: AsJson = False) -> None:
    """Show a job's progress until it ends, as `train` does."""
    with connect(url, key, as_json) as client:
        watch(client, client.get(f"jobs/{job_id}"), as_json)


def move(
    context: typer.Context, job_id: JobId, url: Url = DEFAULT_URL, key: Key = None, as_json: AsJson = False
) -> None:
    with connect(url, key, as_json) as client:
        job = client.post(f"jobs/{job_id}/{context.info_name}")
    if as_json:
        print_json(job)
    else:
        print(f"{job_id} is {job['status']}")


for _name, _text in _MOVES.items():
    jobs.command(_name, help=_text)(move)


@jobs.command()
def delete(job_id: JobId, url: Url = DEFAULT_URL, key: Key = None, as_json: AsJson = False) -> None:
    """Delete a job that has ended, and its model."""
    with connect(url, key, as_json) as client:
        client.read("DELETE", f"jobs/{job_id}")
    if as_json:
        print_json({"id": job_id, "deleted": True})
    else:
        print(f"{job_id} is deleted")
