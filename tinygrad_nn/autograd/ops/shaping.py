"""Ops that rearrange elements."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tinygrad_nn.arrays import Array, Shape
from tinygrad_nn.autograd.op import EachInput
from tinygrad_nn.autograd.ops.arithmetic import unchanged
from tinygrad_nn.autograd.ops.indexing import piece
from tinygrad_nn.autograd.registry import define, implements, operand, viewing

_reshape = define("reshape", lambda x, shape: x.reshape(shape), lambda g, y, x, shape: g.reshape(x.shape))
_transpose = define(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, y, x, axes: g.transpose([axes.index(k) for k in range(len(axes))]),
)
_broadcast_to = define("broadcast_to", np.broadcast_to, unchanged)


_NOTHING = np.dtype([])


def stand_in(a: Array) -> np.ndarray:
    """An array of the same shape that takes no memory, on which NumPy can work out a new shape."""
    return np.empty(a.shape, _NOTHING)


@implements(np.reshape)
def reshape(a: Array, /, shape: Any, order: str = "C") -> Array:
    shape = tuple(shape) if np.iterable(shape) else (shape,)
    if order == "F":
        return reshape(a.T, shape[::-1]).T
    if order != "C":
        raise ValueError(f"a Tensor is reshaped in order 'C' or 'F', not {order!r}")
    return viewing(_reshape, a, shape=shape)


@implements(np.ravel)
def ravel(a: Array, order: str = "C") -> Array:
    return reshape(a, a.size, order)


@implements(np.squeeze)
def squeeze(a: Array, axis: Any = None) -> Array:
    return reshape(a, stand_in(a).squeeze(axis).shape)


@implements(np.expand_dims)
def expand_dims(a: Array, axis: Any) -> Array:
    return reshape(a, np.expand_dims(stand_in(a), axis).shape)


@implements(np.transpose)
def transpose(a: Array, axes: Sequence[int] | None = None) -> Array:
    order = tuple(reversed(range(a.ndim))) if axes is None else normalize_axis_tuple(tuple(axes), a.ndim)
    return viewing(_transpose, a, True, axes=order)


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    axes = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    axes[first], axes[second] = second, first
    return transpose(a, axes)


implements(np.matrix_transpose, np.linalg.matrix_transpose)(lambda x: swapaxes(x, -1, -2))


@implements(np.moveaxis)
def moveaxis(a: Array, source: Any, destination: Any) -> Array:
    sources, destinations = (normalize_axis_tuple(axes, a.ndim) for axes in (source, destination))
    if len(sources) != len(destinations):
        raise ValueError(f"moveaxis got {len(sources)} axes to move, and {len(destinations)} places for them")
    axes = [k for k in range(a.ndim) if k not in sources]
    for place, axis in sorted(zip(destinations, sources)):
        axes.insert(place, axis)
    return transpose(a, axes)


@implements(np.rollaxis)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    return transpose(a, np.rollaxis(np.empty(range(a.ndim)), axis, start).shape)


@implements(np.flip)
def flip(m: Array, axis: Any = None) -> Array:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return viewing(
        piece, m, True, index=tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))
    )


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.rot90)
def rot90(m: Array, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    for _ in range(k % 4):
        m = swapaxes(flip(m, axes[1]), *axes)
    return m


def _at_least(function: Any) -> None:
    @implements(function)
    def at_least(*arrays: Array) -> Array:
        results = tuple(reshape(a, function(stand_in(a)).shape) for a in map(operand, arrays))
        return results[0] if len(results) == 1 else results


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _at_least(_function)


@implements(np.broadcast_arrays)
def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    arrays = tuple(map(operand, arrays))
    shape = np.broadcast_shapes(*[a.shape for a in arrays])
    return tuple(a if a.shape == shape else np.broadcast_to(a, shape) for a in arrays)


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Shape) -> Array:
    return viewing(_broadcast_to, array, True, shape=tuple(shape) if np.iterable(shape) else shape)


def _own_stretch(position: int, g: Array, y: Array, *arrays: Array, axis: int, edges: Shape) -> Array:
    return g[(slice(None),) * axis + (slice(edges[position], edges[position + 1]),)]


_concatenate = define(
    "concatenate", lambda *arrays, axis, edges: np.concatenate(arrays, axis), EachInput(_own_stretch)
)


@implements(np.concatenate)
def concatenate(arrays: Sequence[Array], /, axis: int | None = 0, *, dtype: Any = None) -> Array:
    arrays = [operand(array) if dtype is None else operand(array).astype(dtype) for array in arrays]
    if axis is None:
        arrays, axis = [np.ravel(array) for array in arrays], 0
    shapes = [array.shape for array in arrays]
    if len({len(shape) for shape in shapes}) > 1 or not shapes[0]:
        raise ValueError(f"cannot concatenate arrays of shapes {shapes}")
    axis = normalize_axis_index(axis, len(shapes[0]))
    return _concatenate(*arrays, axis=axis, edges=(0, *itertools.accumulate(s[axis] for s in shapes)))


@implements(np.stack)
def stack(arrays: Sequence[Array], axis: int = 0, *, dtype: Any = None) -> Array:
    arrays = [operand(array) for array in arrays]
    shapes = {array.shape for array in arrays}
    if len(shapes) > 1:
        raise ValueError(f"np.stack needs arrays of one shape, got {sorted(shapes)}")
    shape = np.expand_dims(stand_in(arrays[0]), axis).shape
    return concatenate([_reshape(array, shape=shape) for array in arrays], axis, dtype=dtype)


implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
implements(np.size)(lambda a, axis=None: np.size(stand_in(a), axis))
