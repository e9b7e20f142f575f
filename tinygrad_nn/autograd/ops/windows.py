"""Sliding windows, on which convolution and pooling rest."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tinygrad_nn.arrays import Array, index_add
from tinygrad_nn.autograd.masking import only_where
from tinygrad_nn.autograd.registry import define


def _along(axis: int, *index: Any) -> tuple[Any, ...]:
    return (slice(None),) * axis + index


def _windows(x: Array, axis: int, size: int, stride: int, dilation: int) -> Array:
    every = sliding_window_view(x, (size - 1) * dilation + 1, axis=axis)
    every = every.transpose(*range(axis + 1), x.ndim, *range(axis + 1, x.ndim))
    return every[_along(axis, slice(None, None, stride), slice(None, None, dilation))]


def _fold(g: Array, y: Array, x: Array, axis: int, size: int, stride: int, dilation: int) -> Array:
    count = g.shape[axis]
    if stride == size and dilation == 1 and count * size == x.shape[axis]:
        return g.reshape(x.shape)  # the windows tile x
    total = np.zeros(x.shape, x.dtype)
    for offset in range(size):
        first = offset * dilation
        places = slice(first, first + (count - 1) * stride + 1, stride)
        total = index_add(total, _along(axis, places), g[_along(axis, slice(None), offset)])
    return total


#: Replaces an axis (counted from 0) by two: y[..., i, k, ...] = x[..., i · stride + k · dilation, ...].
windows = define("windows", _windows, _fold)


def _to_first_maximum(g: Array, y: Array, x: Array, axis: int) -> Array:
    size, restored = x.shape[axis], _along(axis, None)
    # Not argmax, which is many times slower along any axis but the last.
    earliness = np.arange(size, 0, -1, dtype=np.min_scalar_type(size))
    rank = ((x == y[restored]) | (x != x)) * earliness.reshape(size, *[1] * (x.ndim - axis - 1))
    return only_where(rank == rank.max(axis=axis, keepdims=True), g[restored])


#: The maximum along an axis (counted from 0). Of equal maxima, the first gets the whole gradient.
first_max = define("first_max", lambda x, axis: x.max(axis=axis), _to_first_maximum)
