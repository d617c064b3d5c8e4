"""The devices that jobs can run on."""

from collections.abc import Sequence

import torch

from schemas.errors import InvalidInput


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
