"""Receptive fields: which cells of the network's input each output reads, as if the input had no borders.

A size and a stride are not enough to carry along: after upsampling or a transposed convolution, neighbouring outputs
read spans of different widths. But the pattern repeats, so each axis keeps the span of every output in one period.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction

from schemas.activations import ActivationSpec, SoftmaxFamilySpec
from schemas.base import Notice
from schemas.layers.basic import DropoutLayer, LinearLayer, PermuteLayer
from schemas.layers.blocks import ConcatLayer
from schemas.layers.norms import BatchNormLayer, TrailingNormSpec
from schemas.layers.resizing import UpsampleLayer
from schemas.layers.sequences import EmbeddingLayer, PositionalEmbeddingLayer
from schemas.networks import ReceptiveField
from services.formulas.conv import Window
from services.networks.tree import ONLY_REARRANGING, Plan, per_axis

Span = tuple[int, int] | None  # the first and last cell read; None for an output that reads nothing

_SHORT_PERIOD = 256  # is kept whole; a longer one is cut to the outputs that there are
_MOST_WORK = 2**17  # spans read, per layer and axis
_MOST_SPANS = 2**17  # kept, over the whole network


class _TooIrregular(Exception):
    """The pattern is too long to follow."""


@dataclass(frozen=True)
class _Axis:
    spans: tuple[Span, ...] = ((0, 0),)
    stride: Fraction = Fraction(1)

    def span(self, output: int) -> Span:
        periods, within = divmod(output, len(self.spans))
        if not periods:
            return self.spans[within]
        span, shift = self.spans[within], periods * len(self.spans) * self.stride.numerator // self.stride.denominator
        return span and (span[0] + shift, span[1] + shift)


Field = dict[int, _Axis]  # by axis of the present tensor; empty once positions are mixed


def _union(spans: Iterable[Span]) -> Span:
    read = [span for span in spans if span]
    return (min(first for first, _ in read), max(last for _, last in read)) if read else None


def _tabulate(span_of: Callable[[int], Span], period: int, outputs: int, stride: Fraction, reads: int) -> _Axis:
    period = min(period, max(outputs, _SHORT_PERIOD))
    if period * reads > _MOST_WORK:
        raise _TooIrregular
    return _Axis(tuple(map(span_of, range(period))), stride)


def _through(axis: _Axis, reads: Callable[[int], list[int]], step: Fraction, repeats: int, outputs: int) -> _Axis:
    """Follow a layer whose outputs are `step` inputs apart, and whose pattern of reading `repeats` after so many."""
    period = repeats * len(axis.spans) // math.gcd(len(axis.spans), int(repeats * step))
    return _tabulate(lambda i: _union(map(axis.span, reads(i))), period, outputs, axis.stride * step, len(reads(0)) + 1)


def _through_window(axis: _Axis, window: Window, outputs: int) -> _Axis:
    if len(axis.spans) == 1 and not window.transposed:  # every output reads alike, as in most networks
        before = window.padding[0]
        span = _union([axis.span(-before), axis.span(window.span - 1 - before)])
        return _Axis((span,), axis.stride if window.stride == 1 else axis.stride * window.stride)
    # Taps a whole period apart read the same span, shifted, so only those near the kernel's ends can be extreme.
    near = len(axis.spans) * (window.stride if window.transposed else 1)
    taps = {*range(min(near, window.kernel)), *range(max(window.kernel - near, 0), window.kernel)}
    offsets, stride = [tap * window.dilation - window.padding[0] for tap in taps], window.stride
    if not window.transposed:
        return _through(axis, lambda i: [i * stride + offset for offset in offsets], Fraction(stride), 1, outputs)
    by_phase: dict[int, list[int]] = {}
    for offset in offsets:
        by_phase.setdefault(offset % stride, []).append(offset)
    return _through(
        axis,
        lambda i: [(i - offset) // stride for offset in by_phase.get(i % stride, [])],
        Fraction(1, stride),
        stride,
        outputs,
    )


def _through_upsample(axis: _Axis, spec: UpsampleLayer, factor: float | None, size: int, outputs: int) -> _Axis:
    step, half = Fraction(size, outputs), Fraction(1, 2)
    if spec.align_corners:
        step = Fraction(size - 1, max(outputs - 1, 1))
    elif factor and not spec.recompute_scale_factor and spec.mode != "area":
        step = 1 / Fraction(str(factor))

    def reads(i: int) -> list[int]:
        if spec.mode == "area":
            return list(range(math.floor(i * step), math.ceil((i + 1) * step)))
        if spec.mode.startswith("nearest"):
            return [math.floor((i + half * (spec.mode == "nearest-exact")) * step)]
        source = i * step if spec.align_corners else (i + half) * step - half
        if source.denominator == 1:  # its neighbours have weight 0
            return [int(source)]
        radius = 2 if spec.mode == "bicubic" else 1
        return list(range(math.floor(source) - radius + 1, math.floor(source) + radius + 1))

    if step > _MOST_WORK:
        raise _TooIrregular
    return _through(axis, reads, step, step.denominator, outputs)


def _mixed_axes(layer: Plan) -> Iterable[int] | None:
    """The axes along which a layer that keeps positions in place combines values; None for any other layer."""
    spec, rank = layer.spec, len(layer.input_shape)
    match spec:
        case SoftmaxFamilySpec():
            return [spec.dim % max(rank, 1)]
        case LinearLayer():
            return [rank - 1]
        case TrailingNormSpec():
            return range(rank - (len(sizes) if isinstance(sizes := spec.normalized_shape, list) else 1), rank)
        case ActivationSpec() | BatchNormLayer() | DropoutLayer() | EmbeddingLayer() | PositionalEmbeddingLayer():
            return []
    return [] if spec.type in ONLY_REARRANGING and layer.input_shape == layer.output_shape else None


def _after_layer(field: Field, layer: Plan) -> Field:
    spec, inputs, outputs = layer.spec, layer.input_shape, layer.output_shape
    spatial = range(2, len(inputs))
    if isinstance(spec, PermuteLayer):
        order = [dim % len(inputs) for dim in spec.dims]
        return {order.index(dim): axis for dim, axis in field.items()}
    if layer.windows and field.keys() == set(spatial):
        return {dim: _through_window(field[dim], layer.windows[dim - 2], outputs[dim]) for dim in field}
    if isinstance(spec, UpsampleLayer) and field.keys() == set(spatial):
        factors = per_axis(spec, "scale_factor", len(spatial))
        return {dim: _through_upsample(field[dim], spec, factors[dim - 2], inputs[dim], outputs[dim]) for dim in field}
    mixed = _mixed_axes(layer)
    return {} if mixed is None or field.keys() & mixed else field


def _merge(axes: list[_Axis], outputs: int) -> _Axis:
    strides = {axis.stride for axis in axes}
    period = (
        math.lcm(*(len(axis.spans) for axis in axes)) if len(strides) == 1 else outputs
    )  # branches that drift apart
    return _tabulate(lambda i: _union(axis.span(i) for axis in axes), period, outputs, max(strides), len(axes))


def _after_branches(fields: list[Field], block: Plan) -> Field:
    joined = block.spec.dim % len(block.output_shape) if isinstance(block.spec, ConcatLayer) else None
    if any(list(field) != list(fields[0]) or joined in field for field in fields):
        return {}
    return {dim: _merge([field[dim] for field in fields], block.output_shape[dim]) for dim in fields[0]}


def _summary(field: Field, shape: tuple[int, ...]) -> ReceptiveField | None:
    size, stride, padding = [], [], []
    for dim, axis in field.items():
        read = [span for span in axis.spans[: shape[dim]] if span] or [(0, -1)]
        size.append(max(last - first + 1 for first, last in read))
        stride.append(axis.stride.numerator if axis.stride.denominator == 1 else float(axis.stride))
        padding.append(-read[0][0])
    return ReceptiveField(size=size, stride=stride, padding=padding) if field else None


def _position_axes(network: Plan) -> list[int]:
    """The axes of the input that the first window slides along or, with no window, those after the channels."""
    found: list[list[int]] = []

    def follow(origins: list[int | None], layer: Plan) -> list[int | None]:
        if layer.branches:
            return [follow(origins, child) for child in layer.children][-1]
        for child in layer.children:
            origins = follow(origins, child)
        if layer.children or len(origins) != len(layer.input_shape):
            return origins
        if layer.windows or isinstance(layer.spec, UpsampleLayer):
            found.append(sorted(dim for dim in origins[2:] if dim is not None))
        if isinstance(layer.spec, PermuteLayer):
            return [origins[dim] for dim in layer.spec.dims]
        return [*origins, None] if isinstance(layer.spec, EmbeddingLayer) else origins

    follow(list(range(len(network.input_shape))), network)
    return found[0] if found else list(range(2, len(network.input_shape)))


class ReceptiveFields:
    """The field after each of a network's leaves, and the `last` one before positions are mixed."""

    def __init__(self, network: Plan) -> None:
        self.by_leaf: list[ReceptiveField | None] = []
        self.last: ReceptiveField | None = None
        self.warnings: list[Notice] = []
        self._is_mixed, self._work = False, 0
        self._follow({dim: _Axis() for dim in _position_axes(network)}, network)

    def _follow(self, field: Field, layer: Plan) -> Field:
        if layer.children and not layer.branches:
            for child in layer.children:
                field = self._follow(field, child)
            return field
        ends = [self._follow(field, child) for child in layer.children]
        if len(ends) == 1 and not isinstance(layer.spec, ConcatLayer):
            ends.append(field)  # a residual block's own input
        try:
            field = _after_branches(ends, layer) if ends else _after_layer(field, layer)
            self._work += sum(len(axis.spans) for axis in field.values())
            if field and self._work > _MOST_SPANS:
                raise _TooIrregular
        except _TooIrregular:
            detail = (
                "resizing makes each output's span different, and there are too many to follow; try a smaller input"
            )
            field, self.last, self.warnings = {}, None, [Notice(code="field_too_irregular", detail=detail)]

        summary = _summary(field, layer.output_shape)
        self._is_mixed = self._is_mixed or not field
        if not self._is_mixed:
            self.last = summary
        if not ends:
            self.by_leaf.append(summary)
        return field
