"""Averages, spreads and quantiles. All of it is composed from other ops."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array, check
from tinygrad_nn.autograd.ops.reductions import Axis, axes_of, merged, number_selected, with_axes
from tinygrad_nn.autograd.ops.ufuncs import root
from tinygrad_nn.autograd.registry import floating, implements, operand


@implements(np.var)
def var(
    a: Array,
    axis: Axis = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Array = True,
    correction: float | None = None,
) -> Array:
    a = floating(a) if dtype is None else operand(a).astype(dtype)
    deviations = a - np.mean(a, axis, keepdims=True, where=where)
    freedom = number_selected(a, axis, keepdims, where, a.dtype) - (
        ddof if correction is None else correction
    )
    total = np.sum(deviations * deviations, axis, keepdims=keepdims, where=where)
    return total / (max(freedom, 0) if where is True else np.maximum(freedom, 0))


@implements(np.std)
def std(a: Array, *args: Any, **options: Any) -> Array:
    """Where all elements are equal, the gradient is zero."""
    return root(var(a, *args, **options), degree=2)


@implements(np.average)
def average(
    a: Array, axis: Axis = None, weights: Array = None, returned: bool = False, *, keepdims: bool = False
) -> Array:
    a = floating(a)
    weights = np.ones(a.shape, a.dtype) if weights is None else operand(weights)
    if weights.shape != a.shape:
        axes = axes_of(a, axis)
        if axis is None or weights.shape != tuple(a.shape[k] for k in axes):
            raise ValueError(f"weights of shape {weights.shape} do not fit axis {axis} of shape {a.shape}")
        shape = [n if k in axes else 1 for k, n in enumerate(a.shape)]
        weights = np.broadcast_to(weights.transpose(np.argsort(axes).tolist()).reshape(shape), a.shape)
    total = np.sum(a * weights, axis, keepdims=keepdims)
    scale = np.sum(weights, axis, total.dtype, keepdims=keepdims)
    check(scale != 0, "the weights sum to zero", error=ZeroDivisionError)
    return (total / scale, scale) if returned else total / scale


@implements(np.ptp)
def ptp(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


def _skipping_nan(function: Any) -> Any:
    return lambda a, *args, **options: function(a, *args, where=a == a, **options)


implements(np.nansum)(_skipping_nan(np.sum))
implements(np.nanprod)(_skipping_nan(np.prod))
implements(np.nanmean)(_skipping_nan(np.mean))
implements(np.nanvar)(_skipping_nan(np.var))
implements(np.nanstd)(_skipping_nan(np.std))


def _extreme_skipping_nan(function: Any, neutral: float) -> Any:
    def extreme(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
        if a.dtype.kind != "f":
            return function(a, axis, keepdims=keepdims)
        found = function(np.where(a == a, a, neutral), axis, keepdims=keepdims)
        return np.where((a == a).any(axis, keepdims=keepdims), found, np.nan)

    return extreme


implements(np.nanmax)(_extreme_skipping_nan(np.max, -np.inf))
implements(np.nanmin)(_extreme_skipping_nan(np.min, np.inf))


@implements(np.quantile)
def quantile(a: Array, q: Any, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """Linear interpolation between the sorted elements, which is NumPy's default method."""
    a = floating(a)
    dtype, q = np.result_type(a.dtype, q if type(q) in (int, float) else np.asarray(q)), np.asarray(q)
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError(f"quantiles must lie from 0 to 1, got {q}")
    ordered = np.moveaxis(np.sort(merged(a, axes_of(a, axis))), -1, 0)
    place = q * (len(ordered) - 1)
    share = (place % 1).astype(dtype).reshape(q.shape + (1,) * (ordered.ndim - 1))
    below, above = ordered[np.floor(place).astype(np.intp)], ordered[np.ceil(place).astype(np.intp)]
    between = (1 - share) * below + share * np.where(share == 0, 0, above)
    result = np.where(ordered[-1] == ordered[-1], between, ordered[-1])  # NaN is sorted last
    return (
        result.reshape(q.shape + with_axes(ordered[0], a, axes_of(a, axis), False).shape)
        if keepdims
        else result
    )


@implements(np.percentile)
def percentile(a: Array, q: Any, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return quantile(a, q / 100 if type(q) in (int, float) else np.divide(q, 100), axis, keepdims=keepdims)


implements(np.median)(lambda a, axis=None, **options: quantile(a, 0.5, axis, **options))


@implements(np.cov)
def cov(m: Array, y: Array = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Array:
    tables = [operand(x) for x in (m, y) if x is not None]
    variables = np.concatenate([np.atleast_2d(x if rowvar else x.T) for x in tables], dtype=np.float64)
    deviations = variables - variables.mean(axis=1, keepdims=True)
    freedom = variables.shape[1] - (int(not bias) if ddof is None else ddof)
    return (deviations @ deviations.T / max(freedom, 0)).squeeze()


@implements(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True) -> Array:
    covariance = cov(x, y, rowvar)
    if not covariance.ndim:
        return covariance / covariance
    spreads = np.sqrt(np.diagonal(covariance))
    return covariance / spreads[:, None] / spreads
