"""The names of Tensors that need no gradient. The graph holds only their arrays, so drawings ask here."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array

_tensors: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_names: dict[int, str | None] = {}  # by the id of the array, which may outlive its Tensor


def remember_name(tensor: Any) -> None:
    """Note the name that this Tensor has just been given."""
    _tensors[id(tensor)] = tensor
    if isinstance(tensor._array, np.generic) and tensor._node is None:
        tensor._array = np.asarray(tensor._array)  # a scalar cannot be referred to weakly
    array = tensor._array
    if type(array) is np.ndarray:
        if id(array) not in _names:
            weakref.finalize(array, _names.pop, id(array))
        _names[id(array)] = tensor.name


def name_of(array: Array) -> str | None:
    """The name of the Tensor that holds `array`, or that held it when it was named."""
    if id(array) in _names:
        return _names[id(array)]
    return next((tensor.name for tensor in list(_tensors.values()) if tensor._array is array), None)
