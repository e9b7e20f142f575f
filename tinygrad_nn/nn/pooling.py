"""Pooling. A maximum or a sum over a rectangle is taken one axis at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Shape
from tinygrad_nn.autograd.ops.windows import first_max, windows
from tinygrad_nn.autograd.tensor import Tensor, wrap
from tinygrad_nn.nn.activations import floating
from tinygrad_nn.nn.arguments import per_axis
from tinygrad_nn.nn.module import Module
from tinygrad_nn.nn.sliding import Margins, batch_first, batch_last, check_room, padded, spans


class _Pool(Module):
    axes: int

    def __init__(self, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool) -> None:
        self.kernel_size = per_axis("kernel_size", kernel_size, self.axes)
        self.stride = self.kernel_size if stride is None else per_axis("stride", stride, self.axes)
        self.padding = per_axis("padding", padding, self.axes, least=0)
        self.dilation = per_axis("dilation", dilation, self.axes)
        self.ceil_mode = ceil_mode
        if any(2 * width > size for width, size in zip(self.padding, self.kernel_size)):
            raise ValueError(f"padding {padding} is more than half of the kernel size {kernel_size}")

    def _margins(self, space: Shape) -> Margins:
        """The padding, and with `ceil_mode` what a last window needs that starts inside the input."""
        margins = []
        reach = spans(self.kernel_size, self.dilation)
        for length, width, span, stride in zip(space, self.padding, reach, self.stride):
            extra = -(length + 2 * width - span) % stride
            wanted = self.ceil_mode and length + 2 * width + extra - span < length + width
            margins.append((width, width + extra * wanted))
        return margins

    def _slide(self, x: Tensor, reduce: Callable[..., Any]) -> Tensor:
        for k in reversed(range(self.axes)):  # last axis first, so that ties go by reading order
            geometry = {"size": self.kernel_size[k], "stride": self.stride[k], "dilation": self.dilation[k]}
            x = reduce(windows(x, axis=k + 1, **geometry), axis=k + 2)
        return x

    def _pool(self, x: Tensor, margins: Margins) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Any) -> Tensor:
        x = floating(x)
        inner, margins = batch_last(x, self.axes, self._title()), self._margins(x.shape[-self.axes :])
        check_room(self._title(), x, spans(self.kernel_size, self.dilation), margins)
        return batch_first(self._pool(inner, margins), x)


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: int | Shape,
        stride: int | Shape | None = None,
        padding: int | Shape = 0,
        dilation: int | Shape = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, dilation, ceil_mode)

    def _pool(self, x: Tensor, margins: Margins) -> Tensor:
        return self._slide(padded(x, margins, -np.inf), first_max)


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: int | Shape,
        stride: int | Shape | None = None,
        padding: int | Shape = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, 1, ceil_mode)
        self.count_include_pad = count_include_pad

    def _pool(self, x: Tensor, margins: Margins) -> Tensor:
        totals = self._slide(padded(x, margins, 0), np.sum)
        counted = self.padding if self.count_include_pad else (0,) * self.axes
        uncounted = [(before - width, after - width) for (before, after), width in zip(margins, counted)]
        if not any(map(any, uncounted)):
            return totals * (1 / math.prod(self.kernel_size))
        ones = np.ones((1, *[n + 2 * width for n, width in zip(x.shape[1:-1], counted)], 1), x.dtype)
        return totals / self._slide(padded(wrap(ones), uncounted, 0), np.sum)


class MaxPool1d(_MaxPool):
    """The largest value in each window of (batch, channels, length). `stride` defaults to the window's size.

    Of equal values, the first gets the gradient. `ceil_mode` keeps a last window that sticks out.

    >>> MaxPool1d(2)([[1, 5, 4, 2, 9]])
    Tensor([[5., 4.]])
    """

    axes = 1


class MaxPool2d(_MaxPool):
    """`MaxPool1d` along the last two axes of (batch, channels, height, width)."""

    axes = 2


class AvgPool1d(_AvgPool):
    """The mean of each window of (batch, channels, length). `stride` defaults to the window's size.

    Padding counts as zeros, unless `count_include_pad` is False.

    >>> AvgPool1d(2)([[1, 5, 4, 2, 9]])
    Tensor([[3., 3.]])
    """

    axes = 1


class AvgPool2d(_AvgPool):
    """`AvgPool1d` along the last two axes of (batch, channels, height, width)."""

    axes = 2


def max_pool1d(x: Any, *args: Any, **kwargs: Any) -> Tensor:
    """`MaxPool1d(*args, **kwargs)(x)`."""
    return MaxPool1d(*args, **kwargs).forward(x)


def max_pool2d(x: Any, *args: Any, **kwargs: Any) -> Tensor:
    """`MaxPool2d(*args, **kwargs)(x)`."""
    return MaxPool2d(*args, **kwargs).forward(x)


def avg_pool1d(x: Any, *args: Any, **kwargs: Any) -> Tensor:
    """`AvgPool1d(*args, **kwargs)(x)`."""
    return AvgPool1d(*args, **kwargs).forward(x)


def avg_pool2d(x: Any, *args: Any, **kwargs: Any) -> Tensor:
    """`AvgPool2d(*args, **kwargs)(x)`."""
    return AvgPool2d(*args, **kwargs).forward(x)
