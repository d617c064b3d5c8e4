"""The modules that torch lacks. This file imports only torch, so that it can be copied next to a network."""

from collections.abc import Iterator, Sequence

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
    """Pads the input of a layer that can only pad evenly. `padding` runs from the last axis, as in `functional.pad`."""

    def __init__(self, layer: nn.Module, padding: Sequence[int], mode: str = "constant", value: float = 0.0) -> None:
        super().__init__()
        self.layer, self.padding, self.mode, self.value = layer, padding, mode, value

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        output: torch.Tensor = self.layer(functional.pad(x, self.padding, self.mode, self.value))
        return output


class PaddedMean(Padded):
    """An unevenly padded average pool that doesn't count its padding."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x) / super().forward(torch.ones_like(x))


class Cropped(nn.Module):
    """Crops the output of a transposed convolution unevenly. `cropping` runs from the last axis."""

    def __init__(self, layer: nn.Module, cropping: Sequence[int]) -> None:
        super().__init__()
        self.layer, self.cropping = layer, cropping

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.pad(self.layer(x), [-cells for cells in self.cropping])


class TextbookBatchNorm(nn.BatchNorm1d):
    """Batch norm of any rank that divides by √var + ε, where torch's divides by √(var + ε)."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(
            num_features, momentum=momentum, affine=affine, track_running_stats=track_running_stats, dtype=dtype
        )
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
        if self.affine:
            flat = flat * self.weight[:, None] + self.bias[:, None]
        return flat.reshape(x.shape)


class Recurrent(nn.Module):
    """Makes a recurrent layer give one tensor: every step, or the top layer's final state with directions joined."""

    def __init__(self, layer: nn.RNNBase, last: bool = False) -> None:
        super().__init__()
        self.layer, self.last = layer, last

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.run(x)[0]

    def run(self, x: torch.Tensor, state: torch.Tensor | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """The output, and the state after the last step."""
        steps, final = self.layer(x, state)
        return self._top(final) if self.last else steps, final

    def last_over(self, x: torch.Tensor, kept: torch.Tensor) -> torch.Tensor:
        """The final state over only the steps that `kept`, [batch, steps], marks."""
        kept_first = kept.argsort(dim=1, descending=True, stable=True)
        x = x.gather(1, kept_first.unsqueeze(-1).expand_as(x))
        lengths = kept.sum(1)
        packed = nn.utils.rnn.pack_padded_sequence(
            x, lengths.clamp(min=1).cpu(), batch_first=True, enforce_sorted=False
        )
        return self._top(self.layer(packed)[1]) * (lengths > 0).unsqueeze(-1)

    def _top(self, final: torch.Tensor) -> torch.Tensor:
        return torch.cat([final[-2], final[-1]], dim=1) if self.layer.bidirectional else final[-1]


class SkipPadding(nn.Sequential):
    """A sequence of layers that keeps an embedding's padding out of a later recurrent layer's final state."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        kept = None
        for layer in _leaves(self):
            if isinstance(layer, nn.Embedding) and layer.padding_idx is not None:
                kept = x != layer.padding_idx
            if (
                isinstance(layer, Recurrent)
                and layer.last
                and kept is not None
                and kept.shape == x.shape[:2]
                and len(x)
            ):
                x = layer.last_over(x, kept)
            else:
                x = layer(x)
        return x


def _leaves(module: nn.Module) -> Iterator[nn.Module]:
    if isinstance(module, nn.Sequential):
        for layer in module:
            yield from _leaves(layer)
    else:
        yield module
