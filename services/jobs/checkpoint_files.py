"""A checkpoint as one safetensors file, with its position as JSON in the metadata. Nothing is pickled."""

import errno
import os
import re
from pathlib import Path

import safetensors.torch

from services.training.checkpoints import Checkpoint, Position


class UnreadableCheckpoint(Exception):
    """The file is gone, damaged, or in another version's format."""


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in checkpoint.tensors.items()}
    try:
        safetensors.torch.save_file(tensors, path, {"modelmath": checkpoint.position.model_dump_json()})
    except safetensors.SafetensorError as error:
        number = int(found[1]) if (found := re.search(r"os error (\d+)", str(error))) else errno.EIO
        raise OSError(number, os.strerror(number)) from error


def load_checkpoint(path: Path) -> Checkpoint:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return Checkpoint(Position.model_validate_json(file.metadata()["modelmath"]), file.get_tensors())
    except (FileNotFoundError, safetensors.SafetensorError, ValueError) as error:
        raise UnreadableCheckpoint(str(error)) from error
