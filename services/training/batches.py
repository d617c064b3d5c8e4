"""Batches without a DataLoader: rows are gathered and scaled a block at a time, and a batch is a view of a block."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import torch

from schemas.tensors import Array
from services.readers.samples import BLOCK_VALUES, rows_per_block

Transform = Callable[[torch.Tensor], torch.Tensor]


def batch_sizes(rows: int, batch_size: int, needs_pairs: bool = False) -> list[int]:
    """The size of each batch of an epoch. Batch norm `needs_pairs`, so a last row joins the batch before it.

    >>> batch_sizes(9, 4), batch_sizes(9, 4, needs_pairs=True)
    ([4, 4, 1], [4, 5])
    """
    full, rest = divmod(rows, batch_size)
    if needs_pairs and rest == 1 and full:
        return [batch_size] * (full - 1) + [batch_size + 1]
    return [batch_size] * full + [rest] * (rest > 0)


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy from the host without waiting for the device."""
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


class Feed:
    """Rows of an array as the network takes them. A resident array lives on the device; any other is streamed to it."""

    def __init__(
        self, array: Array, transform: Transform, device: torch.device, resident: bool, values_per_row: int = 1
    ) -> None:
        self._array, self._transform, self.device = array, transform, device
        self._rows_per_block = min(rows_per_block(array), BLOCK_VALUES // values_per_row)  # the transform may widen
        self._resident = torch.tensor(np.asarray(array), device=device) if resident else None

    def _gather(self, rows: torch.Tensor) -> torch.Tensor:
        if self._resident is None:
            return to_device(torch.from_numpy(np.asarray(self._array[rows.numpy()])), self.device)
        return self._resident.index_select(0, to_device(rows, self.device))

    def transform_once(self) -> None:
        """Keep every row on the device as the network takes it."""
        rows = torch.arange(len(self._array))
        sizes = batch_sizes(len(rows), max(self._rows_per_block, 1))
        blocks = self.batches(rows, sizes)
        first = next(blocks)
        whole = first.new_empty(len(rows), *first.shape[1:])
        for part, block in zip(whole.split(sizes), chain([first], blocks), strict=True):
            part.copy_(block)
        self._resident, self._transform = whole, lambda block: block

    def batches(self, rows: torch.Tensor, sizes: Sequence[int]) -> Iterator[torch.Tensor]:
        """These rows, in this order, cut to these sizes."""
        remaining, start = iter(sizes), 0
        batches_per_block = max(self._rows_per_block // max(sizes, default=1), 1)
        while block_sizes := list(islice(remaining, min(batches_per_block, 1024))):
            stop = start + sum(block_sizes)
            yield from self._transform(self._gather(rows[start:stop])).split(block_sizes)
            start = stop


class TrainingSet:
    """The training rows, shuffled anew for each epoch. An epoch's order follows from the seed and its number alone."""

    def __init__(self, inputs: Feed, targets: Feed, rows: Array, sizes: list[int], seed: int, shift: int = 1) -> None:
        """Each epoch moves all the rows on by less than `shift`, so that a text is cut at other places."""
        self._inputs, self._targets, self._rows, self._seed = inputs, targets, rows, seed
        self.sizes, self._shift = sizes, shift

    def epoch(self, number: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        random = np.random.default_rng([self._seed, number])
        order = torch.from_numpy(random.permutation(self._rows) + random.integers(self._shift))
        return zip(self._inputs.batches(order, self.sizes), self._targets.batches(order, self.sizes), strict=True)
