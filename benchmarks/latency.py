"""Small requests beside heavy work, and a tiny job beside a fresh training script."""

import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.timing import Report, clock, poster, timed
from tests.live import running

SECONDS, MOST_MILLISECONDS = 10, 100
SCRIPT = """
import torch
from sklearn.datasets import load_iris

x, y = map(torch.tensor, load_iris(return_X_y=True))
network = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.ReLU(), torch.nn.Linear(16, 3))
optimizer = torch.optim.Adam(network.parameters())
for epoch in range(5):
    for rows in torch.randperm(len(x)).split(16):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(x[rows].float()), y[rows]).backward()
        optimizer.step()
"""
TINY = {"network": [{"type": "linear", "out_features": 16}, "relu", "linear"], "optimizer": "adam", "epochs": 5}


def tiny_job(service, folder):
    Path(folder, "train.py").write_text(SCRIPT)
    ours, _ = timed(lambda: service.train(dataset="iris", batch_size=16, **TINY))
    theirs, _ = timed(lambda: subprocess.run([sys.executable, "train.py"], cwd=folder, check=True))
    with Report() as report:
        report.add("a tiny job, against a fresh script", ours, theirs, 3, 3)


def small_requests(service, model_id):
    """Print their latencies, and give the worst 99th percentile."""
    kinds = {
        "sigmoid": poster(service, "/v1/activations/evaluate", activation="sigmoid", input=[1, 2, 3]),
        "analyze LeNet": poster(service, "/v1/networks/analyze", network="lenet5", input_shape=[1, 1, 32, 32]),
        "predict a row": poster(service, f"/v1/jobs/{model_id}/predict", input=[[5, 3, 1, 0.2]]),
        "read a job": lambda: service.get(f"/v1/jobs/{model_id}").raise_for_status(),
    }
    seconds, deadline = {name: [] for name in kinds}, time.monotonic() + SECONDS
    while time.monotonic() < deadline:
        for name, ask in kinds.items():
            seconds[name].append(clock(ask)[0])
            time.sleep(0.005)
    for name, times in seconds.items():
        median, tail = np.percentile(times, [50, 99]) * 1e3
        print(f"  {name:16} median {median:6.1f} ms, 99th percentile {tail:6.1f} ms, of {len(times)}")
    return max(np.percentile(times, 99) for times in seconds.values()) * 1e3


def beside_heavy_work(service):
    model_id, done = service.train(dataset="iris", **TINY)["id"], threading.Event()
    heavy = poster(service, "/v1/activations/evaluate", activation="gelu", input=np.linspace(-4, 4, 10**6).tolist())

    def keep_calculating():
        while not done.is_set():
            heavy()

    print("small requests, alone")
    small_requests(service, model_id)
    job_id = service.ask("jobs", dataset="digits", epochs=100_000, batch_size=256)["id"]
    service.wait_for_progress(job_id)
    with ThreadPoolExecutor(1) as client:
        calculating = client.submit(keep_calculating)
        print("beside a job and a stream of calculations on 1,000,000 numbers")
        try:
            worst = small_requests(service, model_id)
        finally:
            done.set()
        calculating.result()
    assert service.job(job_id)["status"] == "running"
    if worst > MOST_MILLISECONDS:
        raise SystemExit(f"short of the target: {MOST_MILLISECONDS} ms at the 99th percentile")


def main():
    with tempfile.TemporaryDirectory() as folder, running(folder) as service:
        tiny_job(service, folder)
        beside_heavy_work(service)


if __name__ == "__main__":
    main()
