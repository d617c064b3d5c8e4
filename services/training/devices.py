"""The devices that jobs can run on."""

import platform
import subprocess
from collections.abc import Sequence

import psutil
import torch

from schemas.devices import Device
from schemas.errors import InvalidInput
from schemas.limits import MIB
from services.processes import usable_cores, usable_memory


def find_gpus() -> list[str]:
    return [f"cuda:{index}" for index in range(torch.cuda.device_count())]


def candidates(requested: str, gpus: Sequence[str]) -> list[str]:
    """The devices that may run a job. `auto` waits for a GPU when there is one, and nothing falls back quietly.

    >>> candidates("auto", []), candidates("auto", ["cuda:0", "cuda:1"])
    (['cpu'], ['cuda:0', 'cuda:1'])
    """
    if requested == "cpu" or (requested == "auto" and not gpus):
        return ["cpu"]
    if found := [gpu for gpu in gpus if requested in ("auto", "cuda", gpu)]:
        return found
    available = ", ".join(["auto", "cpu", *gpus])
    raise InvalidInput(f"this machine has no {requested} that torch can use; choose from {available}", "/device")


def _describe_gpu(gpu: str) -> Device:
    card = torch.cuda.get_device_properties(gpu)
    # torch would open a CUDA context to tell, and so take hundreds of megabytes from the jobs.
    query = ["nvidia-smi", f"--id=GPU-{card.uuid}", "--query-gpu=memory.free", "--format=csv,noheader,nounits"]
    try:
        free = int(subprocess.run(query, capture_output=True, check=True, timeout=5).stdout) * MIB
    except (OSError, subprocess.SubprocessError, ValueError):
        free = None
    memory = {"total_memory_bytes": card.total_memory, "free_memory_bytes": free}
    return Device(id=gpu, kind="cuda", host=platform.node(), name=card.name, **memory)


def describe_devices(gpus: Sequence[str]) -> list[Device]:
    """This machine's CPU, and these GPUs."""
    cpu = Device(
        id="cpu",
        kind="cpu",
        host=platform.node(),
        name=torch.cpu.get_capabilities().get("cpu_name"),
        cores=usable_cores(),
        total_memory_bytes=usable_memory(),
        free_memory_bytes=min(psutil.virtual_memory().available, usable_memory()),
    )
    return [cpu, *map(_describe_gpu, gpus)]
