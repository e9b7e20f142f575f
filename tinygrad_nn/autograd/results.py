"""What the transforms hand back: fresh arrays for SciPy and the like, or else Tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array, ArrayLike, leaves, map_nested
from tinygrad_nn.autograd.tensor import Tensor, wrap


def rebuilt(nest: Any, items: Iterable[Any]) -> Any:
    """The nesting of `nest` around other leaves."""
    remaining = iter(items)
    return map_nested(lambda _: next(remaining), nest)


def any_tensor(nest: Any) -> bool:
    return any(isinstance(x, Tensor) for x in leaves(nest))


def as_result(x: Array, as_tensor: bool, with_graph: bool) -> Array:
    """`x` as a Tensor or an array of its own, which the caller may write into."""
    array = x.array if isinstance(x, Tensor) else x
    node = x._node if with_graph and isinstance(x, Tensor) else None
    if as_tensor or node is not None:
        return wrap(array, node)
    if isinstance(array, ArrayLike):
        return array.copy()
    return np.array(array, order="C") if array.shape else array[()]
