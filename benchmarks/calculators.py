"""The calculators through HTTP, beside plain FastAPI, torch and torchinfo. Replies are checked. Needs wrk."""

import argparse
import base64
import json
import os
import re
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import torch
import torchinfo

from benchmarks.timing import RUNS, Memory, Report, Times, timed, timed_post
from schemas.layers.presets import Resnet50Preset
from schemas.limits import Limits
from services.networks.build import build
from services.networks.plan import plan
from tests.live import running

ACTIVATIONS = "/v1/activations/evaluate"
PLAIN_FASTAPI = (sys.executable, "-m", "uvicorn", "benchmarks.plain_fastapi:app", "--no-access-log")


def watched(pid, measure, *arguments, **options):
    """A measurement's times and result, and how much the memory of a process grew."""
    with Memory(pid) as memory:
        measured = measure(*arguments, **options)
    return *measured, memory.growth()


def served(service, path, **body):
    return watched(service.process.pid, timed_post, service, path, **body)


in_process = partial(watched, os.getpid(), timed)


def seconds_per_request(service, **body):
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(f"wrk.method='POST' wrk.headers['Content-Type']='application/json' wrk.body='{json.dumps(body)}'")
        script.flush()
        command = ["wrk", "-t1", "-c16", "-d2s", "-s", script.name, str(service.base_url.join(ACTIVATIONS))]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in report, report
    return 1 / float(re.search(r"Requests/sec:\s+([\d.]+)", report)[1])


def few_numbers(report, service, peer, count):
    body = {"activation": "sigmoid", "input": np.linspace(-4, 4, count).tolist()}
    ours, theirs = (server.ask("activations/evaluate", **body)["derivative"] for server in (service, peer))
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)
    runs = [[seconds_per_request(server, **body) for server in (service, peer)] for _ in range(RUNS)]
    report.add(f"sigmoid, {count:,} numbers, 16 connections", *map(Times, zip(*runs, strict=True)), 2, 4)


def many_numbers(report, service, peer, count):
    x = np.random.default_rng(0).normal(size=count)
    theirs, expected, their_memory = served(peer, ACTIVATIONS, input=x.tolist())
    ours, reply, memory = served(service, ACTIVATIONS, activation="sigmoid", input=x.tolist())
    np.testing.assert_allclose(reply["derivative"], expected["derivative"], rtol=1e-9)
    report.add(f"sigmoid, {count:,} numbers as lists", ours, theirs, 2, 5, (memory, their_memory))

    packed = {"dtype": "float64", "shape": x.shape, "base64": base64.b64encode(x).decode()}
    ours, reply, memory = served(service, ACTIVATIONS, activation="sigmoid", input=packed, encoding="base64")
    output = np.frombuffer(base64.b64decode(reply["output"]["base64"]))
    np.testing.assert_allclose(output, expected["output"], rtol=1e-9)
    report.add("the same, packed, against lists", ours, theirs, 6, 20, (memory, their_memory))


def schedule(report, service, steps):
    def in_torch():
        optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.1)
        scheduler, rates = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps), []
        optimizer.step()
        for _ in range(steps):
            rates.append(optimizer.param_groups[0]["lr"])
            scheduler.step()
        return rates

    ours, reply, memory = served(service, "/v1/schedules/simulate", schedule="cosine", lr=0.1, steps=steps)
    theirs, expected, their_memory = in_process(in_torch)
    np.testing.assert_allclose(reply["lr"], expected, atol=1e-12)
    report.add(f"cosine schedule, {steps:,} steps", ours, theirs, 30, 100, (memory, their_memory))


def descent(report, service, steps):
    checked = min(steps, 5000)  # later it circles the minimum, and rounding decides where

    def in_torch():
        point = torch.tensor([-1.5, 2], dtype=torch.float64, requires_grad=True)
        optimizer = torch.optim.Adam([point])
        for step in range(1, steps + 1):
            optimizer.zero_grad()
            x, y = point
            (100 * (y - x**2) ** 2 + (1 - x) ** 2).backward()
            optimizer.step()
            if step == checked:
                reached = point.tolist()
        return reached

    body = {"optimizers": ["adam"], "objective": "rosenbrock", "start": [-1.5, 2], "steps": steps}
    ours, reply, memory = served(service, "/v1/optimizers/simulate", **body)
    theirs, expected, their_memory = in_process(in_torch)
    np.testing.assert_allclose(reply["runs"][0]["trajectory"][checked], expected, rtol=1e-7)
    report.add(f"Adam on Rosenbrock, {steps:,} steps", ours, theirs, 2, 5, (memory, their_memory))


def analysis(report, service, side):
    shape = [1, 3, side, side]
    ours, reply, memory = served(service, "/v1/networks/analyze", network="resnet50", input_shape=shape)
    theirs, summary, their_memory = in_process(
        lambda: torchinfo.summary(build(plan(Resnet50Preset(), shape, Limits())), shape, verbose=0)
    )
    assert reply["parameter_count"] == summary.total_params
    report.add(f"analyze ResNet-50 at {side}×{side}", ours, theirs, 10, 50, (memory, their_memory))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="makes every input so many times as large")
    scale = parser.parse_args().scale
    with tempfile.TemporaryDirectory() as data_dir, running(data_dir) as service, Report() as report:
        with running(data_dir, PLAIN_FASTAPI) as peer:
            few_numbers(report, service, peer, round(16 * scale))
            many_numbers(report, service, peer, round(1_000_000 * scale))
        schedule(report, service, round(100_000 * scale))
        descent(report, service, round(5_000 * scale))
        analysis(report, service, round(224 * scale**0.5))


if __name__ == "__main__":
    main()
