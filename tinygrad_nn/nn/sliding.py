"""What convolution and pooling share: the memory order they work in, and the geometry of their windows.

Users' arrays are (batch, channels, *space). Inside, the batch comes last, so that however small a window or
an image is, each copy, sum and maximum runs along contiguous memory. Results are handed back as transposed
views, and elementwise ops keep the memory order, so the next such layer has nothing to rearrange.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tinygrad_nn.arrays import Shape
from tinygrad_nn.autograd.tensor import Tensor, wrap

#: How much is added before and after, for each axis of space.
Margins: TypeAlias = Sequence[tuple[int, int]]


def layout(axes: int, channels: int | str = "channels") -> str:
    """The shape of a batch, for error messages."""
    return f"(batch, {channels}, {'length' if axes == 1 else 'height, width'})"


def batch_last(x: Tensor, axes: int, title: str) -> Tensor:
    """From (batch, channels, *space), or one example without a batch axis, to (channels, *space, batch)."""
    if x.ndim == axes + 1:
        return x.reshape(*x.shape, 1)
    if x.ndim != axes + 2:
        raise ValueError(f"{title} takes shape {layout(axes)}, got shape {x.shape}")
    x = x.transpose(*range(1, x.ndim), 0)
    return x.ravel().reshape(x.shape)  # copies only if memory is not in this order yet


def batch_first(y: Tensor, x: Tensor) -> Tensor:
    """Undo `batch_last(x)` on the result `y`."""
    return y.transpose(-1, *range(y.ndim - 1)) if x.ndim == y.ndim else y.reshape(y.shape[:-1])


def padded(x: Any, margins: Margins, fill: float) -> Any:
    """(channels, *space, batch) with a border of `fill` around the space."""
    for axis, widths in enumerate(margins, start=1):
        if any(widths):
            before, after = (
                wrap(np.full((*x.shape[:axis], width, *x.shape[axis + 1 :]), fill, x.dtype))
                for width in widths
            )
            x = np.concatenate([before, x, after], axis)
    return x


def spans(size: Shape, dilation: Shape) -> Shape:
    """How far a window reaches along each axis."""
    return tuple((n - 1) * gap + 1 for n, gap in zip(size, dilation))


def check_room(title: str, x: Tensor, reach: Shape, margins: Margins) -> None:
    space = x.shape[-len(reach) :]
    if any(length + sum(widths) < span for length, widths, span in zip(space, margins, reach)):
        raise ValueError(f"{title} has a window of {reach}, which does not fit an input of shape {x.shape}")
