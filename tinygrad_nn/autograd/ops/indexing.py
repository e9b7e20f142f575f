"""Reading and writing elements by index."""

from __future__ import annotations

import dataclasses
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tinygrad_nn import arrays
from tinygrad_nn.arrays import Array, ArrayLike, Shape, index_add, index_set, is_basic, take
from tinygrad_nn.autograd.modes import no_grad
from tinygrad_nn.autograd.op import holds_tensors, stacked
from tinygrad_nn.autograd.ops.arithmetic import unchanged
from tinygrad_nn.autograd.registry import define, implements, operand, viewing, without_gradient
from tinygrad_nn.autograd.tensor import Tensor, as_tensor

_WHOLE = {int, type(None)}


def _own_part(part: Any) -> Any:
    if type(part) is slice:
        if type(part.start) in _WHOLE and type(part.stop) in _WHOLE and type(part.step) in _WHOLE:
            return part
        return slice(*[x if x is None else operator.index(x) for x in (part.start, part.stop, part.step)])
    if type(part) in _WHOLE or part is ...:
        return part
    if isinstance(part, np.integer):
        return int(part)
    if isinstance(part, Tensor) or holds_tensors(part):
        return stacked(part).array
    if isinstance(part, ArrayLike):
        return part.copy()
    if isinstance(part, list | tuple) and not np.size(part):
        return np.array(part, dtype=np.intp)
    return np.array(part) if isinstance(part, np.ndarray) or np.iterable(part) else part


def _own_index(index: Any) -> tuple[Any, ...]:
    """The index as a tuple that holds no Tensor, and nothing that its owner could still change."""
    return tuple(map(_own_part, index)) if isinstance(index, tuple) else (_own_part(index),)


def _read(x: Array, index: tuple[Any, ...]) -> Array:
    return x[index] if is_basic(index) else take(x, index)


def _put_back(g: Array, y: Array, x: Array, index: Any) -> Array:
    return _add_into(np.zeros(x.shape, x.dtype), g, True, index)


def _add_into(total: Array, g: Array, in_place: bool, index: Any) -> Array:
    """With this, going back through all n rows of an array costs as much as one array, and not n."""
    if in_place and type(total) is np.ndarray and not isinstance(g, ArrayLike) and is_basic(index):
        total[index] += g
        return total
    return index_add(total, index, g)


def _written(g: Array, y: Array, x: Array, values: Array, index: Any) -> Array:
    if is_basic(index):
        return take(g, index)
    # Where an element is named twice, only the last value stays.
    shape = take(g, index).shape
    turns = np.arange(math.prod(shape)).reshape(shape)
    return np.where(
        take(index_set(np.zeros(x.shape, np.intp), index, turns), index) == turns, take(g, index), 0
    )


_take = define("take", _read, _put_back, selects=True, accumulate=_add_into)

_take_all = dataclasses.replace(_take, selects=False)

#: `x[index]` for a basic index, where the other pieces of `x` are used too, so that nothing is dropped.
piece = define("piece", _read, _put_back, accumulate=_add_into)

_index_add = define(
    "index_add",
    lambda x, values, index: index_add(x, index, values),
    unchanged,
    lambda g, y, x, values, index: take(g, index),
)
_index_set = define(
    "index_set",
    lambda x, values, index: index_set(x, index, values),
    lambda g, y, x, values, index: index_set(g, index, 0),
    _written,
    selects=True,
)


def _as_operand(array: Array) -> Tensor:
    return array if isinstance(array, Tensor) else Tensor(array)


@implements(take)
def _getitem(array: Array, index: Any) -> Array:
    array, index = _as_operand(array), _own_index(index)
    kinds = [*map(type, index)]
    if kinds.count(int) == len(array._array.shape) == len(kinds) or not is_basic(index):
        return _take(array, index=index)  # one element is a copy in NumPy too
    view = viewing(_take, array, True, index=index)
    if view._node is not None and view._array.size == array._array.size:
        view._node.op = _take_all  # `x[:, None]` drops nothing, so nothing behind it may be masked
    return view


def _storable(x: Tensor, values: Any) -> Any:
    values = stacked(values)
    if isinstance(values, Tensor) and x.dtype.kind != "f":
        values._refuse_if_recorded(f"writing into an array of {x.dtype}")
    return values


