"""From values to places on an axis, and from millions of points to the few thousand that a picture can show."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from schemas.tensors import Array

LARGEST = 1e280  # much past this or its inverse, matplotlib's own arithmetic fails

_MARGIN = 0.05
_DECADES_FOR_LOG, _MOST_DECADES = 2, 24
_COLUMNS, _MOST_POINTS = 1000, 4000


def finite(*series: Array) -> Array:
    values = np.concatenate([np.empty(0), *(np.ravel(part) for part in series)])
    return np.extract(np.isfinite(values), values)


@dataclass(frozen=True)
class Scale:
    """An axis. `low` and `high` count in `unit`, or on a logarithmic axis are exponents."""

    label: str
    low: float
    high: float
    log: bool = False
    whole: bool = False
    unit: float = 1.0

    @classmethod
    def over(cls, label: str, *series: Array, from_zero: bool = False, margin: float = _MARGIN) -> Self:
        """A linear axis that holds all finite values."""
        values = finite(*series, np.zeros(int(from_zero)))
        low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
        unit = 1e30 if max(-low, high) > LARGEST else 1.0
        low, high = low / unit, high / unit
        size = max(-low, high)
        if size < 1 / LARGEST:
            return cls(label, -margin if from_zero else -1.0, 1.0)
        room = margin * (high - low) if high - low > 1e-6 * size else size / 2  # or it is as good as constant
        return cls(label, low - room, high + room, unit=unit)

    @classmethod
    def over_magnitudes(cls, label: str, *series: Array) -> Self:
        """A logarithmic axis if no value is negative and they span decades, else a linear one."""
        values = finite(*series)
        exponents = np.log10(values[values > 0])
        if not exponents.size or values.min() < 0 or np.ptp(exponents) < _DECADES_FOR_LOG:
            return cls.over(label, values, from_zero=bool((values >= 0).all()))
        low, high = float(exponents.min()), float(exponents.max())
        low = max(low, min(high, 0) - _MOST_DECADES)  # one run that reaches 1e-300 mustn't flatten the others
        return cls(label, low - _MARGIN * (high - low), high + _MARGIN * (high - low), log=True)

    @classmethod
    def counting(cls, label: str, first: int, last: int) -> Self:
        """An axis of steps, epochs or layers."""
        margin = max(0.02 * (last - first), 0.25)
        return cls(label, first - margin, max(first, last) + margin, whole=True)

    def shares(self, values: Array) -> Array:
        """How far along the axis each value lies: from 0 to 1 if it is in view."""
        return (self.place(values) - self.low) / (self.high - self.low)

    def shows(self, values: Array) -> Array:
        return np.abs(self.shares(values) - 0.5) <= 0.5

    def place(self, values: Array) -> Array:
        """Coordinates to draw at. What is far out of view comes nearer, and what isn't finite leaves a gap."""
        places = np.where(np.isfinite(values), values, math.nan).astype(np.float64, copy=False)
        reach = 1000 * (self.high - self.low)
        return (np.log10(places) if self.log else places / self.unit).clip(self.low - reach, self.high + reach)


def thin_curve(x: Array, y: Array) -> tuple[Array, Array]:
    """Keep the first, least, greatest and last value of each column of pixels, so that no spike is lost. `x` rises."""
    if len(x) <= _MOST_POINTS:
        return x, y
    first = np.unique(np.searchsorted(x, np.linspace(x[0], x[-1], _COLUMNS, endpoint=False)))
    last = np.append(first[1:], len(x)) - 1
    least, greatest = np.fmin.reduceat(y, first), np.fmax.reduceat(y, first)
    rising = y[first] <= y[last]
    extremes = np.where(rising, least, greatest), np.where(rising, greatest, least)
    return x[np.stack([first, first, last, last], 1)].ravel(), np.stack([y[first], *extremes, y[last]], 1).ravel()


def _cells(x_shares: Array, y_shares: Array, across: int) -> Array:
    column, row = (np.nan_to_num(shares, nan=-1).clip(-1, 2) * across for shares in (x_shares, y_shares))
    return np.asarray(np.floor(column) * 4 * across + np.floor(row), np.int64)


def thin_path(x_shares: Array, y_shares: Array) -> Array:
    """Which points of a path to keep: those that move to another pixel, or an even choice of them, and the last."""
    moves = np.flatnonzero(np.diff(_cells(x_shares, y_shares, _COLUMNS), prepend=math.nan))
    return np.append(moves[:: len(moves) // _MOST_POINTS + 1], len(x_shares) - 1)


def thin_cloud(x_shares: Array, y_shares: Array) -> Array:
    """Which points of a cloud to keep: one for each spot the size of a dot."""
    if len(x_shares) <= _MOST_POINTS:
        return np.arange(len(x_shares))
    return np.unique(_cells(x_shares, y_shares, 120), return_index=True)[1]
