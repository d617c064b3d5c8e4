"""Samples per second with Adam, beside a DataLoader loop, Lightning, skorch and scikit-learn.

Our clock runs from `POST /v1/jobs` to `succeeded`, over a job of ten seconds or more. A peer's covers one epoch, in a
process of its own that has trained before. The first epoch's loss shows that all do the same work.
"""

import argparse
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from pydantic import TypeAdapter

from benchmarks import peers
from benchmarks.fashion_mnist import FOLDER, read_split
from benchmarks.timing import RUNS, Memory, Times, clock
from schemas.layers.blocks import Network
from schemas.limits import Limits
from services.networks.build import build
from services.networks.plan import plan
from tests.live import running

LEAST_SECONDS = 10
TORCH_PEERS = (peers.data_loader_loop, peers.lightning, peers.skorch)


@dataclass(frozen=True)
class Workload:
    name: str
    network: list
    shape: tuple  # of all the rows
    batch_size: int
    must: float
    goal: float

    def peers(self):
        types = {layer if isinstance(layer, str) else layer["type"] for layer in self.network}
        return (*TORCH_PEERS, *[peers.scikit_learn] * (types <= {"flatten", "linear", "relu"}))


def dense(*widths):
    return [layer for width in widths for layer in ({"type": "linear", "out_features": width}, "relu")][:-1]


def blocks(*widths):
    pool = {"type": "max_pool2d", "kernel_size": 2}
    convolutions = ({"type": "conv2d", "out_channels": width, "kernel_size": 3, "padding": 1} for width in widths)
    return [*(layer for conv in convolutions for layer in (conv, "batch_norm", "relu", pool)), "flatten"]


def lstm(width):
    return [{"type": "lstm", "hidden_size": width, "output": "last"}, *dense(10)]


IMAGE = (1, 28, 28)
USUAL = [
    Workload("table, 20-128-64-10", dense(128, 64, 10), (200_000, 20), 64, 1.1, 2),
    Workload("Fashion-MNIST, 784-256-128-10", ["flatten", *dense(256, 128, 10)], (60_000, *IMAGE), 128, 1.6, 2.5),
    Workload("Fashion-MNIST, CNN 32, 64, 128", blocks(32, 64) + dense(128, 10), (12_800, *IMAGE), 128, 2, 3),
    Workload("LSTM 64→256, 64 steps", lstm(256), (5_120, 64, 64), 64, 1.3, 2),
]
OTHER_SIZES = [
    Workload("table, 8-32-10", dense(32, 10), (100_000, 8), 32, 1.1, 2),
    Workload("table, 100-256-256-10", dense(256, 256, 10), (200_000, 100), 512, 1.1, 2),
    Workload("Fashion-MNIST, 784-512-512-10", ["flatten", *dense(512, 512, 10)], (60_000, *IMAGE), 256, 1.6, 2.5),
    Workload("Fashion-MNIST, CNN 16, 32, 64, 64", blocks(16, 32, 64) + dense(64, 10), (12_800, *IMAGE), 64, 2, 3),
    Workload("LSTM 32→128, 100 steps", lstm(128), (5_120, 100, 32), 32, 1.3, 2),
]


@cache
def rows(shape):
    """Fashion-MNIST's first images, or normal numbers whose class a random linear map decides."""
    if shape[1:] == IMAGE:
        return tuple(array[: shape[0]] for array in read_split(FOLDER, "train"))
    random = np.random.default_rng(0)
    x = random.standard_normal(shape, np.float32)
    return x, (x.reshape(shape[0], -1, shape[-1])[:, -1] @ random.standard_normal((shape[-1], 10))).argmax(1)


def run_peer(peer, work, device, count):
    """In the peer's process: the seconds per sample, the loss, and the peak memory."""
    x, y = (torch.tensor(array[:count]) for array in rows(work.shape))
    x, layers = x.float(), TypeAdapter(Network).validate_python(work.network)
    torch.manual_seed(0)
    network = build(plan(layers, [1, *work.shape[1:]], Limits()))  # plain torch.nn modules
    epoch = peer(network, x.sub_(x.mean()).div_(x.std()), y.long(), work.batch_size, device)
    with Memory(os.getpid()) as memory:
        seconds, loss = clock(epoch)
    return seconds / len(x), loss, memory.largest()


def run_ours(service, body, count):
    with Memory(service.process.pid) as memory:
        seconds, job = clock(lambda: service.train(**body))
    return seconds / count / body["epochs"], service.epochs(job["id"])[0]["train_loss"], memory.largest()


def compare(service, work, options):
    """Print a workload's table, and give our ratio to the fastest peer."""
    (x, y), count = rows(work.shape), work.shape[0]
    body = {"dataset": service.upload_arrays(x=x, y=y), "network": work.network, "batch_size": work.batch_size}
    body |= {
        "optimizer": "adam",
        "validation": 0,
        "epochs": 3,
        "device": options.device,
        "precision": options.precision,
    }
    trial = service.train(**body)
    spec, quickest = trial["spec"], min(epoch["seconds"] for epoch in service.epochs(trial["id"]))
    body["epochs"] = int(1.1 * LEAST_SECONDS / quickest) + 1

    results = {name: [] for name in ("modelmath", *(peer.__name__ for peer in work.peers()))}
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        processes = {peer: stack.enter_context(ProcessPoolExecutor(1, spawn)) for peer in work.peers()}
        for peer, process in processes.items():
            process.submit(run_peer, peer, work, options.device, 20 * work.batch_size).result()
        for _ in range(options.runs):
            results["modelmath"].append(run_ours(service, body, count))
            for peer, process in processes.items():
                results[peer.__name__].append(process.submit(run_peer, peer, work, options.device, count).result())

    print(f"\n{work.name}, batch {work.batch_size} (ours in {spec['precision']} on {spec['threads']} threads)")
    medians = {}
    for name, runs in results.items():
        seconds, losses, memory = zip(*runs, strict=True)
        medians[name], spread = (times := Times(seconds)).median, times.spread
        print(f"  {name:18} {1 / times.median:10,.0f}/s ±{spread:4.0%}   loss {losses[0]:.3f} {max(memory):7.0f} MiB")
    ours, plain = (results[name][0][1] for name in ("modelmath", "data_loader_loop"))
    assert abs(ours - plain) < 0.1 * plain, "the losses differ, so the work does"
    ratio = 1 / medians.pop("modelmath") * min(medians.values())
    print(f"  {ratio:.2f}× the fastest peer; must {work.must}, goal {work.goal}", flush=True)
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--other-sizes", action="store_true")
    parser.add_argument("--only", default="", help="a part of a workload's name")
    options = parser.parse_args()
    workloads = [work for work in (OTHER_SIZES if options.other_sizes else USUAL) if options.only in work.name]
    with tempfile.TemporaryDirectory() as data_dir, running(data_dir) as service:
        for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would hold scikit-learn to older instructions
            os.environ.pop(name, None)
        short = [work.name for work in workloads if compare(service, work, options) < work.must]
    if short:
        raise SystemExit(f"short of a must: {'; '.join(short)}")


if __name__ == "__main__":
    main()
