"""Dropout that costs a CPU less than the layer before it. torch's draws a random number for each value."""

import torch
from torch import nn

RATES = (0.001, 0.999)  # those that 16 random bits can stand for


def dropout_mask(x: torch.Tensor, p: float) -> torch.Tensor:
    """0 with chance `p`, else 1 / (1 − p). Each draw of 64 bits decides for four values."""
    mask, count = torch.empty_like(x), x.numel()
    bits = x.new_empty((count + 3) // 4, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)[:count]
    kept = bits.clamp_(threshold := round(p * 2**16) - 2**15 - 1, threshold + 1).sub_(threshold)  # vectorized, unlike >
    mask.as_strided([count], [1]).copy_(kept)
    return mask.mul_(1 / (1 - p))


class QuickDropout(nn.Dropout):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * dropout_mask(x, self.p) if self.training and x.is_cpu else super().forward(x)
