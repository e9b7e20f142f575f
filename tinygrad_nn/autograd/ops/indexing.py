"""Reading and writing elements by index."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from tinygrad_nn import arrays
from tinygrad_nn.arrays import Array, ArrayLike, index_add, index_set, is_basic, take
from tinygrad_nn.autograd.ops.arithmetic import unchanged
from tinygrad_nn.autograd.registry import define, implements, viewing, without_gradient
from tinygrad_nn.autograd.tensor import Tensor


def _own_index(index: Any) -> tuple[Any, ...]:
    """The index as a tuple that holds no Tensor, and nothing that its owner could still change."""

    def own(part: Any) -> Any:
        if isinstance(part, Tensor):
            return part.array
        if isinstance(part, slice):
            return slice(*[x if x is None else operator.index(x) for x in (part.start, part.stop, part.step)])
        if isinstance(part, ArrayLike):
            return part.copy()
        if isinstance(part, list | tuple) and not np.size(part):
            return np.array(part, dtype=np.intp)
        return np.array(part) if isinstance(part, np.ndarray) or np.iterable(part) else part

    return tuple(map(own, index if isinstance(index, tuple) else (index,)))


def _put_back(g: Array, y: Array, x: Array, index: Any) -> Array:
    return index_add(np.zeros(x.shape, x.dtype), index, g)


def _written(g: Array, y: Array, x: Array, values: Array, index: Any) -> Array:
    if is_basic(index):
        return take(g, index)
    # Where an element is named twice, only the last value stays.
    shape = take(g, index).shape
    turns = np.arange(math.prod(shape)).reshape(shape)
    return np.where(
        take(index_set(np.zeros(x.shape, np.intp), index, turns), index) == turns, take(g, index), 0
    )


_take = define("take", lambda x, index: take(x, index), _put_back, selects=True)

#: `x[index]` for a basic index, where the other pieces of `x` are used too, so that nothing is dropped.
piece = define("piece", _take.forward, _put_back)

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


def _as_operand(array: Array) -> Array:
    return array if isinstance(array, Tensor) else Tensor(array)


@implements(take)
def _getitem(array: Array, index: Any) -> Array:
    return viewing(_take, _as_operand(array), index=_own_index(index))


implements(index_add)(lambda x, index, values: _index_add(_as_operand(x), values, index=_own_index(index)))
implements(index_set)(lambda x, index, values: _index_set(_as_operand(x), values, index=_own_index(index)))


@implements(arrays.check)
def _check(*args: Any, **kwargs: Any) -> None:
    without_gradient(arrays.check, [x.detach() if isinstance(x, Tensor) else x for x in args], kwargs)
