"""Running averages. Each is v ← v + share·(θ − v) from v = 0, and differs only in the share of each new value."""

import numpy as np

from schemas.averages import AverageEcho, AverageReply, AverageRequest, AverageSpec, EmaAverage, MeanAverage
from schemas.errors import InvalidInput
from schemas.limits import Limits
from schemas.tensors import Array, cells
from services.formulas.tensors import nan_warnings, rounded


def shares(spec: AverageSpec, start: int, stop: int) -> Array:
    """How far the average moves toward each value from `start` up to `stop`, counted from 0.

    >>> shares(MeanAverage(), 0, 2).tolist()
    [1.0, 0.5]
    """
    seen = np.arange(start, stop) + 1.0
    match spec:
        case MeanAverage():
            return 1 / seen
        case EmaAverage(start="zero"):
            return np.full_like(seen, 1 - spec.decay)
        case EmaAverage(start="first"):
            return np.where(seen == 1, 1.0, 1 - spec.decay)
        case EmaAverage(start="corrected"):
            return np.asarray((1 - spec.decay) / (1 - spec.decay**seen))
    raise NotImplementedError(spec.type)


def _recur(keep: Array, add: Array) -> Array:
    """Solve v[t] = keep[t]·v[t−1] + add[t] from zero. Merging pairs of steps takes linear work and few array calls."""
    if len(add) < 2:
        return add
    paired = len(add) // 2 * 2
    # A product that underflowed to 0 would turn an infinite average into NaN.
    pair_keep = np.maximum(keep[1::2] * keep[:paired:2], np.finfo(np.float64).smallest_subnormal)
    result = np.empty_like(add)
    result[0] = add[0]
    result[1::2] = _recur(pair_keep, keep[1::2] * add[:paired:2] + add[1::2])
    result[2::2] = keep[2::2] * result[1:-1:2] + add[2::2]
    return result


def running_average(spec: AverageSpec, series: Array, seen: int = 0, so_far: Array | None = None) -> Array:
    """The average after each value, with time as the first axis. It may go on from the average of `seen` values."""
    share = shares(spec, seen, seen + len(series)).reshape(-1, *[1] * (series.ndim - 1))
    added = share * series
    if so_far is not None:
        added[0] += (1 - share[0]) * so_far
    return _recur(1 - share, added)


def simulate(request: AverageRequest, limits: Limits) -> AverageReply:
    """Average a series, and say how much each value and each update counts in the end."""
    spec, series = request.average, request.input
    if not series.ndim:
        raise InvalidInput("an average needs a series; give a list, with time as the first axis", "/input")
    limits.check("max_steps", len(series), "/input")
    limits.check("max_numbers", cells(series.shape) + 2 * len(series), "/input")

    share = shares(spec, 0, len(series))
    weights = share.copy()
    weights[:-1] *= np.cumprod(1 - share[:0:-1])[::-1]  # what the later steps keep of it
    output = rounded(running_average(spec, rounded(series, request.dtype)), request.dtype)
    return AverageReply(
        spec=AverageEcho(average=spec),
        output=output,
        weights=rounded(weights, request.dtype),
        gradient_weights=rounded(np.cumsum(weights[:0:-1])[::-1].copy(), request.dtype),
        warnings=nan_warnings([output], input=series),
    )
