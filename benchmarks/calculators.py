"""The calculators through HTTP, beside plain FastAPI and beside torch in process. Replies are checked. Needs wrk."""

import base64
import json
import re
import subprocess
import sys
import tempfile

import numpy as np
import torch

from benchmarks.timing import show, show_heading, timed, timed_post
from tests.live import running

ACTIVATIONS = "/v1/activations/evaluate"
PLAIN_FASTAPI = (sys.executable, "-m", "uvicorn", "benchmarks.plain_fastapi:app", "--no-access-log")


def seconds_per_request(service, **body):
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(f"wrk.method='POST' wrk.headers['Content-Type']='application/json' wrk.body='{json.dumps(body)}'")
        script.flush()
        command = ["wrk", "-t1", "-c16", "-d5s", "-s", script.name, str(service.base_url.join(ACTIVATIONS))]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in report, report
    return 1 / float(re.search(r"Requests/sec:\s+([\d.]+)", report)[1])


def activations(service, peer):
    small = {"activation": "sigmoid", "input": np.linspace(-4, 4, 16).tolist()}
    show(
        "sigmoid, 16 numbers, 16 connections", seconds_per_request(service, **small), seconds_per_request(peer, **small)
    )

    x = np.random.default_rng(0).normal(size=1_000_000)
    theirs, expected = timed_post(peer, ACTIVATIONS, input=x.tolist())
    ours, reply = timed_post(service, ACTIVATIONS, activation="sigmoid", input=x.tolist())
    np.testing.assert_allclose(reply["derivative"], expected["derivative"], rtol=1e-9)
    show("sigmoid, 1,000,000 numbers as lists", ours, theirs)

    packed = {"dtype": "float64", "shape": x.shape, "base64": base64.b64encode(x).decode()}
    ours, reply = timed_post(service, ACTIVATIONS, activation="sigmoid", input=packed, encoding="base64")
    np.testing.assert_allclose(
        np.frombuffer(base64.b64decode(reply["output"]["base64"])), expected["output"], rtol=1e-9
    )
    show("the same, packed, against lists", ours, theirs)


def schedule(service, steps=100_000):
    def in_torch():
        optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.1)
        scheduler, rates = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps), []
        optimizer.step()
        for _ in range(steps):
            rates.append(optimizer.param_groups[0]["lr"])
            scheduler.step()
        return rates

    ours, reply = timed_post(service, "/v1/schedules/simulate", schedule="cosine", lr=0.1, steps=steps)
    theirs, expected = timed(in_torch)
    np.testing.assert_allclose(reply["lr"], expected, atol=1e-12)
    show("cosine schedule, 100,000 steps", ours, theirs)


def descent(service, steps=5_000):
    def in_torch():
        point = torch.tensor([-1.5, 2], dtype=torch.float64, requires_grad=True)
        optimizer = torch.optim.Adam([point])
        for _ in range(steps):
            optimizer.zero_grad()
            x, y = point
            (100 * (y - x**2) ** 2 + (1 - x) ** 2).backward()
            optimizer.step()
        return point.tolist()

    body = {"optimizers": ["adam"], "objective": "rosenbrock", "start": [-1.5, 2], "steps": steps}
    ours, reply = timed_post(service, "/v1/optimizers/simulate", **body)
    theirs, expected = timed(in_torch)
    np.testing.assert_allclose(reply["runs"][0]["trajectory"][-1], expected, rtol=1e-7)
    show("Adam on Rosenbrock, 5,000 steps", ours, theirs)


def main():
    show_heading()
    with tempfile.TemporaryDirectory() as data_dir, running(data_dir) as service:
        with running(data_dir, PLAIN_FASTAPI) as peer:
            activations(service, peer)
        schedule(service)
        descent(service)


if __name__ == "__main__":
    main()
