"""Rules for reading and writing by index, joining arrays, and checks."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tinygrad_nn.arrays import check, index_add, index_set, is_basic, take
from tinygrad_nn.compiler.build import Builder
from tinygrad_nn.compiler.ir import View
from tinygrad_nn.compiler.lower.rules import (
    RULES,
    Declined,
    HostCall,
    Operand,
    host_call,
    rule_for,
    view_of,
)
from tinygrad_nn.compiler.lower.views import reshaped, viewed
from tinygrad_nn.compiler.trace import Symbol


def lower_check(
    b: Builder, line: str, ok: Any, message: str, values: Any = None, error: type[Exception] = ValueError
) -> None:
    flags = view_of(b, ok, bool)
    if flags.size:
        passed = b.reduce("bitwise_and", [flags], range(len(flags.shape)), bool)
        host_call(b, HostCall(check, ((Operand(flags), message, values, error), {}), (), line), passed)


def _located(b: Builder, array: View, index: Any) -> tuple[View, ...]:
    """The view that `array[index]` starts from and, if arrays index it, the offsets that they add."""
    parts = list(index) if isinstance(index, tuple) else [index]
    if is_basic(tuple(parts)):
        return (viewed(array, lambda x: x[(*parts, *[...] * (not any(part is ... for part in parts)))]),)
    expanded: list[Any] = []
    for part in parts:
        if part is None or part is ... or isinstance(part, slice):
            expanded.append(part)
        elif view_of(b, part).dtype != bool:
            expanded.append(view_of(b, part, np.int64))
        elif isinstance(part, Operand) or not np.ndim(part):
            raise Declined
        else:
            expanded.extend(b.constant(rows) for rows in np.nonzero(part))
    places = [k for k, part in enumerate(expanded) if isinstance(part, View)]
    # First slice, leaving the indexed axes whole. Then find where those axes have ended up.
    (sliced,) = _located(
        b, array, tuple(slice(None) if isinstance(part, View) else part for part in expanded)
    )
    dots = next((k for k, part in enumerate(expanded) if part is ...), len(expanded))
    axes = [k if k < dots else k - len(expanded) + len(sliced.shape) for k in places]
    offsets = b.constant(0, np.int64)
    for place, axis in zip(places, axes):
        rows = _in_range(b, expanded[place], sliced.shape[axis])
        offsets = b.apply(
            "add", offsets, b.apply("multiply", rows, b.constant(sliced.strides[axis], np.int64))
        )
    # NumPy puts the indices' axes where the indices stood if they stood together, else first.
    at = axes[0] if places[-1] - places[0] == len(places) - 1 else 0
    rest = sliced.permuted([axis for axis in range(len(sliced.shape)) if axis not in axes])
    shape = (*rest.shape[:at], *offsets.shape, *rest.shape[at:])
    strides = (*rest.strides[:at], *[0] * len(offsets.shape), *rest.strides[at:])
    offsets = reshaped(b, offsets, (*offsets.shape, *[1] * (len(rest.shape) - at)))
    return View(array.node, shape, strides, sliced.offset), offsets


def _in_range(b: Builder, index: View, length: int) -> View:
    """The index counted from the start, after a check that it is inside an axis of this length."""
    if not index.size:
        raise Declined
    if index.node.op == "constant":  # NumPy checked it during the trace
        return index._replace(node=b.constant(np.frombuffer(index.node.attr, np.int64) % length).node)
    zero, end = b.constant(0, np.int64), b.constant(length, np.int64)
    wrapped = b.apply("where", b.apply("less", index, zero, dtype=bool), b.apply("add", index, end), index)
    ok = b.apply("less", b.cast(wrapped, np.uint64), b.constant(length, np.uint64), dtype=bool)
    lower_check(
        b,
        "",
        Operand(ok),
        f"index {{}} is out of bounds for an axis of size {length}",
        Operand(index),
        IndexError,
    )
    return b.apply("where", ok, wrapped, zero)


@rule_for(take)
def _take(b: Builder, result: Symbol, array: Any, index: Any) -> View:
    source, *offsets = _located(b, view_of(b, array), index)
    if source.scalar is not None or not offsets:
        return source
    return b.apply("gather", source, *offsets, dtype=source.dtype)


def _write(mode: str, b: Builder, result: Symbol, array: Any, index: Any, values: Any) -> View | None:
    if mode == "add" and np.result_type(view_of(b, values).dtype, result.dtype) != result.dtype:
        return None  # NumPy adds before it rounds
    array, values = view_of(b, array), view_of(b, values, result.dtype)
    mask = index[0] if isinstance(index, tuple) and len(index) == 1 else index
    if isinstance(mask, Operand) and mask.view.dtype == bool and not values.shape:
        mask = reshaped(b, mask.view, (*mask.view.shape, *[1] * (len(array.shape) - len(mask.view.shape))))
        return b.apply("where", mask, values if mode == "set" else b.apply("add", array, values), array)
    target, *offsets = _located(b, b.dense(array), index)
    return View.whole(b.scatter(mode, target, values, *offsets), result.shape)


RULES[index_set] = functools.partial(_write, "set")
RULES[index_add] = functools.partial(_write, "add")


@rule_for(np.concatenate)
def _concatenate(b: Builder, result: Symbol, arrays: Any, axis: Any = 0) -> View | None:
    if type(axis) is not int or not isinstance(arrays, list | tuple):
        return None
    axis = normalize_axis_index(axis, len(result.shape))
    joined, start = b.empty(result.shape, result.dtype), 0
    for array in arrays:
        piece = view_of(b, array, result.dtype)
        target = View(joined.node, piece.shape, joined.strides, start * joined.strides[axis])
        joined = joined._replace(node=b.scatter("set", target, piece))
        start += piece.shape[axis]
    return joined
