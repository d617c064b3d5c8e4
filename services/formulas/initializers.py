"""Initializers. Most come down to a uniform, normal or constant distribution, which is both described and drawn."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from schemas.base import Notice
from schemas.errors import InvalidInput
from schemas.initializers import (
    ConstantInitializer,
    ExpectedStatistics,
    FanInUniformInitializer,
    Histogram,
    InitializerEcho,
    InitializerReply,
    InitializerRequest,
    InitializerSpec,
    KaimingInitializer,
    KaimingNormalInitializer,
    LecunNormalInitializer,
    NormalInitializer,
    ObservedStatistics,
    OnesInitializer,
    OrthogonalInitializer,
    TruncNormalInitializer,
    UniformInitializer,
    XavierInitializer,
    XavierNormalInitializer,
    ZerosInitializer,
)
from schemas.limits import Limits
from schemas.tensors import Array, cells
from services.formulas.tensors import to_array, torch_dtype, torch_refusals


@dataclass(frozen=True)
class Distribution:
    family: Literal["uniform", "normal", "constant", "other"]
    mean: float
    std: float
    low: float = -math.inf
    high: float = math.inf


def _uniform(low: float, high: float) -> Distribution:
    return Distribution("uniform", (low + high) / 2, (high - low) / math.sqrt(12), low, high)


def _constant(value: float) -> Distribution:
    return Distribution("constant", value, 0.0, value, value)


def _centered(std: float, normal: bool) -> Distribution:
    return Distribution("normal", 0.0, std) if normal else _uniform(-math.sqrt(3) * std, math.sqrt(3) * std)


def _bulk(spec: TruncNormalInitializer) -> tuple[float, float, float]:
    """The likeliest value of a truncated normal, and the bounds beyond which its density is below e^−40 of that."""
    mode = min(max(spec.mean, spec.a), spec.b)
    reach = spec.std * 40 / max(abs(mode - spec.mean) / spec.std, 40 / 9)
    return mode, max(spec.a, mode - reach), min(spec.b, mode + reach)


def _truncated_normal(spec: TruncNormalInitializer) -> Distribution:
    # By quadrature, since the closed form cancels to nothing in a far tail.
    mode, low, high = _bulk(spec)
    nodes, weights = np.polynomial.legendre.leggauss(96)
    offsets = ((low + high) / 2 - mode + nodes * (high - low) / 2) / spec.std
    weights = weights * np.exp(-offsets * (offsets / 2 + (mode - spec.mean) / spec.std))
    mean = np.average(offsets, weights=weights)
    std = math.sqrt(np.average((offsets - mean) ** 2, weights=weights))
    return Distribution("other", mode + spec.std * float(mean), spec.std * std, spec.a, spec.b)


def _draw_truncated_normal(
    weight: torch.Tensor, spec: TruncNormalInitializer, generator: torch.Generator | None
) -> None:
    _, low, high = _bulk(spec)
    if spec.b - spec.a < 10 * (high - low):  # otherwise torch would reject nearly every draw, and never finish
        low, high = spec.a, spec.b
    with warnings.catch_warnings(action="ignore"):  # about far tails, which its rejection sampling gets right
        torch.nn.init.trunc_normal_(weight, spec.mean, spec.std, low, high, generator)


def fans(shape: Sequence[int]) -> tuple[int, int]:
    """How many inputs feed each output of a weight, and how many outputs each input feeds.

    >>> fans([64, 32, 3, 3])
    (288, 576)
    """
    kernel = math.prod(shape[2:])
    return shape[1] * kernel, shape[0] * kernel


def distribution(spec: InitializerSpec, shape: Sequence[int]) -> Distribution:
    """What an initializer draws from, for a weight of this shape."""
    match spec:
        case UniformInitializer():
            return _uniform(spec.a, spec.b)
        case NormalInitializer():
            return Distribution("normal", spec.mean, spec.std)
        case ZerosInitializer():
            return _constant(0.0)
        case OnesInitializer():
            return _constant(1.0)
        case ConstantInitializer():
            return _constant(spec.val)
        case TruncNormalInitializer():
            return _truncated_normal(spec)

    if len(shape) < 2:
        raise InvalidInput(
            f"{spec.type} scales by the fans, and {list(shape)} has none; give [outputs, inputs, ...]", "/shape"
        )
    fan_in, fan_out = (max(fan, 1) for fan in fans(shape))  # an empty weight has nothing to scale
    match spec:
        case FanInUniformInitializer():
            return _uniform(-1 / math.sqrt(fan_in), 1 / math.sqrt(fan_in))
        case LecunNormalInitializer():
            return _centered(1 / math.sqrt(fan_in), normal=True)
        case OrthogonalInitializer():
            bound = abs(spec.gain)
            return Distribution("other", 0.0, bound / math.sqrt(max(shape[0], fan_in)), -bound, bound)
        case KaimingInitializer():
            gain = torch.nn.init.calculate_gain(spec.nonlinearity, spec.a)
            std = gain / math.sqrt(fan_in if spec.mode == "fan_in" else fan_out)
            return _centered(std, isinstance(spec, KaimingNormalInitializer))
        case XavierInitializer():
            return _centered(spec.gain * math.sqrt(2 / (fan_in + fan_out)), isinstance(spec, XavierNormalInitializer))
    raise NotImplementedError(spec.type)


@torch.no_grad()
def initialize(weight: torch.Tensor, spec: InitializerSpec, generator: torch.Generator | None = None) -> None:
    """Fill a weight with the values that `torch.nn.init` draws from the same generator."""
    source = distribution(spec, weight.shape)
    if isinstance(spec, TruncNormalInitializer):
        _draw_truncated_normal(weight, spec, generator)
    elif isinstance(spec, OrthogonalInitializer):
        torch.nn.init.orthogonal_(weight, spec.gain, generator)
    elif source.family == "uniform":
        weight.uniform_(source.low, source.high, generator=generator)
    elif source.family == "normal":
        weight.normal_(source.mean, source.std, generator=generator)
    else:
        weight.fill_(source.mean)


def _observe(values: Array) -> ObservedStatistics:
    if not values.size:
        return ObservedStatistics(mean=math.nan, std=math.nan, min=math.nan, max=math.nan)
    low, high = float(values.min()), float(values.max())
    if low == high:  # summing would leave rounding noise in what is exact
        return ObservedStatistics(mean=low, std=0.0, min=low, max=high)
    return ObservedStatistics(mean=float(values.mean()), std=float(values.std(ddof=1)), min=low, max=high)


def _histogram(values: Array, bins: int) -> Histogram:
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    if low == high:
        return Histogram(edges=np.array([low - 0.5, high + 0.5]), counts=np.array([values.size]))
    # Explicit edges, since numpy refuses to divide a range that is very narrow or very wide.
    edges = np.sort(np.linspace(low / 2, high / 2, bins + 1) * 2)
    edges[0], edges[-1] = min(low, edges[0]), max(high, edges[-1])
    return Histogram(edges=edges, counts=np.histogram(values, edges)[0])


def sample(request: InitializerRequest, limits: Limits) -> InitializerReply:
    """Draw a weight, and set what was drawn beside what was expected."""
    spec, shape = request.initializer, request.shape
    limits.check("max_numbers", cells(shape), "/shape")
    if isinstance(spec, TruncNormalInitializer | OrthogonalInitializer):
        limits.expect_long_work()
    weight = torch.empty(shape, dtype=torch_dtype(request.dtype))
    with torch_refusals("/initializer"):
        source = distribution(spec, shape)
        initialize(weight, spec, torch.Generator().manual_seed(request.seed))
    values = weight.double().numpy().reshape(-1)

    notices = []
    if source.std == 0 and len(shape) > 1:
        detail = "every weight is the same, so all units of a layer compute and learn the same thing"
        notices.append(Notice(code="symmetric_weights", detail=detail))
    fan_in, fan_out = fans(shape) if len(shape) > 1 else (None, None)
    return InitializerReply(
        spec=InitializerEcho(initializer=spec),
        fan_in=fan_in,
        fan_out=fan_out,
        expected=ExpectedStatistics(mean=source.mean, std=source.std, low=source.low, high=source.high),
        observed=_observe(values),
        histogram=_histogram(values[np.isfinite(values)], request.bins),
        values=to_array(weight) if request.include_values else None,
        warnings=notices,
    )
