"""Walking over a network as it is written, without expanding it."""

from collections.abc import Callable, Iterator

from schemas.layers.blocks import ConcatLayer, NetworkSpec, ResidualLayer, SequentialLayer
from schemas.specs import Spec


def parts(block: Spec) -> list[NetworkSpec]:
    """The networks directly inside a block; none for any other layer."""
    match block:
        case SequentialLayer():
            return [block.layers]
        case ResidualLayer():
            return [block.layers] if block.shortcut is None else [block.layers, block.shortcut]
        case ConcatLayer():
            return block.branches
    return []


def with_parts(block: Spec, new: list[NetworkSpec]) -> Spec:
    fields = (
        {"branches": new} if isinstance(block, ConcatLayer) else dict(zip(("layers", "shortcut"), new, strict=False))
    )
    return block.model_copy(update=fields)


def written_layers(network: NetworkSpec) -> Iterator[Spec]:
    """The layers and presets in the order that they are written in, with blocks opened but not repeated."""
    for layer in network if isinstance(network, list) else [network]:
        if not parts(layer):
            yield layer
        for part in parts(layer):
            yield from written_layers(part)


def map_layers(network: NetworkSpec, change: Callable[[Spec], Spec]) -> NetworkSpec:
    """The network with each of its `written_layers` changed, in that order."""

    def visit(layer: Spec) -> Spec:
        return with_parts(layer, [map_layers(part, change) for part in parts(layer)]) if parts(layer) else change(layer)

    return list(map(visit, network)) if isinstance(network, list) else visit(network)
