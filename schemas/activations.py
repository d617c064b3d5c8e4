"""Activations. Each is also a layer."""

from typing import Annotated, Literal

from typing_extensions import TypeAliasType

from schemas.base import Axis, Count, Notice, Omittable, Reply, example
from schemas.specs import Spec, spec_union
from schemas.tensors import Calculation, ReplyTensor, Tensor


class ActivationSpec(Spec):
    """`torch_name` is the class in `torch.nn` that takes the spec's parameters."""


class SigmoidActivation(ActivationSpec):
    """1 / (1 + e^−x)."""

    torch_name = "Sigmoid"
    type: Literal["sigmoid"] = "sigmoid"


class TanhActivation(ActivationSpec):
    """(e^x − e^−x) / (e^x + e^−x)."""

    torch_name = "Tanh"
    type: Literal["tanh"] = "tanh"


class ReluActivation(ActivationSpec):
    """max(0, x). The derivative at 0 is 0."""

    torch_name = "ReLU"
    type: Literal["relu"] = "relu"


class LeakyReluActivation(ActivationSpec):
    """x above zero, `negative_slope`·x otherwise."""

    torch_name = "LeakyReLU"
    type: Literal["leaky_relu"] = "leaky_relu"
    negative_slope: float = 0.01


class PreluActivation(ActivationSpec):
    """A leaky ReLU whose slope is learned."""

    torch_name = "PReLU"
    type: Literal["prelu"] = "prelu"
    num_parameters: Count = 1
    """1 for a shared slope, or the number of channels for a slope each."""
    init: float = 0.25
    """The slope before training."""


class SoftmaxActivation(ActivationSpec):
    """e^x over the sum of e^x along `dim`."""

    torch_name = "Softmax"
    type: Literal["softmax"] = "softmax"
    dim: Axis = -1


class IdentityActivation(ActivationSpec):
    """x."""

    torch_name = "Identity"
    type: Literal["identity"] = "identity"


Activation = TypeAliasType("Activation", Annotated[ActivationSpec, spec_union("activation", ActivationSpec)])


class ActivationRequest(Calculation):
    model_config = example(activation="sigmoid", input=[-2, 0, 2])

    activation: Activation
    input: Tensor
    include_jacobian: bool = False
    grad_output: Tensor | None = None
    """A gradient by the output, to send back through the activation."""


class ActivationEcho(Reply):
    activation: Activation


class ActivationReply(Reply):
    spec: ActivationEcho
    output: ReplyTensor
    derivative: ReplyTensor
    """Each output by its own input. For softmax this is only the Jacobian's diagonal."""
    jacobian: Omittable[ReplyTensor] = None
    """Softmax along `dim`, with shape [..., n, n]."""
    grad_input: Omittable[ReplyTensor] = None
    warnings: list[Notice]
