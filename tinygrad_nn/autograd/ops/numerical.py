"""Differences, integrals, interpolation and polynomials. All of it is composed from other ops."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tinygrad_nn.arrays import Array, take
from tinygrad_nn.autograd.ops.indexing import sliced
from tinygrad_nn.autograd.ops.reductions import axes_of
from tinygrad_nn.autograd.ops.windows import windows
from tinygrad_nn.autograd.registry import floating, implements, operand


@implements(np.diff)
def diff(a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None) -> Array:
    if n < 0:
        raise ValueError(f"np.diff needs an order of at least 0, got {n}")
    a = operand(a)
    axis = normalize_axis_index(axis, a.ndim)
    if n and (prepend is not None or append is not None):
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [operand(x) for x in (prepend, a, append) if x is not None]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        a = (np.not_equal if a.dtype == bool else np.subtract)(sliced(a, axis, 1), sliced(a, axis, 0, -1))
    return a


def _steps(x: Array, axis: int, ndim: int) -> Array:
    """The distances between sample points. A vector of points lies along `axis`."""
    x = floating(x)
    return (
        diff(x).reshape([-1 if k == axis else 1 for k in range(ndim)]) if x.ndim == 1 else diff(x, axis=axis)
    )


@implements(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = operand(y)
    axis = normalize_axis_index(axis, y.ndim)
    widths = dx if x is None else _steps(x, axis, y.ndim)
    return (widths * (sliced(y, axis, 1) + sliced(y, axis, 0, -1)) / 2.0).sum(axis)


@implements(np.gradient)
def gradient(f: Array, *spacings: Array, axis: Any = None, edge_order: int = 1) -> Array:
    """At each point, the slope of the parabola through it and its neighbours."""
    f = floating(f)
    axes = axes_of(f, axis)
    if edge_order not in (1, 2) or any(f.shape[k] <= edge_order for k in axes):
        raise ValueError(f"np.gradient cannot take edge_order={edge_order} on shape {f.shape}")
    if len(spacings) not in (0, 1, len(axes)):
        raise TypeError(f"np.gradient got {len(spacings)} spacings for {len(axes)} axes")
    results = []
    for k, spacing in zip(axes, (spacings or (1.0,)) * len(axes)):
        if np.ndim(spacing) == 0:
            spacing = np.arange(f.shape[k]) * spacing
        steps = _steps(spacing, k, f.ndim).astype(f.dtype)
        slopes = diff(f, axis=k) / steps
        bends = diff(slopes, axis=k) / (sliced(steps, k, 1) + sliced(steps, k, 0, -1))
        first, last = sliced(slopes, k, 0, 1), sliced(slopes, k, -1)
        if edge_order == 2:
            first = first - sliced(bends, k, 0, 1) * sliced(steps, k, 0, 1)
            last = last + sliced(bends, k, -1) * sliced(steps, k, -1)
        middle = sliced(slopes, k, 0, -1) + bends * sliced(steps, k, 0, -1)
        results.append(np.concatenate([first, middle, last], k))
    return results[0] if len(results) == 1 else tuple(results)


@implements(np.linspace)
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    start, stop = (x if type(x) in (int, float) else floating(x) for x in (start, stop))
    span = stop - start
    shares = np.linspace(0, 1, num, endpoint, dtype=span.dtype).reshape(num, *(1,) * span.ndim)
    points = np.moveaxis(start * (1 - shares) + stop * shares, 0, axis)  # both ends come out exactly
    if dtype is not None:
        points = (points if np.dtype(dtype).kind == "f" else np.floor(points)).astype(dtype)
    return (points, span / (num - endpoint) if num > endpoint else np.nan) if retstep else points


@implements(np.logspace)
def logspace(start: Array, stop: Array, num: int = 50, endpoint: bool = True, base: float = 10.0) -> Array:
    return base ** linspace(start, stop, num, endpoint)


@implements(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    powers = np.arange(len(x) if N is None else N)
    return x.astype(np.promote_types(x.dtype, int))[:, None] ** (powers if increasing else powers[::-1])


@implements(np.interp)
def interp(x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None) -> Array:
    x, xp, fp = (operand(a).astype(np.float64, copy=False) for a in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"np.interp needs xp and fp of one length, got shapes {xp.shape} and {fp.shape}")
    above = np.minimum(np.maximum(np.searchsorted(xp, x, side="right"), 1), len(xp) - 1)
    below = np.maximum(above - 1, 0)
    width = take(xp, above) - take(xp, below)
    share = np.where(
        width == 0, 1, (np.clip(x, xp[0], xp[-1]) - take(xp, below)) / np.where(width == 0, 1, width)
    )
    inside = take(fp, below) * (1 - share) + take(fp, above) * share
    inside = np.where(x > xp[-1], fp[-1] if right is None else right, inside)
    return np.where(x < xp[0], fp[0] if left is None else left, inside)


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    x = operand(x)
    total = np.zeros(x.shape, x.dtype)
    for coefficient in operand(p):
        total = total * x + coefficient
    return total


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    long, short = sorted((np.atleast_1d(operand(x)) for x in (a, v)), key=len, reverse=True)
    n = len(short)
    margins = {"full": (n - 1, n - 1), "same": (n // 2, (n - 1) // 2), "valid": (0, 0)}
    if mode not in margins or long.ndim != 1 or short.ndim != 1 or not n:
        raise ValueError(
            'expected two vectors and mode "full", "same" or "valid", '
            f"got {long.shape}, {short.shape} and {mode!r}"
        )
    return windows(np.pad(long, margins[mode]), axis=0, size=n, stride=1, dilation=1) @ np.flip(short)


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = operand(a), operand(v)
    return convolve(a, np.flip(v), mode) if len(a) >= len(v) else np.flip(convolve(v, np.flip(a), mode))
