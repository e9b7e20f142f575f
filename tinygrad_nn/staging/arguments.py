"""A compiled function's arguments. Arrays, plain Tensors and floats are data; all else selects the code."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any

import numpy as np

from tinygrad_nn.arrays import as_array
from tinygrad_nn.autograd.tensor import Tensor

_BY_VALUE = (int, bool, str, bytes, type(None), range, np.dtype)


class Identity:
    """Stands for an object in a signature, whatever that object's own `==` does."""

    __slots__ = ("thing",)

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __hash__(self) -> int:
        return id(self.thing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.thing is self.thing


def _is_nest(x: Any) -> bool:
    return type(x) in (list, tuple, dict) or (isinstance(x, tuple) and hasattr(x, "_make"))


def signature(x: Any, data: list[Any], state: Container[int]) -> Any:
    """What compiled code may assume of an argument. Its arrays and floats are appended to `data`.

    A Tensor that needs a gradient, or whose id is in `state`, is not data: the function may change it.
    """
    kind = type(x)
    if kind is np.ndarray:
        data.append(x)
        return x.shape, x.dtype
    if kind is Tensor and x._node is None and id(x) not in state:
        data.append(x.array)
        return Tensor, x.shape, x.dtype
    if kind is float:
        data.append(x)
        return float
    if _is_nest(x):
        items = x.values() if kind is dict else x
        return kind, tuple(x) if kind is dict else None, *[signature(item, data, state) for item in items]
    if isinstance(x, _BY_VALUE):
        return kind, x
    if kind is slice:
        return kind, x.start, x.stop, x.step
    if hasattr(kind, "__array__") and not isinstance(x, Tensor):
        return signature(as_array(x), data, state)
    return Identity(x)


def replaced(x: Any, state: Container[int], stand_in: Callable[[Any], Any]) -> Any:
    """The argument with a stand-in for each piece of data, in the order of `signature`."""
    if type(x) is dict:
        return {key: replaced(item, state, stand_in) for key, item in x.items()}
    if _is_nest(x):
        return getattr(x, "_make", type(x))([replaced(item, state, stand_in) for item in x])
    if isinstance(x, Tensor):
        return stand_in(x) if type(x) is Tensor and x._node is None and id(x) not in state else x
    data: list[Any] = []
    signature(x, data, state)
    return stand_in(x if isinstance(x, float | np.generic) else as_array(x)) if data else x


def objects(key: Any) -> list[Any]:
    """The objects that a signature holds by identity."""
    if isinstance(key, Identity):
        return [key.thing]
    return [thing for item in key for thing in objects(item)] if type(key) is tuple else []
