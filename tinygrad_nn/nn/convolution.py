"""Convolution: the windows of the input become the columns of a matrix, and one product does the rest."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Shape
from tinygrad_nn.autograd.ops.windows import windows
from tinygrad_nn.autograd.tensor import Tensor, as_tensor
from tinygrad_nn.nn import init
from tinygrad_nn.nn.activations import floating
from tinygrad_nn.nn.arguments import one_of, per_axis, whole
from tinygrad_nn.nn.module import Module, Parameter
from tinygrad_nn.nn.sliding import Margins, batch_first, batch_last, check_room, layout, padded, spans


def _margins(padding: Any, reach: Shape, stride: Shape) -> Margins:
    if not isinstance(padding, str):
        return [(width, width) for width in per_axis("padding", padding, len(reach), least=0)]
    if one_of("padding", padding, "same", "valid") == "valid":
        return [(0, 0)] * len(reach)
    if max(stride) > 1:
        raise ValueError(f'padding="same" needs a stride of 1, got {stride}')
    return [((span - 1) // 2, span // 2) for span in reach]


def _convolve(
    title: str,
    axes: int,
    x: Any,
    weight: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
) -> Tensor:
    weight = floating(weight)
    if weight.ndim != axes + 2 or len(weight) % whole("groups", groups):
        raise ValueError(f"{title} with groups={groups} cannot take weights of shape {weight.shape}")
    x, filters, channels, size = as_tensor(x, weight.dtype), len(weight), weight.shape[1], weight.shape[2:]
    if x.shape[-axes - 1 : -axes] != (channels * groups,):
        raise ValueError(f"{title} takes shape {layout(axes, channels * groups)}, got shape {x.shape}")
    stride, dilation = per_axis("stride", stride, axes), per_axis("dilation", dilation, axes)
    margins = _margins(padding, spans(size, dilation), stride)
    check_room(title, x, spans(size, dilation), margins)

    patches = padded(batch_last(x, axes, title), margins, 0)
    for k in range(axes):
        patches = windows(patches, axis=2 * k + 1, size=size[k], stride=stride[k], dilation=dilation[k])
    # From (channel, row, row in window, column, column in window, example) to what a filter covers first.
    patches = patches.transpose(*range(0, patches.ndim, 2), *range(1, patches.ndim, 2))
    places, covered = patches.shape[axes + 1 :], channels * math.prod(size)
    stack = (groups,) * (groups > 1)
    y = weight.reshape(*stack, filters // groups, covered) @ patches.reshape(
        *stack, covered, math.prod(places)
    )
    if bias is not None:
        y = y + as_tensor(bias, weight.dtype).reshape(*y.shape[:-1], 1)
    return batch_first(y.reshape(filters, *places), x)


def conv1d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """`Conv1d` with these weights, of shape (out_channels, in_channels / groups, size).

    >>> conv1d([[1, 4, 9, 16]], [[[-1, 1]]])
    Tensor([[3., 5., 7.]])
    """
    return _convolve("conv1d", 1, x, weight, bias, stride, padding, dilation, groups)


def conv2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """`Conv2d` with these weights, of shape (out_channels, in_channels / groups, height, width)."""
    return _convolve("conv2d", 2, x, weight, bias, stride, padding, dilation, groups)


class _Convolution(Module):
    axes: int
    _optional = ("bias",)

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Shape,
        stride: int | Shape = 1,
        padding: int | Shape | str = 0,
        dilation: int | Shape = 1,
        groups: int = 1,
        bias: bool = True,
        dtype: Any = np.float32,
    ) -> None:
        self.in_channels = whole("in_channels", in_channels)
        self.out_channels = whole("out_channels", out_channels)
        self.kernel_size = per_axis("kernel_size", kernel_size, self.axes)
        self.stride = per_axis("stride", stride, self.axes)
        self.padding = (
            padding if isinstance(padding, str) else per_axis("padding", padding, self.axes, least=0)
        )
        self.dilation = per_axis("dilation", dilation, self.axes)
        self.groups = whole("groups", groups)
        _margins(padding, self.kernel_size, self.stride)  # refuses a bad padding now, not at the first call
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"groups={groups} must divide both {in_channels} and {out_channels} channels")
        self.weight = Parameter(np.zeros((out_channels, in_channels // groups, *self.kernel_size), dtype))
        self.bias = Parameter(np.zeros(out_channels, dtype)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new weights, uniform in ±1/√(the number of inputs that a filter covers)."""
        init.by_fan_in(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def forward(self, x: Any) -> Tensor:
        settings = self.stride, self.padding, self.dilation, self.groups
        return _convolve(self._title(), self.axes, x, self.weight, self.bias, *settings)


class Conv1d(_Convolution):
    """y[n, o, i] = b[o] + Σ W[o, c, k] x[n, c, i · stride + k · dilation − padding], summed over c and k.

    From (batch, in_channels, length) to (batch, out_channels, new length). `padding` may be "same" or
    "valid". With `groups`, each share of the filters sees only its own share of the channels.

    >>> Conv1d(2, 8, 3)(np.zeros((5, 2, 10))).shape
    (5, 8, 8)
    """

    axes = 1


class Conv2d(_Convolution):
    """`Conv1d` along two axes: from (batch, in_channels, height, width) to (batch, out_channels, ...).

    Size, stride, padding and dilation are each one number, or a pair for height and width.

    >>> Conv2d(1, 6, 5, stride=2, padding=2)(np.zeros((4, 1, 28, 28))).shape
    (4, 6, 14, 14)
    """

    axes = 2
