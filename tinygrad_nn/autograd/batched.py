"""An array that stands for many arrays of one shape, so that code for one example runs on all at once.

NumPy's functions fall into a few families, and each family has one rule for carrying the extra axis
along. A function outside them runs once for each example.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from tinygrad_nn import arrays
from tinygrad_nn.arrays import (
    Array,
    ArrayLike,
    Shape,
    index_add,
    index_set,
    is_basic,
    leaves,
    map_nested,
    take,
)
from tinygrad_nn.autograd.masking import surely_finite
from tinygrad_nn.autograd.ops.linalg import STACKWISE
from tinygrad_nn.autograd.ops.shaping import stand_in
from tinygrad_nn.autograd.registry import operand
from tinygrad_nn.autograd.tensor import FUNCTIONS, Tensor

_depths = itertools.count()


class Batch:
    """One batch axis. Batches nest, and a newer one lies inside the older ones."""

    __slots__ = ("depth", "size")

    def __init__(self, size: int) -> None:
        self.size, self.depth = size, next(_depths)

    def holds(self, x: Any) -> bool:
        return type(x) is Batched and x.batch is self

    def stack(self, x: Array) -> Array:
        """All examples of `x` along a first axis. What they all share is repeated."""
        if self.holds(x):
            return x.stack
        x = operand(x)
        return np.broadcast_to(x, (self.size, *x.shape))

    def aligned(self, x: Any, ndim: int) -> Any:
        """`x` in a form that broadcasts against a stack of examples with `ndim` axes each."""
        if not self.holds(x):
            return x
        return x.stack if x.ndim == ndim else x.stack.reshape((self.size, *(1,) * (ndim - x.ndim), *x.shape))


class Batched(ArrayLike):
    """Looks like one example, and holds them all in `stack`, one in each row."""

    __slots__ = ("batch", "dtype", "ndim", "shape", "stack")
    dtype: np.dtype
    ndim: int
    shape: Shape

    def __init__(self, stack: Array, batch: Batch) -> None:
        self.stack, self.batch = stack, batch
        self.shape, self.ndim, self.dtype = stack.shape[1:], stack.ndim - 1, stack.dtype

    def _surely_finite(self) -> bool:
        return surely_finite(self.stack)

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *inputs: Any, **kwargs: Any) -> Any:
        batch = _innermost((*inputs, *kwargs.get("out", ())))
        if batch is None:
            return NotImplemented
        if "out" in kwargs or how == "at":
            raise TypeError("inside vmap only Tensors can be written in place; write `a = a + b` instead")
        if how == "__call__" and not kwargs and (ufunc.signature is None or ufunc is np.matmul):
            return (_matmul if ufunc is np.matmul else _elementwise)(batch, ufunc, *inputs)
        return _one_by_one(batch, getattr(ufunc, how), *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        batch = _innermost(leaves([args, kwargs] if kwargs else args))
        if batch is None:
            return NotImplemented
        return _RULES.get(function, _one_by_one)(batch, function, *args, **kwargs)

    def __mul__(self, other: Any) -> Any:
        """Most of a backward pass is a batch of gradients times a slope that they all share."""
        if type(other) in (int, float) or (type(other) is np.ndarray and other.ndim <= self.ndim):
            return Batched(self.stack * other, self.batch)
        return np.multiply(self, other)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "inside vmap this value differs from example to example, so it cannot steer an `if`, become "
            "a number or an ndarray, or index an ndarray; use np.where, NumPy's other functions, and Tensors"
        )

    __array__ = __bool__ = __float__ = __int__ = __index__ = item = tolist = _refuse

    def __repr__(self) -> str:
        return f"{self.batch.size} examples of shape {self.shape}"


def _innermost(operands: Sequence[Any]) -> Batch | None:
    """The batch to deal with first, or None if a Tensor must record the call before that."""
    batch = None
    for x in operands:
        if type(x) is Batched:
            if batch is None or x.batch.depth > batch.depth:
                batch = x.batch
        elif isinstance(x, Tensor):
            return None
    return batch


_RULES: dict[Any, Callable[..., Any]] = {}


def _rule(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(rule: Callable[..., Any]) -> Callable[..., Any]:
        _RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


def _one_by_one(batch: Batch, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    results = []
    for row in range(batch.size):
        given, named = map_nested(lambda x, row=row: x.stack[row] if batch.holds(x) else x, (args, kwargs))  # type: ignore[misc]
        results.append(function(*given, **named))
    if not results:
        raise ValueError(f"vmap runs {function.__name__} once for each example, and there are none")
    columns = zip(*map(leaves, results))

    def stacked(first: Any) -> Any:
        column = next(columns)
        if len({np.shape(x) for x in column}) > 1:
            _refuse_ragged()
        return None if first is None else Batched(np.stack(column), batch)

    return map_nested(stacked, results[0])


def _refuse_ragged() -> NoReturn:
    raise ValueError("inside vmap a shape cannot depend on values; np.where(mask, x, 0) keeps the shape")


# Functions that the engine composes from others, or that only read shapes and dtypes

_COMPOSED: list[Any] = [np.shape, np.ndim, np.size, np.ravel, np.squeeze, np.expand_dims, np.swapaxes]
_COMPOSED += [np.moveaxis, np.flip, np.stack, np.dot, np.mean, np.clip, np.einsum, np.outer, np.tensordot]
_rule(*_COMPOSED)(lambda batch, function, *args, **kwargs: FUNCTIONS[function](*args, **kwargs))
_rule(np.result_type)(lambda batch, function, *xs: function(*[x.dtype if batch.holds(x) else x for x in xs]))


@_rule(np.may_share_memory)
def _may_share_memory(batch: Batch, function: Any, a: Array, b: Array) -> bool:
    return batch.holds(a) and batch.holds(b) and function(a.stack, b.stack)


@_rule(np.zeros_like, np.ones_like, np.empty_like)
def _filled(batch: Batch, function: Any, a: Batched, *args: Any, **kwargs: Any) -> Array:
    return function(np.empty(a.shape, a.dtype), *args, **kwargs)


# Element by element


@_rule(np.where)
def _elementwise(batch: Batch, function: Any, *inputs: Any) -> Any:
    if function is np.where and len(inputs) == 1:
        _refuse_ragged()
    ndim = max([x.ndim if hasattr(x, "ndim") else np.ndim(x) for x in inputs if type(x) is not float])
    result = function(*[batch.aligned(x, ndim) for x in inputs])
    return tuple(Batched(x, batch) for x in result) if type(result) is tuple else Batched(result, batch)


@_rule(np.astype, np.copy, np.round, *STACKWISE)
def _on_stack(batch: Batch, function: Any, a: Batched, *args: Any, **kwargs: Any) -> Batched:
    return Batched(function(a.stack, *args, **kwargs), batch)


@_rule(arrays.check)
def _check(
    batch: Batch, function: Any, ok: Array, message: str, values: Array = None, *rest: Any, **kwargs: Any
) -> None:
    function(batch.stack(ok), message, batch.aligned(values, np.ndim(ok)), *rest, **kwargs)


# Along axes


@_rule(np.sum, np.prod, np.max, np.min, np.amax, np.amin, np.any, np.all)
def _reduction(batch: Batch, function: Any, a: Array, axis: Any = None, *rest: Any, **kwargs: Any) -> Any:
    if rest or "where" in kwargs or not batch.holds(a):
        return _one_by_one(batch, function, a, axis, *rest, **kwargs)
    axes = range(a.ndim) if axis is None or not a.ndim else normalize_axis_tuple(axis, a.ndim)
    return Batched(function(a.stack, axis=tuple(k + 1 for k in axes), **kwargs), batch)


@_rule(np.cumsum, np.cumprod, np.argmax, np.argmin, np.argsort, np.sort)
def _along_axis(batch: Batch, function: Any, a: Array, axis: Any = ..., *rest: Any, **kwargs: Any) -> Any:
    if axis is ...:
        axis = -1 if function in (np.argsort, np.sort) else None
    if axis is None:
        result = _along_axis(batch, function, a.reshape(-1), 0, *rest, **kwargs)
        return result.reshape((1,) * a.ndim) if kwargs.get("keepdims") else result
    return Batched(function(a.stack, normalize_axis_index(axis, a.ndim) + 1, *rest, **kwargs), batch)


# Rearranging


@_rule(np.reshape)
def _reshape(batch: Batch, function: Any, a: Batched, shape: Any, order: str = "C") -> Array:
    if order != "C":
        return FUNCTIONS[function](a, shape, order)
    shape = stand_in(a).reshape(shape).shape
    return Batched(a.stack.reshape((batch.size, *shape)), batch)


@_rule(np.transpose)
def _transpose(batch: Batch, function: Any, a: Batched, axes: Any = None) -> Batched:
    axes = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(tuple(axes), a.ndim)
    return Batched(a.stack.transpose([0, *[k + 1 for k in axes]]), batch)


@_rule(np.broadcast_to)
def _broadcast_to(batch: Batch, function: Any, array: Batched, shape: Any) -> Batched:
    shape = np.broadcast_to(stand_in(array), shape).shape
    return Batched(function(batch.aligned(array, len(shape)), (batch.size, *shape)), batch)


@_rule(np.concatenate)
def _concatenate(batch: Batch, function: Any, parts: Sequence[Array], axis: int | None = 0) -> Array:
    if axis is None:
        return function([np.ravel(part) for part in parts])
    stacks = [batch.stack(part) for part in parts]
    return Batched(function(stacks, normalize_axis_index(axis, stacks[0].ndim - 1) + 1), batch)


@_rule(sliding_window_view)
def _windows(batch: Batch, function: Any, x: Batched, window_shape: Any, axis: Any = None) -> Batched:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    return Batched(function(x.stack, window_shape, axis=tuple(k + 1 for k in axes)), batch)


# Products


def _matmul(batch: Batch, function: Any, a: Array, b: Array) -> Array:
    a, b = operand(a), operand(b)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ValueError(f"matmul cannot multiply shapes {a.shape} and {b.shape}")
    if not batch.holds(b) and b.ndim <= 2:  # all examples in one large product
        rows = a.stack.reshape(math.prod(a.stack.shape[:-1]), a.shape[-1])
        return Batched((rows @ b).reshape(a.stack.shape[:-1] + b.shape[1:]), batch)
    if not batch.holds(a) and a.ndim <= 2:
        if b.ndim == 1:
            return _matmul(batch, function, b, a.T)
        return b.mT @ a if a.ndim == 1 else (b.mT @ a.T).mT
    if b.ndim == 1:
        return (a @ b[:, None])[..., 0]
    if a.ndim == 1:
        return (a[None] @ b)[..., 0, :]
    return _elementwise(batch, np.multiply if a.shape[-1] == 1 else function, a, b)


def _solve(batch: Batch, function: Any, a: Array, b: Array) -> Array:
    if np.ndim(b) == 1:
        return function(a, operand(b)[:, None])[..., 0]
    return _elementwise(batch, function, a, b)


_rule(np.linalg.solve)(_solve)

# Indexing


def _parts(index: Any) -> tuple[Any, ...]:
    return index if type(index) is tuple else (index,)


def _take_shared(batch: Batch, array: Array, index: tuple[Any, ...]) -> Batched:
    """`array[index]`, where the examples share the array and differ in the index."""
    parts: list[Any] = [x if x is None or x is ... or type(x) is slice else operand(x) for x in index]
    advanced = [k for k, x in enumerate(parts) if hasattr(x, "shape")]
    if any(batch.holds(x) and x.dtype == bool for x in parts):
        _refuse_ragged()
    ndim = max(1 if parts[k].dtype == bool else parts[k].ndim for k in advanced)
    result = take(array, tuple(batch.aligned(x, ndim) for x in parts))
    # NumPy puts the axes of the index arrays, ours first, where those arrays stand if they are neighbours.
    if advanced[-1] - advanced[0] >= len(advanced):
        return Batched(result, batch)
    if any(x is ... for x in parts[: advanced[0]]):
        place = result.ndim - (len(parts) - 1 - advanced[-1]) - (ndim + 1)
    else:
        place = advanced[0]
    return Batched(result.transpose(place, *range(place), *range(place + 1, result.ndim)), batch)


def _in_flat_stack(batch: Batch, array: Array, index: Any) -> tuple[Array, tuple[Any, ...], int]:
    """The stack with each example flattened, the same index for it, and the axes that one example gives."""
    places = take(np.arange(array.size).reshape(array.shape), index)
    rows = np.arange(batch.size).reshape(-1, *(1,) * places.ndim) if batch.holds(places) else slice(None)
    flat = batch.stack(array).reshape(batch.size, array.size)
    return flat, (rows, batch.aligned(places, places.ndim)), places.ndim


@_rule(take)
def _take(batch: Batch, function: Any, array: Array, index: Any) -> Batched:
    if not batch.holds(array):
        return _take_shared(batch, array, _parts(index))
    if is_basic(index):
        return Batched(take(array.stack, (slice(None), *_parts(index))), batch)
    flat, places, _ = _in_flat_stack(batch, array, index)
    return Batched(take(flat, places), batch)


@_rule(index_set, index_add)
def _write(batch: Batch, function: Any, array: Array, index: Any, values: Array) -> Batched:
    if is_basic(index):
        stack, places = batch.stack(array), (slice(None), *_parts(index))
        ndim = stand_in(array)[index].ndim
    else:
        stack, places, ndim = _in_flat_stack(batch, array, index)
    if getattr(values, "ndim", 0) > ndim:  # NumPy lets the values have more axes, if those have length 1
        values = values.reshape(values.shape[values.ndim - ndim :])
    return Batched(
        function(stack, places, batch.aligned(values, ndim)).reshape((batch.size, *array.shape)), batch
    )
