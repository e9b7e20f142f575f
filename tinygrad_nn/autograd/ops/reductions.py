"""Sums, products and extremes over axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tinygrad_nn.arrays import Array
from tinygrad_nn.autograd.masking import mask_along_axis, mask_elements
from tinygrad_nn.autograd.op import Op
from tinygrad_nn.autograd.registry import define, implements, operand

Axis: TypeAlias = int | tuple[int, ...] | None


def axes_of(x: Array, axis: Axis) -> tuple[int, ...]:
    """The axes that a reduction runs over, counted from 0."""
    return tuple(range(x.ndim)) if axis is None or not x.ndim else normalize_axis_tuple(axis, x.ndim)


def with_axes(reduced: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """Put back the axes that a reduction of `x` removed, with length 1."""
    if keepdims or axis is None:
        return reduced
    axes = axes_of(x, axis)
    return reduced.reshape([1 if k in axes else n for k, n in enumerate(x.shape)])


def count(x: Array, axis: Axis) -> int:
    """How many elements go into each result of a reduction."""
    return x.size if axis is None else math.prod([x.shape[k] for k in axes_of(x, axis)])


_sum = define(
    "sum",
    lambda x, axis, keepdims: x.sum(axis=axis, keepdims=keepdims),
    lambda g, y, x, axis, keepdims: with_axes(g, x, axis, keepdims),
)

#: scale · Σ x over the elements where a mask of the same shape is true. The scale is a plain number.
masked_sum = define(
    "masked_sum",
    lambda x, mask, scale, axis: np.where(mask, x, 0).sum(axis=axis) * scale,
    lambda g, y, x, mask, scale, axis: np.where(mask, with_axes(g * scale, x, axis, False), 0),
    None,
    None,
)

#: scale · Σ x² over all elements. The scale is a plain number.
sum_of_squares = define(
    "sum_of_squares",
    lambda x, scale: (x * x).sum() * scale,
    lambda g, y, x, scale: (g * (2 * scale)) * x,
    None,
    mask=mask_elements,
)


def _selected(a: Array, where: Array, neutral: Any, dtype: Any = None) -> Array:
    """The elements that a reduction takes in, and in place of the others one that changes nothing."""
    a = operand(a) if dtype is None else operand(a).astype(dtype, copy=False)
    return a if where is True else np.where(where, a, np.array(neutral, a.dtype))


def _reduction(reduce: Callable[..., Array], ufunc: np.ufunc) -> Callable[..., Array]:
    """NumPy's keywords around `reduce(a, axis=, keepdims=)`."""

    def reduction(
        a: Array,
        axis: Axis = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Array = True,
    ) -> Array:
        total = reduce(_selected(a, where, ufunc.identity, dtype), axis=axis, keepdims=keepdims)
        total = total if initial is None else ufunc(total, initial)
        return total if dtype is None else total.astype(dtype, copy=False)

    return reduction


sum = implements(np.sum, (np.add, "reduce"))(_reduction(_sum, np.add))


def number_selected(a: Array, axis: Axis, keepdims: bool, where: Array, dtype: Any) -> Array:
    if where is True:
        return count(a, axis)
    return np.broadcast_to(where, a.shape).astype(dtype).sum(axis=axis, keepdims=keepdims)


@implements(np.mean)
def mean(
    a: Array, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False, where: Array = True
) -> Array:
    a = operand(a)
    if dtype is None and a.dtype == np.float16:  # the sum would overflow
        return mean(a, axis, np.float32, keepdims=keepdims, where=where).astype(np.float16)
    if dtype is None and a.dtype.kind != "f":
        dtype = np.float64
    total = sum(a, axis, dtype, keepdims=keepdims, where=where)
    average = total / number_selected(a, axis, keepdims, where, total.dtype)
    return average if dtype is None else average.astype(dtype, copy=False)


def _shared_by_ties(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool, **_: Any) -> Array:
    chosen = (x == with_axes(y, x, axis, keepdims)) | (x != x)
    ties = chosen.astype(g.dtype).sum(axis=axis, keepdims=True)
    return np.where(chosen, with_axes(g, x, axis, keepdims) / np.maximum(ties, 1), 0)


