"""Train Fashion-MNIST with defaults through HTTP, then the same network and recipe in a plain DataLoader loop.

Our clock runs from `POST /v1/jobs` to `succeeded`. The loop's covers only its epochs, after a warm-up.
"""

import argparse
import gzip
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset, random_split

from schemas.limits import Limits
from schemas.training import JobSpec
from services.formulas.schedules import fit_schedule
from services.networks.build import build
from services.networks.plan import plan
from tests.live import running

FOLDER = Path("/usr/share/datasets/fashion-mnist")


def published_files(folder, split):
    return {"file": folder / f"{split}-images-idx3-ubyte.gz", "labels": folder / f"{split}-labels-idx1-ubyte.gz"}


def through_http(folder, device):
    with tempfile.TemporaryDirectory() as data_dir, running(data_dir) as service:
        started = time.perf_counter()
        train, test = (
            service.upload(**{field: path.read_bytes() for field, path in published_files(folder, split).items()})
            for split in ("train", "t10k")
        )
        print(f"upload: {time.perf_counter() - started:.1f} s")
        started = time.perf_counter()
        job = service.train(dataset=train["id"], device=device)
        seconds = time.perf_counter() - started
        return job, seconds, service.ask(f"jobs/{job['id']}/evaluate", dataset=test["id"])["accuracy"]


def read_split(folder, split):
    images, labels = (gzip.decompress(path.read_bytes()) for path in published_files(folder, split).values())
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 1, 28, 28), np.frombuffer(labels, np.uint8, offset=8)


def load(folder, split):
    x, y = map(torch.tensor, read_split(folder, split))
    return TensorDataset((x - 72.9) / 90.0, y.long())


@torch.no_grad()
def accuracy(network, loader, device):
    network.eval()
    return sum((network(x.to(device)).argmax(1).cpu() == y).sum().item() for x, y in loader) / len(loader.dataset)


def plain_loop(folder, job):
    """The loop from torch's tutorials, given every advantage of data that is already scaled and in memory."""
    spec, rows = JobSpec.model_validate(job["spec"]), job["summary"]
    torch.manual_seed(spec.seed)
    train, validation = random_split(load(folder, "train"), [rows["train_rows"], rows["validation_rows"]])
    loader = DataLoader(train, spec.batch_size, shuffle=True)
    steps = job["progress"]["epoch"] * len(loader)
    rates = iter(
        fit_schedule(spec.schedule, steps, len(loader), None).rates(spec.optimizer.lr, np.arange(steps)).tolist()
    )

    def start():
        layers = plan(spec.network, [1, 1, 28, 28], Limits())
        network = build(layers, initializer=spec.initializer).to(spec.device)  # plain torch.nn modules
        return network, torch.optim.AdamW(network.parameters(), **spec.optimizer.arguments())

    def run_epoch(network, optimizer, batches, rates):
        network.train()
        total = 0.0
        for (x, y), lr in zip(batches, rates, strict=False):
            optimizer.param_groups[0]["lr"] = lr
            optimizer.zero_grad()
            loss = functional.cross_entropy(network(x.to(spec.device)), y.to(spec.device))
            loss.backward()
            optimizer.step()
            total += loss.item()
        return total

    run_epoch(*start(), islice(loader, 20), [0.0] * 20)
    network, optimizer = start()
    started = time.perf_counter()
    for _ in range(job["progress"]["epoch"]):
        run_epoch(network, optimizer, loader, rates)
        accuracy(network, DataLoader(validation, spec.batch_size), spec.device)
    seconds = time.perf_counter() - started
    return seconds, accuracy(network, DataLoader(load(folder, "t10k"), spec.batch_size), spec.device)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FOLDER)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"{options.data} is missing; install Debian's dataset-fashion-mnist, or pass --data")

    job, ours, our_accuracy = through_http(options.data, options.device)
    spec, samples = job["spec"], job["summary"]["train_rows"] * job["progress"]["epoch"]
    print(f"{job['progress']['epoch']} epochs on {spec['device']}, {spec['precision']}, {spec['threads']} threads")
    print(f"modelmath:       {ours:6.1f} s, {samples / ours:6.0f} samples/s, test accuracy {our_accuracy:.4f}")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
        theirs, their_accuracy = fresh_process.submit(plain_loop, options.data, job).result()
    print(f"DataLoader loop: {theirs:6.1f} s, {samples / theirs:6.0f} samples/s, test accuracy {their_accuracy:.4f}")
    print(f"ratio: {theirs / ours:.2f}×")
    if our_accuracy < 0.92 or theirs / ours < 2:
        raise SystemExit("short of the targets: 0.92 on the test set, and twice the loop's speed")


if __name__ == "__main__":
    main()
