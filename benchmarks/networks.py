"""Network analysis through HTTP: a 70-billion-parameter network, and ResNet-50 beside torchinfo."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import torchinfo

from benchmarks.timing import show, show_heading, timed, timed_post
from schemas.layers.presets import Resnet50Preset
from schemas.limits import Limits
from services.networks.build import build
from services.networks.plan import plan
from tests.live import running

ANALYZE = "/v1/networks/analyze"
WIDTH = 8192
ATTENTION = ["rms_norm", {"type": "multihead_attention", "num_heads": 64, "is_causal": True, "bias": False}]
FEED_FORWARD = [
    "rms_norm",
    {"type": "linear", "out_features": 4 * WIDTH, "bias": False},
    "gelu",
    {"type": "linear", "out_features": WIDTH, "bias": False},
]
GIANT = [
    {"type": "embedding", "num_embeddings": 128_000, "embedding_dim": WIDTH},
    {
        "type": "sequential",
        "repeat": 85,
        "layers": [{"type": "residual", "layers": part} for part in (ATTENTION, FEED_FORWARD)],
    },
    "rms_norm",
    {"type": "linear", "out_features": 128_000, "bias": False},
]


def peak_mebibytes(service):
    """The peak resident memory of each of the service's processes, summed."""
    root = psutil.Process(service.process.pid)
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in [root, *root.children(recursive=True)])
    return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1024


def main():
    shape = [1, 3, 224, 224]
    with tempfile.TemporaryDirectory() as data_dir, running(data_dir) as service:
        ours, reply = timed_post(service, ANALYZE, network="resnet50", input_shape=shape, optimizer="adamw")
        theirs, summary = timed(
            lambda: torchinfo.summary(build(plan(Resnet50Preset(), shape, Limits())), shape, verbose=0)
        )
        assert reply["parameter_count"] == summary.total_params
        show_heading()
        show("analyze ResNet-50", ours, theirs)

        with ThreadPoolExecutor(8) as clients:  # every process of the pool has touched its code before we look
            list(
                clients.map(
                    lambda _: service.ask("networks/analyze", network="resnet50", input_shape=shape, optimizer="adamw"),
                    range(32),
                )
            )
        before = peak_mebibytes(service)
        seconds, reply = timed_post(service, ANALYZE, network=GIANT, input_shape=[1, 4096], optimizer="adamw")
        growth = peak_mebibytes(service) - before
    print(
        f"{reply['parameter_count']:,} parameters analyzed in {seconds * 1e3:.0f} ms; peak memory grew {growth:.1f} MiB"
    )
    if reply["parameter_count"] < 70e9 or seconds > 1 or growth > 10:
        raise SystemExit("short of the target: 70 billion parameters in under a second, with no growth in memory")


if __name__ == "__main__":
    main()
