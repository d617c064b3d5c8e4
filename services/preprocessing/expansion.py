"""A table's codes as a network's inputs."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn

from services.preprocessing.features import Feature, code_count

_SOFT_LIMIT = 10.0  # standard deviations


class Expand(nn.Module):
    """Standardizes quantities, and gives each category and each word of a text an input of its own."""

    def __init__(self, features: Sequence[Feature], robust: bool) -> None:
        super().__init__()
        self.robust = robust
        slots: list[float] = []
        quantities, counted, position = [], [], 0
        for feature in features:
            if feature.type == "number" or feature.type == "date":
                quantities.append((position, feature))
            else:
                counted += [(position + i, len(slots)) for i in range(code_count(feature))]
                slots += feature.slots()
            position += code_count(feature)

        numbered = list(enumerate(feature for _, feature in quantities))
        ramps = [(i, low, high - low) for i, feature in numbered for low, high in pairwise(feature.knots)]
        cycles = [(i, period) for i, feature in numbered for period in feature.periods]
        self.quantities = _buffer([position for position, _ in quantities], torch.long)
        self.mean = _buffer([feature.mean for _, feature in numbered], torch.float64)
        self.std = _buffer([feature.std for _, feature in numbered], torch.float64)
        self.flagged = _buffer([i for i, feature in numbered if feature.flags_missing], torch.long)
        self.ramped = _buffer([i for i, _, _ in ramps], torch.long)
        self.ramp_starts = _buffer([start for _, start, _ in ramps], torch.float32)
        self.ramp_widths = _buffer([width for _, _, width in ramps], torch.float32)
        self.cyclic = _buffer([i for i, _ in cycles], torch.long)
        self.periods = _buffer([period for _, period in cycles], torch.float64)
        self.counted = _buffer([position for position, _ in counted], torch.long)
        self.first_slots = _buffer([first for _, first in counted], torch.long)
        self.slots = _buffer(slots, torch.float32)
        self.code_count = position
        self.width = len(quantities) + len(self.flagged) + len(ramps) + 2 * len(cycles) + len(slots)

    def forward(self, codes: torch.Tensor) -> torch.Tensor:
        parts = self._from_quantities(codes.index_select(1, self.quantities)) if len(self.quantities) else []
        if len(self.counted):
            hot = codes.index_select(1, self.counted).long() + self.first_slots
            parts.append(self.slots.new_zeros(codes.shape[0], len(self.slots)).scatter_(1, hot, self.slots[hot]))
        return torch.cat(parts, dim=1)

    def _from_quantities(self, raw: torch.Tensor) -> list[torch.Tensor]:
        missing = raw.isnan()
        raw = torch.where(missing, self.mean, raw)
        z = ((raw - self.mean) / self.std).float()
        parts = [_softened(z) if self.robust else z]
        if len(self.flagged):
            parts.append(missing.float().index_select(1, self.flagged))
        if len(self.ramped):
            parts.append(((z.index_select(1, self.ramped) - self.ramp_starts) / self.ramp_widths).clamp(0, 1) - 0.5)
        if len(self.cyclic):
            turns = raw.index_select(1, self.cyclic) / self.periods
            angles = (turns - turns.floor()).float() * math.tau
            parts += [angles.sin(), angles.cos()]
        return parts


def _softened(z: torch.Tensor) -> torch.Tensor:
    """So that an outlier can't drown the other columns."""
    z = z.clamp(-1e6, 1e6)
    return z * (1 + (z / _SOFT_LIMIT).square()).rsqrt()


def _buffer(values: Sequence[float], dtype: torch.dtype) -> torch.Tensor:
    return nn.Buffer(torch.tensor(values, dtype=dtype))
