"""A copy of some Python state: what has changed since, how to undo that, and how to test for it quickly."""

from __future__ import annotations

import contextlib
import pickle
import random
from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.staging.places import Place, holding, same


def _contents(array: Any) -> Any:
    """All that can be read from an ndarray, a table or a set."""
    if isinstance(array, set | bytearray):
        return array.copy()
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        return _contents(array.data), _contents(array.mask)
    array = np.asarray(array)
    return array.shape, array.dtype, array.tobytes()


def _put_back(array: Any, contents: Any) -> None:
    if isinstance(array, set):
        array.clear()
        array.update(contents)
    elif isinstance(array, bytearray):
        array[:] = contents
    elif isinstance(array, np.ma.MaskedArray):
        _put_back(array.data, contents[0])
    elif isinstance(array, np.ndarray) and array.flags.writeable and not array.dtype.hasobject:
        shape, dtype, data = contents
        array[...] = np.frombuffer(data, dtype).reshape(shape)


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state(legacy=False)


def _rewind(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


class Snapshot:
    """Things that can change, each with the path that the user's code knows it by and what it held."""

    def __init__(self) -> None:
        self.places: dict[tuple[int, Any], tuple[Place, Any]] = {}
        #: Each Tensor, with the node that says whether it needs a gradient.
        self.tensors: dict[int, tuple[str, Tensor, Any]] = {}
        self._containers: list[tuple[str, Any, Any]] = []
        self._arrays: list[tuple[str, Any, Any]] = []
        self._generators: list[tuple[str, Any, Any]] = []

    def add_tensor(self, path: str, tensor: Tensor) -> None:
        self.tensors.setdefault(id(tensor), (path, tensor, tensor._node))

    def add_container(self, path: str, container: Any) -> None:
        items = container.items() if isinstance(container, dict) else container
        self._containers.append((path, container, list(items)))

    def add_array(self, path: str, array: Any) -> None:
        self._arrays.append((path, array, _contents(array)))

    def add_generator(self, path: str, generator: Any) -> None:
        self._generators.append((path, generator, _state(generator)))

    def changed_places(self) -> list[tuple[Place, Any]]:
        """The places that hold something else now, each with what it held."""
        return [(place, old) for place, old in self.places.values() if not same(place.get(), old)]

    def other_changes(self) -> list[str]:
        """The containers that grew or shrank, and the arrays that were written."""
        return [
            *(path for path, container, copy in self._containers if len(container) != len(copy)),
            *(path for path, array, contents in self._arrays if _contents(array) != contents),
        ]

    def frozen_or_thawed(self) -> list[Tensor]:
        return [t for _, t, node in self.tensors.values() if (t._node is None) != (node is None)]

    def used_generators(self) -> list[str]:
        return [
            path
            for path, generator, state in self._generators
            if pickle.dumps(_state(generator)) != pickle.dumps(state)  # a state may hold arrays
        ]

    def restore(self) -> None:
        """Undo all the changes."""
        for _, container, copy in self._containers:
            if len(container) != len(copy):
                container.clear()
                if isinstance(container, dict):
                    for key, item in copy:  # a Counter's `update` would count the pairs
                        container[key] = item
                else:
                    container.extend(copy)
        for place, old in self.changed_places():
            with contextlib.suppress(AttributeError):
                place.set(old)
        for _, array, contents in self._arrays:
            if _contents(array) != contents:
                _put_back(array, contents)
        for _, generator, state in self._generators:
            _rewind(generator, state)
        for _, tensor, node in self.tensors.values():
            tensor._node = node

    def conditions(self, free: Container[tuple[int, Any]]) -> Iterator[tuple[Any, ...]]:
        """All that must hold for the state to be as it was, except at the `free` places; see `all_of`."""
        for _, container, copy in self._containers:
            yield "len({}) == {}", container, len(copy)
        for place, value in self.places.values():
            if place.id not in free:
                yield holding(place, value)
        for _, array, contents in self._arrays:
            yield "{}({}) == {}", _contents, array, contents
        for _, tensor, node in self.tensors.values():
            is_leaf = node is not None and node.op is None
            yield ("{}._node.op is None", tensor) if is_leaf else ("{}._node is {}", tensor, node)
