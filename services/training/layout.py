"""What the shape of the samples, and the network that reads them, say about how to feed it."""

from collections.abc import Sequence
from typing import Literal

from schemas.layers.basic import LinearLayer
from schemas.layers.norms import BatchNormLayer
from schemas.layers.sequences import MultiheadAttentionLayer, PositionalEmbeddingLayer, RecurrentSpec
from schemas.layers.windows import WindowSpec
from services.networks.tree import Plan
from services.training.batches import batch_sizes

Layout = Literal["features", "grey_image", "channels_last_image", "channels_first"]

SMALLEST_SIDE = 8  # of an axis worth sliding a window along


def guess_layout(shape: Sequence[int]) -> Layout:
    """Channels come first, unless the shape can hardly mean that.

    >>> guess_layout([28, 28]), guess_layout([32, 32, 3]), guess_layout([3, 500])
    ('grey_image', 'channels_last_image', 'channels_first')
    """
    if len(shape) == 1:
        return "features"
    if len(shape) == 2 and min(shape) >= SMALLEST_SIDE and max(shape) <= 2 * min(shape):
        return "grey_image"
    if len(shape) == 3 and shape[2] <= 4 and min(shape[:2]) >= SMALLEST_SIDE:
        return "channels_last_image"
    return "channels_first"


def scaled_axis(network: Plan) -> int | None:
    """The axis of a sample whose entries are separate quantities, each scaled by itself; None to scale all as one."""
    first, shape = network.leaves()[0].spec, network.input_shape[1:]
    if isinstance(first, LinearLayer | RecurrentSpec | MultiheadAttentionLayer | PositionalEmbeddingLayer):
        return len(shape) - 1
    if isinstance(first, WindowSpec | BatchNormLayer):
        return 0
    return {"grey_image": None, "channels_last_image": 2}.get(guess_layout(shape), 0)


def epoch_batches(rows: int, batch_size: int, network: Plan) -> list[int]:
    """The size of each batch of an epoch, for this network."""
    return batch_sizes(rows, batch_size, any(isinstance(layer.spec, BatchNormLayer) for layer in network.leaves()))
