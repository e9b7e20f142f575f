"""Rules for sums, extremes and matrix products."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tinygrad_nn.compiler.build import Builder
from tinygrad_nn.compiler.ir import View
from tinygrad_nn.compiler.lower.rules import (
    RULES,
    require_static,
    rule_for,
    view_of,
)
from tinygrad_nn.compiler.lower.views import reshaped, viewed
from tinygrad_nn.compiler.trace import Symbol

#: A float32 sum of more terms than this is taken in float64, to be as exact as NumPy's pairwise sum.
_LONG_SUM = 8192


def _axes(view: View, axis: Any) -> Sequence[int]:
    require_static(axis)
    rank = len(view.shape)
    return range(rank) if axis is None or not rank else normalize_axis_tuple(axis, rank)


def _reduction(
    combine: str,
    b: Builder,
    result: Symbol,
    x: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
) -> View | None:
    view = view_of(b, x, result.dtype)
    if not view.size:
        return None
    axes = _axes(view, axis)
    long = combine == "add" and result.dtype == np.float32 and view.size > _LONG_SUM * math.prod(result.shape)
    total = b.cast(b.reduce(combine, [view], axes, np.float64 if long else result.dtype), result.dtype)
    return total if initial is None else b.apply(combine, total, view_of(b, initial, result.dtype))


_REDUCTIONS = {np.sum: "add", np.prod: "multiply", np.any: "bitwise_or", np.all: "bitwise_and"}
_REDUCTIONS |= {np.max: "maximum", np.amax: "maximum", np.min: "minimum", np.amin: "minimum"}
RULES.update({function: functools.partial(_reduction, combine) for function, combine in _REDUCTIONS.items()})


def _first_extreme(
    combine: str, b: Builder, result: Symbol, x: Any, axis: Any = None, *, keepdims: bool = False
) -> View:
    view = view_of(b, x)
    if axis is None or not view.shape:
        view, axis = reshaped(b, view, (view.size,)), 0
    (axis,) = _axes(view, axis)
    view = view.permuted([axis, *[k for k in range(len(view.shape)) if k != axis]])
    extreme = b.reduce(combine, [view], [0], view.dtype)
    is_nan = b.apply("not_equal", view, view, dtype=bool)
    found = b.apply("bitwise_or", b.apply("equal", view, extreme, dtype=bool), is_nan)
    positions = b.constant(np.arange(view.shape[0]).reshape(-1, *[1] * len(extreme.shape)), result.dtype)
    candidates = b.apply("where", found, positions, b.constant(view.shape[0], result.dtype))
    return b.reduce("minimum", [candidates], [0], result.dtype)


RULES[np.argmax] = functools.partial(_first_extreme, "maximum")
RULES[np.argmin] = functools.partial(_first_extreme, "minimum")


@rule_for(np.matmul)
def _matmul(b: Builder, result: Symbol, left: Any, right: Any) -> View | None:
    """A product is a sum over the last axis of left[..., i, None, k] * right[..., None, j, k]."""
    left, right = view_of(b, left, result.dtype), view_of(b, right, result.dtype)
    if not left.size:
        return None
    left = viewed(left, lambda x: np.atleast_2d(x)[..., None, :])
    right = viewed(right, lambda x: (x[None] if x.ndim == 1 else x.mT)[..., None, :, :])
    return b.reduce("add", [left, right], [max(len(left.shape), len(right.shape)) - 1], result.dtype)


@rule_for(np.dot)
def _dot(b: Builder, result: Symbol, left: Any, right: Any) -> View | None:
    is_matmul = view_of(b, left).shape and len(view_of(b, right).shape) in (1, 2)
    return _matmul(b, result, left, right) if is_matmul else None
