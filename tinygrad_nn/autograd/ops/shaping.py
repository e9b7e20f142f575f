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
from tinygrad_nn.autograd.registry import define, implements, viewing

_reshape = define("reshape", lambda x, shape: x.reshape(shape), lambda g, y, x, shape: g.reshape(x.shape))
_transpose = define(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, y, x, axes: g.transpose([axes.index(k) for k in range(len(axes))]),
)
_broadcast_to = define("broadcast_to", np.broadcast_to, unchanged)


def _stand_in(a: Array) -> np.ndarray:
    """An array of the same shape that takes no memory, on which NumPy can work out a new shape."""
    return np.broadcast_to(False, a.shape)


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
    return reshape(a, -1, order)


@implements(np.squeeze)
def squeeze(a: Array, axis: Any = None) -> Array:
    return reshape(a, _stand_in(a).squeeze(axis).shape)


@implements(np.expand_dims)
def expand_dims(a: Array, axis: Any) -> Array:
    return reshape(a, np.expand_dims(_stand_in(a), axis).shape)


@implements(np.transpose)
def transpose(a: Array, axes: Sequence[int] | None = None) -> Array:
    order = tuple(reversed(range(a.ndim))) if axes is None else normalize_axis_tuple(tuple(axes), a.ndim)
    return viewing(_transpose, a, axes=order)


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    axes = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    axes[first], axes[second] = second, first
    return transpose(a, axes)


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Shape) -> Array:
    return viewing(_broadcast_to, array, shape=shape)


def _own_stretch(position: int, g: Array, y: Array, *arrays: Array, axis: int, edges: Shape) -> Array:
    return g[(slice(None),) * axis + (slice(edges[position], edges[position + 1]),)]


_concatenate = define(
    "concatenate", lambda *arrays, axis, edges: np.concatenate(arrays, axis), EachInput(_own_stretch)
)


@implements(np.concatenate)
def concatenate(arrays: Sequence[Array], /, axis: int | None = 0) -> Array:
    if axis is None:
        arrays, axis = [np.ravel(array) for array in arrays], 0
    shapes = [np.shape(array) for array in arrays]
    if len({len(shape) for shape in shapes}) > 1 or not shapes[0]:
        raise ValueError(f"cannot concatenate arrays of shapes {shapes}")
    axis = normalize_axis_index(axis, len(shapes[0]))
    return _concatenate(*arrays, axis=axis, edges=(0, *itertools.accumulate(s[axis] for s in shapes)))


@implements(np.stack)
def stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    return concatenate([np.expand_dims(array, axis) for array in arrays], axis)


implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
implements(np.size)(lambda a, axis=None: np.size(_stand_in(a), axis))
