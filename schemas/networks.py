"""Requests and replies for layers and whole networks."""

from pydantic import Field

from schemas.base import (
    FloatDtype,
    Model,
    Notice,
    Number,
    Omittable,
    Reply,
    Seed,
    Shape,
    Tally,
    example,
)
from schemas.initializers import Initializer
from schemas.layers.blocks import Network
from schemas.optimizers import Optimizer
from schemas.tensors import Calculation, ReplyTensor, Tensor


class HiddenState(Model):
    """Each is [layers·directions, batch, size], and zero if left out. Only an LSTM has `c`."""

    h: Tensor | None = None
    c: Tensor | None = None


class LayerRequest(Calculation):
    model_config = example(
        layer={"type": "linear", "out_features": 1}, input=[[1, 2]], weights={"weight": [[3, 4]], "bias": [5]}
    )

    layer: Network
    input: Tensor
    weights: dict[str, Tensor] = Field({})
    """By torch's `state_dict` names. Those left out get torch's initial values, drawn from `seed`."""
    hidden: HiddenState | None = None
    training: bool = False
    grad_output: Tensor | None = None
    """A gradient by the output. With it, the reply has the gradients by the input and the weights."""
    seed: Seed = 0


class LayerEcho(Reply):
    layer: Network


class FinalState(Reply):
    h: ReplyTensor
    c: Omittable[ReplyTensor] = None


class LayerReply(Reply):
    spec: LayerEcho
    output: ReplyTensor
    weights: dict[str, ReplyTensor]
    """After the call."""
    hidden: Omittable[FinalState] = None
    grad_input: Omittable[ReplyTensor] = None
    grad_weights: Omittable[dict[str, ReplyTensor]] = None
    warnings: list[Notice]


class NetworkRequest(Model):
    model_config = example(network={"type": "lenet5", "num_classes": 10}, input_shape=[8, 1, 32, 32])

    network: Network
    input_shape: Shape
    """With the batch."""


class AnalysisRequest(NetworkRequest):
    dtype: FloatDtype = "float32"
    optimizer: Optimizer | None = None
    """Whose state to count in `memory`."""


class ProbeRequest(NetworkRequest):
    initializer: Initializer | None = None
    """By default, torch's own initial values."""
    seed: Seed = 0


class NetworkEcho(Reply):
    network: Network
    optimizer: Omittable[Optimizer] = None
    initializer: Omittable[Initializer] = None


class ReceptiveField(Reply):
    """Each is a list with an entry per spatial axis, counted in cells of the network's input."""

    size: list[Tally]
    """The widest span that one output reads, over all branches."""
    stride: list[Tally | float]
    """How far apart neighbouring outputs look; a fraction after upsampling."""
    padding: list[Tally]
    """How far the first output's span starts before the input."""


class Memory(Reply):
    """Bytes in one training step."""

    weights: Tally
    gradients: Tally
    optimizer: Tally
    activations: Tally
    """An estimate of what autograd keeps for the backward pass."""


class LayerEntry(Reply):
    path: str
    """A JSON pointer into the request. The layers of a preset or a repetition share theirs."""
    name: str
    """The module's name in the exported network, and the prefix of its weights."""
    type: str
    output_shape: list[int]


class LayerAnalysis(LayerEntry):
    input_shape: list[int]
    parameter_count: Tally
    macs: Tally
    receptive_field: ReceptiveField | None
    """Null from the first layer that mixes all positions."""


class AnalysisReply(Reply):
    spec: NetworkEcho
    output_shape: list[int]
    parameter_count: Tally
    macs: Tally
    """Multiply-accumulates of convolutions, linear layers, recurrent gates and attention, for the whole batch."""
    flops: Tally
    receptive_field: ReceptiveField | None
    """The last one before a layer mixes all positions."""
    memory: Memory
    layers: list[LayerAnalysis]
    warnings: list[Notice]


class LayerProbe(LayerEntry):
    mean: Number
    std: Number
    dead: float | None
    """For ReLUs: the share of units that gave 0 for every sample and position."""
    saturated: float | None
    """For bounded activations: the share of outputs within 1% of a bound."""
    gradient_std: Number
    """Of the gradient by this layer's output, when a standard normal one is sent back from the end."""


class ProbeReply(Reply):
    spec: NetworkEcho
    layers: list[LayerProbe]
    findings: list[Notice]
    """A healthy network has none."""
    warnings: list[Notice]
