"""Convolution arithmetic, one axis at a time."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from schemas.errors import InvalidInput
from schemas.tensors import Array

AxisPadding = int | list[int] | Literal["valid", "same", "full"]


@dataclass(frozen=True)
class Window:
    """A kernel sliding along one axis. A transposed one writes where a plain one reads, and its padding crops."""

    kernel: int
    stride: int = 1
    dilation: int = 1
    padding: tuple[int, int] = (0, 0)
    ceil_mode: bool = False
    transposed: bool = False
    output_padding: int = 0

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1


def pad(window: Window, padding: AxisPadding, size: int) -> Window:
    """Give a window its padding in numbers, for an input of this size.

    >>> pad(Window(kernel=7, stride=2), "same", 224).padding
    (2, 3)
    """
    match padding:
        case int():
            return replace(window, padding=(padding, padding))
        case list():
            return replace(window, padding=(padding[0], padding[1]))
        case "valid":
            return window
        case "full":
            return replace(window, padding=(window.span - 1, window.span - 1))
    if window.transposed:
        total = window.span - window.stride
        window = replace(window, output_padding=max(-total, 0))  # a kernel shorter than its stride falls short
    else:
        total = (-(-size // window.stride) - 1) * window.stride + window.span - size
        window = replace(window, ceil_mode=False)  # the size is already rounded up
    total = max(total, 0)
    return replace(window, padding=(total // 2, total - total // 2))


def count_outputs(size: Any, window: Window) -> Any:
    """floor((W + P − span) / S) + 1, or its inverse for a transposed window. Unchecked, so it works on arrays too."""
    if window.transposed:
        return (size - 1) * window.stride + window.span + window.output_padding - sum(window.padding)
    return (size + sum(window.padding) - window.span + (window.stride - 1) * window.ceil_mode) // window.stride + 1


def output_size(size: int, window: Window) -> int:
    """Count the places where a window fits.

    >>> output_size(224, Window(kernel=7, stride=2, padding=(3, 3)))
    112
    """
    count: int = count_outputs(size, window)
    padding = sum(window.padding)
    if count < 1 and window.transposed:
        raise InvalidInput(
            f"the padding crops {padding} cells from an output of {count + padding}; pad less", "/padding"
        )
    if count < 1:
        detail = f"the kernel spans {window.span} but the padded input is {size + padding}; pad more or shrink it"
        raise InvalidInput(detail, "/kernel_size")
    if window.ceil_mode and (count - 1) * window.stride >= size + window.padding[0]:
        return count - 1  # torch drops a last window that starts past the input
    return count


def reach(count: int, window: Window) -> int:
    """How many cells, from the input's first, `count` windows extend over."""
    return (count - 1) * window.stride + window.span - window.padding[0]


def _last_contacts(cells: int, count: int, window: Window) -> tuple[Array, Array]:
    """For each tap that ever lands on one of `cells`: the last window where it does, and on which cell."""
    offsets = np.arange(window.kernel) * window.dilation - window.padding[0]
    windows = np.minimum((cells - 1 - offsets) // window.stride, count - 1)
    landings = windows * window.stride + offsets
    inside = (windows >= 0) & (landings >= 0)
    return windows[inside], landings[inside]


def unused(size: int, window: Window) -> int:
    """Count the trailing inputs that have no effect on any output.

    >>> unused(6, Window(kernel=3, stride=2))
    1
    """
    if window.stride == window.dilation == 1 and not window.transposed:
        return 0
    outputs = output_size(size, window)
    used = _last_contacts(outputs, size, window)[0] if window.transposed else _last_contacts(size, outputs, window)[1]
    return size - 1 - int(used.max(initial=-1))


def has_window_of_padding(size: int, window: Window) -> bool:
    """Whether some window touches no input. The backward pass of such a max pool corrupts torch's heap."""
    count, before = output_size(size, window), window.padding[0]
    if window.span <= before or (count - 1) * window.stride - before >= size:
        return True
    if window.dilation <= size or not before:
        return False
    # The input is narrow enough to fall between two taps. Where it falls repeats after `dilation` windows.
    starts = np.arange(min(count, window.dilation)) * window.stride - before
    return bool((starts % window.dilation >= size).any())
