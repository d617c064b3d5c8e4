"""Holding rows out for validation."""

import numpy as np

from schemas.tensors import Array


def held_out_count(rows: int, share: float) -> int:
    """How many rows a share holds out: at least one, unless the share is 0."""
    return max(round(rows * share), 1) if share else 0


def split(rows: int, held_out: int, labels: Array | None, seed: int) -> tuple[Array, Array]:
    """Shuffle rows into training and validation, giving each class its share and keeping one of each for training.

    Unlike scikit-learn's, it takes classes of one row, and fewer held-out rows than classes.
    """
    order = np.random.default_rng(seed).permutation(rows)
    if labels is not None:
        by_class = order[np.argsort(labels[order], kind="stable")]
        counts = np.unique(labels, return_counts=True)[1]
        size, rank = np.repeat(counts, counts), np.arange(rows) - np.repeat(np.cumsum(counts) - counts, counts)
        depth = np.empty(rows)  # how far into its class a row is; the shallowest are held out
        depth[by_class] = np.where(rank == size - 1, 1, (rank + 0.5) / size)
        order = order[np.argsort(depth[order], kind="stable")]
    return np.sort(order[held_out:]), np.sort(order[:held_out])
