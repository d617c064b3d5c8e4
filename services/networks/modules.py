"""The modules that torch lacks. Export copies classes from here, so this file imports only torch.

Those with weights extend torch's classes rather than wrap them, so that the weights keep torch's names.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional


class Reshape(nn.Module):
    """Gives each sample another shape."""

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.reshape(x.shape[0], *self.shape)


class Permute(nn.Module):
    """Reorders the axes."""

    def __init__(self, dims: Sequence[int]) -> None:
        super().__init__()
        self.dims = dims

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(*self.dims)


class Padded(nn.Module):
    """Pads the input of a pool that can only pad evenly. `sides` runs from the last axis, as in `functional.pad`."""

    def __init__(self, layer: nn.Module, sides: Sequence[int], value: float = 0.0) -> None:
        super().__init__()
        self.layer, self.sides, self.value = layer, sides, value

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        output: torch.Tensor = self.layer(functional.pad(x, self.sides, value=self.value))
        return output


class PaddedMean(Padded):
    """An unevenly padded average pool that doesn't count its padding."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x) / super().forward(torch.ones_like(x))


class UnevenConv(nn.Module):
    """Lets a convolution pad unevenly, or a transposed one crop so. `sides` runs from the last axis."""

    def __init__(self, *args: Any, sides: Sequence[int], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.sides = sides

    def forward(self, x: torch.Tensor) -> Any:
        if self.transposed:
            return functional.pad(super().forward(x), [-cells for cells in self.sides])
        mode = "constant" if self.padding_mode == "zeros" else str(self.padding_mode)
        return super().forward(functional.pad(x, self.sides, mode))


class UnevenConv1d(UnevenConv, nn.Conv1d):
    """A `Conv1d` whose padding differs between the sides."""


class UnevenConv2d(UnevenConv, nn.Conv2d):
    """A `Conv2d` whose padding differs between the sides."""


class UnevenConv3d(UnevenConv, nn.Conv3d):
    """A `Conv3d` whose padding differs between the sides."""


class UnevenConvTranspose1d(UnevenConv, nn.ConvTranspose1d):  # type: ignore[misc]
    """A `ConvTranspose1d` whose padding differs between the sides."""


class UnevenConvTranspose2d(UnevenConv, nn.ConvTranspose2d):  # type: ignore[misc]
    """A `ConvTranspose2d` whose padding differs between the sides."""


class UnevenConvTranspose3d(UnevenConv, nn.ConvTranspose3d):  # type: ignore[misc]
    """A `ConvTranspose3d` whose padding differs between the sides."""


class TextbookBatchNorm(nn.BatchNorm1d):
    """Batch norm of any rank that divides by √var + ε, where torch's divides by √(var + ε)."""

    def __init__(self, num_features: int, eps: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(num_features, **kwargs)
        self.outside_eps = eps

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        flat = x.unsqueeze(-1).flatten(2)  # [batch, channels, positions]
        if self.training:
            with torch.no_grad():
                super().forward(flat)  # for torch's update of the running statistics
        if not flat.numel():
            return x
        if self.training or self.running_mean is None or self.running_var is None:
            std, mean = torch.std_mean(flat, dim=(0, 2), correction=0)
        else:
            std, mean = self.running_var.sqrt(), self.running_mean
        flat = (flat - mean[:, None]) / (std[:, None] + self.outside_eps)
        if self.weight is not None:
            flat = flat * self.weight[:, None]
        if self.bias is not None:
            flat = flat + self.bias[:, None]
        return flat.reshape(x.shape)


class Recurrent(nn.RNNBase):
    """Makes a recurrent layer give one tensor: every step or, with `last`, the top layer's final state."""

    def __init__(self, *args: Any, last: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, batch_first=True, **kwargs)  # type: ignore[misc]
        self.last = last

    def forward(self, x: torch.Tensor, kept: torch.Tensor | None = None) -> Any:
        """`kept`, [batch, steps], marks the steps to read. The others are skipped, and their outputs are 0."""
        if kept is None or kept.shape != x.shape[:2] or x.shape[0] == 0:
            return self.run(x)[0]
        order = (~kept).long().mul(x.shape[1]).add(torch.arange(x.shape[1], device=x.device)).argsort(1)
        lengths = kept.sum(1, keepdim=True)
        forward_steps, backward_steps = self._run_within(self._take(x, order), lengths)
        if not self.last:
            steps = torch.cat([forward_steps, *backward_steps], dim=2)
            return self._take(steps, order.argsort(1)) * kept.unsqueeze(-1)
        finals = [self._take(forward_steps, (lengths - 1).clamp(min=0)), *(steps[:, :1] for steps in backward_steps)]
        return torch.cat(finals, dim=2).squeeze(1) * (lengths > 0)

    def _run_within(self, x: torch.Tensor, lengths: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """The top layer's steps, forward and perhaps backward, for rows whose padding comes last.

        Packing the rows would wait for the device, and can't be exported.
        """
        if not self.bidirectional:
            return super().forward(x)[0], []
        mirrored = (lengths - 1 - torch.arange(x.shape[1], device=x.device)) % x.shape[1]
        for layer in range(self.num_layers):
            forward_steps = self._one_way(x, 2 * layer)
            backward_steps = self._take(self._one_way(self._take(x, mirrored), 2 * layer + 1), mirrored)
            x = functional.dropout(torch.cat([forward_steps, backward_steps], dim=2), self.dropout, self.training)
        return forward_steps, [backward_steps]

    @staticmethod
    def _take(x: torch.Tensor, steps: torch.Tensor) -> torch.Tensor:
        return x.gather(1, steps.unsqueeze(-1).expand(-1, -1, x.shape[2]))

    def _one_way(self, x: torch.Tensor, index: int) -> torch.Tensor:
        """One direction of one layer."""
        h, c = (x.new_zeros(1, x.shape[0], size) for size in (self.proj_size or self.hidden_size, self.hidden_size))
        cell, state = getattr(torch, self.mode.lower()), (h, c) if self.mode == "LSTM" else h
        steps: torch.Tensor = cell(x, state, self.all_weights[index], self.bias, 1, 0.0, self.training, False, True)[0]
        return steps

    def run(self, x: Any, state: Any = None) -> tuple[Any, Any]:
        """The output, and the state after the last step."""
        steps, state = super().forward(x, state)
        if not self.last:
            return steps, state
        final = state[0] if isinstance(state, tuple) else state
        return torch.cat([final[-2], final[-1]], dim=1) if self.bidirectional else final[-1], state


class RNN(Recurrent, nn.RNN):  # type: ignore[misc]
    """torch's RNN, batch first, with one output."""


class LSTM(Recurrent, nn.LSTM):  # type: ignore[misc]
    """torch's LSTM, batch first, with one output."""


class GRU(Recurrent, nn.GRU):  # type: ignore[misc]
    """torch's GRU, batch first, with one output."""


class SelfAttention(nn.MultiheadAttention):
    """Attention of [batch, steps, features] to itself."""

    def __init__(self, *args: Any, is_causal: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, batch_first=True, **kwargs)  # type: ignore[misc]
        self.is_causal = is_causal

    def forward(self, x: torch.Tensor) -> torch.Tensor:  # type: ignore[override]
        steps = x.shape[1]
        mask = x.new_ones(steps, steps, dtype=torch.bool).triu(1) if self.is_causal else None
        # torch's faster causal kernel would also hide the extra keys.
        plainly_causal = self.is_causal and self.bias_k is None and not self.add_zero_attn
        return super().forward(x, x, x, need_weights=False, attn_mask=mask, is_causal=plainly_causal)[0]


class PositionalEmbedding(nn.Module):
    """Adds a learned vector to each step of [batch, steps, features]."""

    def __init__(self, max_length: int, embedding_dim: int, dtype: torch.dtype | None = None) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(max_length, embedding_dim, dtype=dtype))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.weight[: x.shape[1]]


class Branches(nn.ModuleList):
    """Gives the same input to each of its modules, and joins their outputs."""

    def __init__(self, *branches: nn.Module) -> None:
        super().__init__(branches)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.join(x, [branch(x) for branch in self])

    def join(self, x: torch.Tensor, outputs: list[torch.Tensor]) -> torch.Tensor:
        raise NotImplementedError


class Residual(Branches):
    """The first module's output plus the input, or plus the second module's output if there is one."""

    def join(self, x: torch.Tensor, outputs: list[torch.Tensor]) -> torch.Tensor:
        return outputs[0] + (outputs[1] if len(outputs) > 1 else x)


class Concat(Branches):
    """The outputs of its modules, side by side along `dim`."""

    def __init__(self, *branches: nn.Module, dim: int = 1) -> None:
        super().__init__(*branches)
        self.dim = dim

    def join(self, x: torch.Tensor, outputs: list[torch.Tensor]) -> torch.Tensor:
        return torch.cat(outputs, self.dim)


class SkipPadding(nn.Sequential):
    """A sequence of layers whose recurrent layers skip an earlier embedding's padding."""

    def forward(self, x: torch.Tensor) -> Any:
        return self._run(self, x, None)[0]

    def _run(self, module: nn.Module, x: torch.Tensor, kept: torch.Tensor | None) -> tuple[Any, torch.Tensor | None]:
        if isinstance(module, nn.Sequential):
            for layer in module:
                x, kept = self._run(layer, x, kept)
            return x, kept
        if isinstance(module, Branches):
            outputs, masks = zip(*(self._run(branch, x, kept) for branch in module), strict=True)
            return module.join(x, list(outputs)), next((mask for mask in masks if mask is not None), None)
        if isinstance(module, nn.Embedding) and module.padding_idx is not None:
            kept = x != module.padding_idx
        return module(x, kept) if isinstance(module, Recurrent) else module(x), kept