_max = define("max", lambda x, **options: x.max(**options), _shared_by_ties, selects=True)
_min = define("min", lambda x, **options: x.min(**options), _shared_by_ties, selects=True)


def _extreme(op: Op) -> Callable[..., Array]:
    def extreme(
        a: Array, axis: Axis = None, *, keepdims: bool = False, initial: Any = None, where: Array = True
    ) -> Array:
        """Equal extremes share the gradient."""
        if where is not True and initial is None:
            raise ValueError(f"{op.name} with where= needs initial= too")
        return op(_selected(a, where, initial), axis=axis, keepdims=keepdims, initial=initial)

    return extreme


implements(np.max, np.amax, (np.maximum, "reduce"))(_extreme(_max))
implements(np.min, np.amin, (np.minimum, "reduce"))(_extreme(_min))

# Running sums and products. No rule divides by an element, so zeros are no special case at any order.


def _shifted(x: Array, axis: int, steps: int, fill: int) -> Array:
    """`x` moved `steps` places along an axis, towards its end if that is positive, and filled up."""
    length = x.shape[axis]
    gap = np.full((*x.shape[:axis], min(abs(steps), length), *x.shape[axis + 1 :]), fill, x.dtype)
    kept = x[(slice(None),) * axis + (slice(None, -steps) if steps > 0 else slice(-steps, None),)]
    return np.concatenate([gap, kept] if steps > 0 else [kept, gap], axis)


def _cumprod_rule(g: Array, y: Array, x: Array, axis: int) -> Array:
    # xᵢ gets yᵢ₋₁ sᵢ, where sᵢ = gᵢ + xᵢ₊₁ sᵢ₊₁. Each round doubles the number of terms in s.
    factors, reach = _shifted(x, axis, -1, 0), 1
    while reach < x.shape[axis]:
        g = g + factors * _shifted(g, axis, -reach, 0)
        factors, reach = factors * _shifted(factors, axis, -reach, 0), reach * 2
    return _shifted(y, axis, 1, 1) * g


def _product_of_others(g: Array, y: Array, x: Array, axis: int) -> Array:
    before = _shifted(_cumprod(x, axis=axis), axis, 1, 1)
    after = _shifted(np.flip(_cumprod(np.flip(x, axis), axis=axis), axis), axis, -1, 1)
    return g * before * after


_cumsum: Op = define(
    "cumsum",
    lambda x, axis: np.cumsum(x, axis),
    lambda g, y, x, axis: np.flip(_cumsum(np.flip(g, axis), axis=axis), axis),
)
_cumprod = define(
    "cumprod",
    lambda x, axis: np.cumprod(x, axis),
    _cumprod_rule,
    mask=mask_along_axis,
)
_prod = define(
    "prod", lambda x, axis: x.prod(axis=axis, keepdims=True), _product_of_others, mask=mask_elements
)


def _running(op: Op) -> Callable[..., Array]:
    def running(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
        a = _selected(a, True, None, dtype)
        a = a.reshape(-1) if axis is None or not a.ndim else a
        result = op(a, axis=normalize_axis_index(axis or 0, a.ndim))
        return result if dtype is None else result.astype(dtype, copy=False)

    return running


implements(np.cumsum, (np.add, "accumulate"))(_running(_cumsum))
implements(np.cumprod, (np.multiply, "accumulate"))(_running(_cumprod))


def _product(a: Array, axis: Axis, keepdims: bool) -> Array:
    axes = axes_of(a, axis)
    shape = [1 if k in axes else n for k, n in enumerate(a.shape) if keepdims or k not in axes]
    return _prod(merged(a, axes), axis=a.ndim - len(axes)).reshape(shape).copy()


implements(np.prod, (np.multiply, "reduce"))(_reduction(_product, np.multiply))


def merged(a: Array, axes: tuple[int, ...]) -> Array:
    """`a` with these axes joined into one, at the end."""
    others = [k for k in range(a.ndim) if k not in axes]
    return a.transpose([*others, *axes]).reshape([*[a.shape[k] for k in others], count(a, axes)])
