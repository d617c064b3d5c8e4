"""From a plan to a torch module."""

import inspect
from functools import cache
from typing import Any

import torch
from torch import nn
from torch.nn.modules.conv import _ConvNd

from schemas.errors import InvalidInput
from schemas.initializers import InitializerSpec
from schemas.layers.sequences import EmbeddingLayer
from services.formulas.initializers import initialize
from services.networks import modules
from services.networks.tree import ONLY_REARRANGING, Call, Plan


def constructor_of(call: Call) -> Any:
    return getattr(modules, call.name, None) or getattr(nn, call.name)


@cache
def constructor_parameters(constructor: type) -> dict[str, inspect.Parameter]:
    """What a class takes by name, also where it hands `**kwargs` on to its bases."""
    parameters: dict[str, inspect.Parameter] = {}
    for base in constructor.__mro__[: constructor.__mro__.index(nn.Module)]:
        if "__init__" in vars(base):
            own = inspect.signature(vars(base)["__init__"]).parameters
            parameters = {**own, **parameters}
            if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in own.values()):
                break
    return parameters


def _construct(call: Call, dtype: torch.dtype) -> nn.Module:
    constructor = constructor_of(call)
    precision = {"dtype": dtype} if "dtype" in constructor_parameters(constructor) else {}
    inside = [_construct(inner, dtype) for inner in call.inside]
    module: nn.Module = constructor(*inside, **call.arguments, **precision)
    return module


def takes_initializer(layer: nn.Module) -> bool:
    """Linear, convolution and recurrent layers do. Attention holds a subclass of Linear, and keeps torch's values."""
    return type(layer) is nn.Linear or isinstance(layer, _ConvNd | nn.RNNBase)


def build(plan: Plan, dtype: torch.dtype = torch.float32, initializer: InitializerSpec | None = None) -> nn.Module:
    """Construct a network. Its weights come from torch's global generator, so seed that first."""
    network = _construct(plan.call, dtype)
    if initializer is not None:
        for layer in filter(takes_initializer, network.modules()):
            for name, parameter in layer.named_parameters():
                if name.startswith("weight"):
                    initialize(parameter, initializer)
                else:
                    nn.init.zeros_(parameter)
    return network


def vocabulary_size(plan: Plan) -> int | None:
    """How many indices the network can look up, if its input goes to embeddings; None if it takes real numbers."""
    readers: list[Plan] = []  # the layers that compute on the network's own input

    def passes_input_on(layer: Plan, is_input: bool) -> bool:
        if layer.branches:
            return all([passes_input_on(child, is_input) for child in layer.children])  # noqa: C419 (visit them all)
        for child in layer.children:
            is_input = passes_input_on(child, is_input)
        if layer.children or layer.spec.type in ONLY_REARRANGING:
            return is_input
        if is_input:
            readers.append(layer)
        elif isinstance(layer.spec, EmbeddingLayer):
            raise InvalidInput("an embedding takes indices, not an earlier layer's output; put it first", layer.path)
        return False

    passes_input_on(plan, is_input=True)
    sizes = [layer.spec.num_embeddings or 0 for layer in readers if isinstance(layer.spec, EmbeddingLayer)]
    for layer in readers:
        if sizes and not isinstance(layer.spec, EmbeddingLayer):
            raise InvalidInput(
                f"the input holds indices, which {layer.spec.type} can't take; embed them first", layer.path
            )
    return min(sizes, default=None)
