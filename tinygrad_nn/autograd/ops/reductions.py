"""Sums, means and extremes over axes."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tinygrad_nn.arrays import Array
from tinygrad_nn.autograd.registry import define, implements

Axis: TypeAlias = int | tuple[int, ...] | None


def with_axes(reduced: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """Put back the axes that a reduction of `x` removed, with length 1."""
    if keepdims or axis is None:
        return reduced
    axes = normalize_axis_tuple(axis, x.ndim)
    return reduced.reshape([1 if k in axes else n for k, n in enumerate(x.shape)])


def count(x: Array, axis: Axis) -> int:
    """How many elements go into each result of a reduction."""
    return x.size if axis is None else int(np.prod([x.shape[k] for k in normalize_axis_tuple(axis, x.ndim)]))


_sum = define(
    "sum",
    lambda x, axis, keepdims: x.sum(axis=axis, keepdims=keepdims),
    lambda g, y, x, axis, keepdims: with_axes(g, x, axis, keepdims),
)

#: Σ x over the elements where a mask of the same shape is true.
masked_sum = define(
    "masked_sum",
    lambda x, mask, axis: np.where(mask, x, 0).sum(axis=axis),
    lambda g, y, x, mask, axis: np.where(mask, with_axes(g, x, axis, False), 0),
    None,
)

#: Σ x² over all elements.
sum_of_squares = define("sum_of_squares", lambda x: (x * x).sum(), lambda g, y, x: (g * 2) * x)


@implements(np.sum)
def sum(a: Array, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    total = _sum(a if dtype is None else a.astype(dtype), axis=axis, keepdims=keepdims)
    return total if dtype is None else total.astype(dtype, copy=False)


@implements(np.mean)
def mean(a: Array, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    if dtype is None and a.dtype.kind != "f":
        dtype = np.float64
    return sum(a, axis, dtype, keepdims=keepdims) / count(a, axis)


def _shared_by_ties(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool, **_: Any) -> Array:
    chosen = (x == with_axes(y, x, axis, keepdims)) | (x != x)
    ties = chosen.astype(g.dtype).sum(axis=axis, keepdims=True)
    return np.where(chosen, with_axes(g, x, axis, keepdims) / np.maximum(ties, 1), 0)


_max = define("max", lambda x, **options: x.max(**options), _shared_by_ties, selects=True)
_min = define("min", lambda x, **options: x.min(**options), _shared_by_ties, selects=True)


@implements(np.max, np.amax)
def max(a: Array, axis: Axis = None, *, keepdims: bool = False, initial: float | None = None) -> Array:
    """Equal maxima share the gradient."""
    return _max(a, axis=axis, keepdims=keepdims, initial=initial)


@implements(np.min, np.amin)
def min(a: Array, axis: Axis = None, *, keepdims: bool = False, initial: float | None = None) -> Array:
    """Equal minima share the gradient."""
    return _min(a, axis=axis, keepdims=keepdims, initial=initial)