@implements(index_add)
def _added(x: Array, index: Any, values: Any) -> Array:
    x = _as_operand(x)
    return _index_add(x, _storable(x, values), index=_own_index(index))


@implements(index_set)
def _set(x: Array, index: Any, values: Any) -> Array:
    x, index = _as_operand(x), _own_index(index)
    values = _storable(x, values)
    mask: Array = index[0] if len(index) == 1 else None
    if isinstance(mask, ArrayLike) and mask.dtype == bool and mask.shape == x.shape[: mask.ndim]:
        values, rest = as_tensor(values, x.dtype), x.shape[mask.ndim :]
        if values.ndim <= len(rest):
            # `x[x < 0] = 0` in a form whose shapes do not depend on values, for vmap and the compiler.
            return np.where(mask.reshape(mask.shape + (1,) * len(rest)), np.broadcast_to(values, rest), x)
    return _index_set(x, values, index=index)


@implements(arrays.check)
def _check(*args: Any, **kwargs: Any) -> None:
    with no_grad():
        without_gradient(arrays.check, args, kwargs)


def _along(axis: int, index: Any) -> tuple[Any, ...]:
    return (slice(None),) * axis + (index,)


def sliced(a: Array, axis: int, start: int | None, stop: int | None = None, step: int | None = None) -> Array:
    """`a[start:stop:step]` along an axis."""
    return a[_along(normalize_axis_index(axis, a.ndim), slice(start, stop, step))]


@implements(np.take)
def take_from_axis(a: Array, indices: Array, axis: int | None = None, *, mode: str = "raise") -> Array:
    a, indices = operand(a), operand(indices)
    if axis is None:
        a, axis = a.reshape(-1), 0
    axis = normalize_axis_index(axis, a.ndim)
    if indices.dtype == bool or not indices.size:
        indices = indices.astype(np.intp)
    if mode == "wrap":
        indices = indices % a.shape[axis]
    elif mode == "clip":
        indices = np.clip(indices, 0, a.shape[axis] - 1)
    elif mode != "raise":
        raise ValueError(f'mode must be "raise", "wrap" or "clip", got {mode!r}')
    return take(a, _along(axis, indices))


def _each_lane(shape: Shape, indices: Array, axis: int) -> tuple[Array, ...]:
    """The index that takes `indices` along one axis, and keeps its place along the others."""
    if indices.ndim != len(shape):
        raise ValueError(f"indices of shape {indices.shape} need as many axes as the array of shape {shape}")
    axis = normalize_axis_index(axis, len(shape))
    return tuple(indices if k == axis else grid for k, grid in enumerate(np.indices(shape, sparse=True)))


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    arr = operand(arr)
    if axis is None:
        arr, axis = arr.reshape(-1), 0
    return take(arr, _each_lane(arr.shape, operand(indices), axis))


@implements(np.put_along_axis)
def put_along_axis(arr: Array, indices: Array, values: Array, axis: int) -> None:
    arr[_each_lane(arr.shape, operand(indices), axis)] = values


@implements(np.copyto)
def copyto(dst: Array, src: Array, casting: str = "same_kind", where: Array = True) -> None:
    if not np.can_cast(operand(src).dtype, dst.dtype, casting):  # type: ignore[arg-type]
        raise TypeError(f"cannot write {operand(src).dtype} into {dst.dtype} with casting={casting!r}")
    dst[...] = src if where is True else np.where(where, src, dst)


@implements(np.fill_diagonal)
def fill_diagonal(a: Array, val: Array) -> None:
    a[(np.arange(min(a.shape)),) * a.ndim] = val


@implements(np.sort)
def sort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    """The sort is stable, so each of several equal elements gets the gradient of one place."""
    if axis is None:
        a, axis = a.reshape(-1), 0
    return take_along_axis(a, np.argsort(a, axis=axis, kind="stable"), axis)


@implements(np.delete)
def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    return np.take(arr, np.delete(np.arange(np.size(arr, axis)), as_plain(obj)), axis)


def as_plain(setting: Any) -> Any:
    """A count or a position, which NumPy must see itself because the result's shape depends on it."""
    return np.asarray(setting) if isinstance(setting, ArrayLike) else setting
