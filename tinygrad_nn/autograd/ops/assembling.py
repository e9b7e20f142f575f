"""Joining, cutting, repeating and padding arrays. All of it is composed from other ops."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from tinygrad_nn.arrays import Array, index_set, leaves, take
from tinygrad_nn.autograd.ops.indexing import as_plain, sliced
from tinygrad_nn.autograd.ops.shaping import stand_in
from tinygrad_nn.autograd.ops.windows import windows
from tinygrad_nn.autograd.registry import implements, operand, viewing
from tinygrad_nn.autograd.tensor import as_tensor

# Joining and cutting


@implements(np.hstack)
def hstack(tup: Sequence[Array], *, dtype: Any = None) -> Array:
    arrays = [np.atleast_1d(operand(a)) for a in tup]
    return np.concatenate(arrays, min(1, arrays[0].ndim - 1), dtype=dtype)


@implements(np.vstack)
def vstack(tup: Sequence[Array], *, dtype: Any = None) -> Array:
    return np.concatenate([np.atleast_2d(operand(a)) for a in tup], 0, dtype=dtype)


@implements(np.dstack)
def dstack(tup: Sequence[Array]) -> Array:
    return np.concatenate([np.atleast_3d(operand(a)) for a in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Sequence[Array]) -> Array:
    return np.concatenate([a.reshape(a.size, 1) if a.ndim < 2 else a for a in map(operand, tup)], 1)


@implements(np.block)
def block(arrays: Any) -> Array:
    def depth(nest: Any) -> int:
        return 1 + depth(nest[0]) if type(nest) is list else 0

    def joined(nest: Any) -> Array:
        if type(nest) is list:
            return np.concatenate([joined(item) for item in nest], -depth(nest))
        return operand(nest).reshape((1,) * (ndim - np.ndim(nest)) + np.shape(nest))

    ndim = max(depth(arrays), *map(np.ndim, leaves(arrays)))
    return joined(arrays) if type(arrays) is list else arrays.copy()


@implements(np.array)
def from_items(data: Any, dtype: Any = None) -> Array:
    """NumPy hands this over only when asked to: `np.array([a, b], like=a)`."""
    return as_tensor(operand(data), dtype).copy()


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Array, *args: Any, **options: Any) -> Array:
    axis = normalize_axis_index(axis, arr.ndim)
    lanes = np.moveaxis(arr, axis, -1)
    results = np.stack([operand(func1d(lanes[k], *args, **options)) for k in np.ndindex(lanes.shape[:-1])])
    results = results.reshape(lanes.shape[:-1] + results.shape[1:])
    added = results.ndim - (arr.ndim - 1)
    return np.moveaxis(results, range(-added, 0), range(axis, axis + added))


@implements(np.append)
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return np.concatenate([arr, values], axis)


@implements(np.insert)
def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    """NumPy inserts the positions of the values among those of the array, and we read from there."""
    arr, values = operand(arr), operand(values)
    old, new = np.arange(arr.size).reshape(arr.shape), np.arange(values.size).reshape(values.shape)
    pool = np.concatenate([arr, values], None, dtype=arr.dtype if arr.dtype.kind == "f" else None)
    return take(pool, np.insert(old, as_plain(obj), new + arr.size, axis))


@implements(np.array_split)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    runs = np.array_split(np.arange(np.size(ary, axis)), as_plain(indices_or_sections))
    return [sliced(ary, axis, run[0], run[-1] + 1) if run.size else sliced(ary, axis, 0, 0) for run in runs]


@implements(np.split)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    if np.ndim(indices_or_sections) == 0 and ary.shape[axis] % indices_or_sections:
        raise ValueError(f"cannot split {ary.shape[axis]} elements into {indices_or_sections} equal parts")
    return array_split(ary, indices_or_sections, axis)


implements(np.vsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, 0))
implements(np.hsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, min(1, ary.ndim - 1)))
implements(np.dsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, 2))
implements(np.unstack)(lambda x, axis=0: tuple(np.moveaxis(x, axis, 0)))

# Repeating


def _copies(a: Array, outer: Sequence[int], inner: Sequence[int]) -> Array:
    """Along each axis, each element `inner` times over, and all of that `outer` times over."""
    lengths = list(zip(outer, a.shape, inner))
    spread = np.broadcast_to(
        a.reshape([k for n in a.shape for k in (1, n, 1)]), list(itertools.chain(*lengths))
    )
    return spread.copy().reshape([i * n * j for i, n, j in lengths])


@implements(np.tile)
def tile(A: Array, reps: Any) -> Array:
    A, reps = operand(A), np.atleast_1d(as_plain(reps)).tolist()
    ndim = max(A.ndim, len(reps))
    return _copies(A.reshape((1,) * (ndim - A.ndim) + A.shape), [1] * (ndim - len(reps)) + reps, [1] * ndim)


@implements(np.repeat)
def repeat(a: Array, repeats: Any, axis: int | None = None) -> Array:
    a, repeats = operand(a), np.asarray(repeats)
    if axis is None or not a.ndim:
        a, axis = a.reshape(-1), 0
    axis = normalize_axis_index(axis, a.ndim)
    if repeats.size != 1:
        return np.take(a, np.repeat(np.arange(a.shape[axis]), repeats), axis)
    return _copies(a, [1] * a.ndim, [repeats.item() if k == axis else 1 for k in range(a.ndim)])


@implements(np.roll)
def roll(a: Array, shift: Any, axis: Any = None) -> Array:
    if axis is None:
        return roll(a.reshape(-1), shift, 0).reshape(a.shape)
    for steps, along in np.broadcast(as_plain(shift), axis):
        cut = -int(steps) % max(1, a.shape[along])
        a = np.concatenate([sliced(a, along, cut), sliced(a, along, 0, cut)], along)
    return a


def _sliding(x: Array, sizes: Sequence[int], axes: Sequence[int]) -> Array:
    for size, axis in zip(sizes, axes, strict=True):
        x = np.moveaxis(windows(x, axis=axis, size=size, stride=1, dilation=1), axis + 1, -1)
    return x


@implements(sliding_window_view)
def sliding_windows(x: Array, window_shape: Any, axis: Any = None) -> Array:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    return viewing(_sliding, x, True, sizes=np.atleast_1d(window_shape).tolist(), axes=axes)


@implements(np.meshgrid)
def meshgrid(*xi: Array, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    axes = [operand(x) for x in xi]
    shapes = np.meshgrid(*map(stand_in, axes), sparse=True, indexing=indexing)  # type: ignore[call-overload]
    grids = [x.reshape(like.shape) for x, like in zip(axes, shapes)]
    return tuple(grid.copy() for grid in (grids if sparse else np.broadcast_arrays(*grids)))


@implements(np.full_like)
def full_like(a: Array, fill_value: Array, dtype: Any = None, *, shape: Any = None) -> Array:
    value = as_tensor(operand(fill_value), a.dtype if dtype is None else dtype)
    return np.broadcast_to(value, a.shape if shape is None else shape).copy()


@implements(np.pad)
def pad(array: Array, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Array:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise ValueError(
            f"np.pad has gradients for constant, edge, reflect, symmetric and wrap, not {mode!r}"
        )
    widths = np.broadcast_to(as_plain(pad_width), (array.ndim, 2)).tolist()
    if min(itertools.chain([0], *widths)) < 0:
        raise ValueError(f"np.pad needs widths of at least 0, got {pad_width}")
    fills = np.broadcast_to(operand(constant_values), (array.ndim, 2))
    result = array
    for axis, width in enumerate(widths):
        if any(width) and mode == "constant":
            shapes = [(*result.shape[:axis], n, *result.shape[axis + 1 :]) for n in width]
            before, after = (np.broadcast_to(x.astype(array.dtype), s) for x, s in zip(fills[axis], shapes))
            result = np.concatenate([before, result, after], axis)
        elif any(width):
            result = np.take(result, np.pad(np.arange(array.shape[axis]), width, mode), axis)  # type: ignore[call-overload]
    return array.copy() if result is array else result


# Diagonals and triangles


def _diagonal(a: Array, offset: int, axis1: int, axis2: int) -> Array:
    matrices = np.moveaxis(a, (axis1, axis2), (-2, -1))
    *stack, rows, columns = matrices.shape
    length = max(0, min(rows + min(offset, 0), columns - max(offset, 0)))
    first = offset if offset >= 0 else -offset * columns
    return matrices.reshape(*stack, rows * columns)[..., first : first + length * (columns + 1) : columns + 1]


@implements(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return viewing(_diagonal, a, True, offset=offset, axis1=axis1, axis2=axis2)


@implements(np.trace)
def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    return _diagonal(a, offset, axis1, axis2).sum(-1, dtype)


implements(np.linalg.diagonal)(lambda x, offset=0: diagonal(x, offset, -2, -1))
implements(np.linalg.trace)(lambda x, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))


@implements(np.diagflat)
def diagflat(v: Array, k: int = 0) -> Array:
    n = v.size + abs(k)
    first = k if k >= 0 else -k * n
    places = slice(first, first + v.size * (n + 1), n + 1)
    return index_set(np.zeros(n * n, v.dtype), places, v.reshape(-1)).reshape(n, n)


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    if v.ndim not in (1, 2):
        raise ValueError(f"np.diag takes a vector or a matrix, got shape {v.shape}")
    return diagflat(v, k) if v.ndim == 1 else diagonal(v, k)


def _on_or_below(m: Array, k: int) -> np.ndarray:
    return np.tri(m.shape[-2:][0], m.shape[-1], k, bool)


@implements(np.tril)
def tril(m: Array, k: int = 0) -> Array:
    return np.where(_on_or_below(m, k), m, np.zeros((), m.dtype))


@implements(np.triu)
def triu(m: Array, k: int = 0) -> Array:
    return np.where(_on_or_below(m, k - 1), np.zeros((), m.dtype), m)
