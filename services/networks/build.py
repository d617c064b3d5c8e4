"""From a plan to a torch module."""

import inspect
from functools import cache

import torch
from torch import nn
from torch.nn.modules.conv import _ConvNd

from schemas.errors import InvalidInput
from schemas.initializers import InitializerSpec
from schemas.layers import EmbeddingLayer
from services.formulas.initializers import initialize
from services.networks import modules
from services.networks.tree import Call, Plan

_ONLY_REARRANGING = ("flatten", "reshape", "permute", "identity")


@cache
def _takes_dtype(constructor: type) -> bool:
    return issubclass(constructor, nn.RNNBase) or "dtype" in inspect.signature(constructor).parameters


def _construct(call: Call, dtype: torch.dtype) -> nn.Module:
    constructor = getattr(modules, call.name, None) or getattr(nn, call.name)
    precision = {"dtype": dtype} if _takes_dtype(constructor) else {}
    inside = [_construct(inner, dtype) for inner in call.inside]
    module: nn.Module = constructor(*inside, **call.arguments, **precision)
    return module


def build(plan: Plan, dtype: torch.dtype = torch.float32, initializer: InitializerSpec | None = None) -> nn.Module:
    """Construct a network. Its weights come from torch's global generator, so seed that first."""
    network = _construct(plan.call, dtype)
    if initializer is not None:
        for layer in network.modules():
            if isinstance(layer, nn.Linear | _ConvNd | nn.RNNBase):
                for name, parameter in layer.named_parameters():
                    if name.startswith("weight"):
                        initialize(parameter, initializer)
                    else:
                        nn.init.zeros_(parameter)
    return network


def vocabulary_size(plan: Plan) -> int | None:
    """How many indices the network can look up, if its input goes to an embedding; None if it takes real numbers."""
    size, holds_indices = None, True
    for layer in plan.leaves():
        if isinstance(layer.spec, EmbeddingLayer):
            if not holds_indices:
                raise InvalidInput(
                    "an embedding takes indices, not an earlier layer's output; put it first", layer.path
                )
            size = layer.spec.num_embeddings
        holds_indices = holds_indices and layer.spec.type in _ONLY_REARRANGING
    return size
