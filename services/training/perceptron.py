"""Backpropagation through a plain stack of layers, by torch's kernels but without its autograd.

For a small network, recording and walking the graph takes longer than the arithmetic. Here the weights also share one
buffer, so that clipping and the optimizer see a single tensor.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from services.formulas.losses import Criterion
from services.formulas.tensors import gradient_by
from services.training.dropout import QuickDropout, dropout_mask

aten = torch.ops.aten

_MACS_FOR_ONEDNN = 2**21  # from here on it is up to twice as fast as MKL in float32, and below it is slower

# The gradient by an activation's input, from that by its output, the input and the output.
_BACKWARD: dict[type, Callable[[Any, Tensor, Tensor, Tensor], Tensor]] = {
    nn.ReLU: lambda _, g, x, y: aten.threshold_backward.default(g, y, 0),
    nn.LeakyReLU: lambda layer, g, x, y: aten.leaky_relu_backward.default(g, x, layer.negative_slope, False),
    nn.GELU: lambda layer, g, x, y: aten.gelu_backward.default(g, x, approximate=layer.approximate),
    nn.SiLU: lambda _, g, x, y: aten.silu_backward.default(g, x),
    nn.Sigmoid: lambda _, g, x, y: aten.sigmoid_backward.default(g, y),
    nn.Tanh: lambda _, g, x, y: aten.tanh_backward.default(g, y),
}


class _Activation:
    def __init__(self, layer: nn.Module) -> None:
        self._layer, self._backward = layer, _BACKWARD[type(layer)]

    def forward(self, x: Tensor) -> Tensor:
        self._x, self._y = x, self._layer.forward(x)
        return self._y  # type: ignore[no-any-return]

    def backward(self, g: Tensor) -> Tensor:
        return self._backward(self._layer, g, self._x, self._y)


class _Dropout:
    def __init__(self, layer: QuickDropout) -> None:
        self._p = layer.p

    def forward(self, x: Tensor) -> Tensor:
        self._mask = dropout_mask(x, self._p)
        return x * self._mask

    def backward(self, g: Tensor) -> Tensor:
        return g.mul_(self._mask)


def _onednn(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """a·bᵀ + bias."""
    product: Tensor = torch.ops.mkldnn._linear_pointwise.default(a, b, bias, "none", [], "")
    return product


class _Linear:
    def __init__(self, weights: list[Tensor], gradients: list[Tensor], is_first: bool) -> None:
        self._weight, self._weight_gradient, self._transposed = weights[0], gradients[0], weights[0].T
        self._bias = weights[1] if weights[1:] else None
        self._bias_gradient = gradients[-1]
        self._is_first = is_first
        has_onednn = weights[0].is_cpu and weights[0].dtype is torch.float32 and torch.backends.mkldnn.is_available()
        self._rows_for_onednn = _MACS_FOR_ONEDNN / weights[0].numel() if has_onednn else torch.inf

    def forward(self, x: Tensor) -> Tensor:
        self._x, self._is_large = x, x.shape[0] >= self._rows_for_onednn
        if self._is_large:
            return _onednn(x, self._weight, self._bias)
        return x.mm(self._transposed) if self._bias is None else torch.addmm(self._bias, x, self._transposed)

    def backward(self, g: Tensor) -> Tensor:
        if self._bias is not None:
            torch.sum(g, 0, out=self._bias_gradient)
        if self._is_large:
            self._weight_gradient.copy_(_onednn(g.t(), self._x.t()))
        else:
            torch.mm(g.t(), self._x, out=self._weight_gradient)
        if self._is_first:  # nothing needs the gradient by the inputs
            return g
        return _onednn(g, self._transposed) if self._is_large else g.mm(self._weight)


def _leaves(module: nn.Module) -> Iterator[nn.Module]:
    if type(module) is nn.Sequential:
        for child in module:
            yield from _leaves(child)
    elif not isinstance(module, nn.Identity) and not (isinstance(module, nn.Dropout) and module.p == 0):
        yield module


def _stack(network: nn.Module) -> list[nn.Module]:
    """The layers after any that flattens whole samples."""
    first, *rest = _leaves(network)
    flattens = isinstance(first, nn.Flatten) and (first.start_dim, first.end_dim) == (1, -1)
    return rest if flattens else [first, *rest]


def is_perceptron(network: nn.Module) -> bool:
    kinds = [type(layer) for layer in _stack(network)]
    return kinds[0] is nn.Linear and set(kinds) <= {nn.Linear, QuickDropout, *_BACKWARD}


class Perceptron:
    """Gives a batch's loss, and leaves the gradient on `parameters`. The network's weights become views of that."""

    def __init__(self, network: nn.Module, criterion: Criterion, dtype: torch.dtype) -> None:
        self._criterion, self._flattens = criterion, isinstance(next(_leaves(network)), nn.Flatten)
        own = list(network.parameters())
        self._weights = nn.utils.parameters_to_vector(own).detach()
        self._weights.grad = self._gradient = torch.zeros_like(self._weights)
        self.parameters, self._one = [self._weights], self._weights.new_ones(())
        self._working_weights, self._working_gradient = self._weights.to(dtype), self._gradient.to(dtype)

        def views(whole: Tensor) -> dict[Tensor, Tensor]:
            return {p: part.view_as(p) for p, part in zip(own, whole.split([p.numel() for p in own]), strict=True)}

        weights, gradients = views(self._working_weights), views(self._working_gradient)
        for parameter, view in views(self._weights).items():
            parameter.data = view
        self._steps: list[_Linear | _Dropout | _Activation] = []
        for layer in _stack(network):
            if mine := list(layer.parameters()):
                self._steps.append(_Linear([weights[p] for p in mine], [gradients[p] for p in mine], not self._steps))
            else:
                self._steps.append(_Dropout(layer) if isinstance(layer, QuickDropout) else _Activation(layer))

    def __call__(self, inputs: Tensor, targets: Tensor) -> Tensor:
        x, is_mixed = inputs, self._working_weights is not self._weights
        if is_mixed:
            x = x.to(self._working_weights.copy_(self._weights).dtype)
        if x.ndim > 2:
            x = x.flatten(1) if self._flattens else x.flatten(0, -2)
        for step in self._steps:
            x = step.forward(x)

        outputs = (x.float() if is_mixed else x.detach()).requires_grad_()
        shaped = outputs if inputs.ndim == 2 or self._flattens else outputs.unflatten(0, inputs.shape[:-1])
        loss = self._criterion(shaped, targets)
        g = gradient_by(loss, outputs, self._one)

        g = (g.to(x.dtype) if is_mixed else g).contiguous()
        for step in reversed(self._steps):
            g = step.backward(g)
        if is_mixed:
            self._gradient.copy_(self._working_gradient)
        return loss
