"""Modules made of other modules."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self

from tinygrad_nn.nn.module import Module


class _Container(Module):
    """Layers under names, which are also attributes and the keys of `state_dict`."""

    def __init__(self) -> None:
        self._layers: dict[str, Module] = {}

    def _put(self, name: str, layer: Any) -> None:
        if not isinstance(layer, Module):
            raise TypeError(
                f"{type(self).__name__} takes layers such as nn.ReLU(), and layer {name} is {layer!r}"
            )
        if layer._label is None:
            layer._label = name
        self._layers[name] = layer

    def _members(self) -> Iterator[tuple[str, Any]]:
        return ((name.removeprefix("_layers."), item) for name, item in super()._members())

    def __len__(self) -> int:
        return len(self._layers)

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["_layers"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no attribute or layer {name!r}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_layers", ()) and not hasattr(type(self), name):
            self._put(name, value)
        else:
            super().__setattr__(name, value)


class ModuleList(_Container):
    """A list of layers. A plain list on a Module works too; this one also labels them in drawings."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        super().__init__()
        self.extend(modules)

    def append(self, layer: Module) -> Self:
        """Add a layer at the end."""
        # A slice keeps its layers' numbers, so the length may be a name that is taken.
        self._put(next(str(n) for n in itertools.count(len(self)) if str(n) not in self._layers), layer)
        return self

    def extend(self, layers: Iterable[Module]) -> Self:
        """Add several layers at the end."""
        for layer in list(layers):
            self.append(layer)
        return self

    def __iter__(self) -> Iterator[Module]:
        return iter(self._layers.values())

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            return ModuleList(list(self)[index])
        return self._layers[index] if isinstance(index, str) else list(self)[index]

    def __setitem__(self, index: int | str, layer: Module) -> None:
        self._put(index if isinstance(index, str) else list(self._layers)[index], layer)


class Sequential(ModuleList):
    """Layers applied one after another. Give them in order, or as one dict of named layers.

    >>> from tinygrad_nn import nn
    >>> Sequential({"hidden": nn.Linear(2, 3), "squash": nn.Tanh(), "out": nn.Linear(3, 1, bias=False)})
    Sequential(
      (hidden): Linear(in_features=2, out_features=3)  # 9 parameters
      (squash): Tanh()
      (out): Linear(in_features=3, out_features=1, bias=False)  # 3 parameters
    )  # 12 parameters
    """

    def __init__(self, *layers: Module | dict[str, Module]) -> None:
        super().__init__()
        named = layers[0] if len(layers) == 1 and isinstance(layers[0], dict) else dict(enumerate(layers))
        for name, layer in named.items():
            self._put(str(name), layer)

    def forward(self, x: Any) -> Any:
        for layer in self._layers.values():
            x = layer(x)
        return x

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(list(self._layers.items())[index]))
        return super().__getitem__(index)


class ModuleDict(_Container, MutableMapping[str, Any]):
    """A dict of layers. A plain dict on a Module works too; this one also labels them in drawings."""

    # A Mapping compares by content and has no hash, but a Module is known by its identity.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] = ()) -> None:
        super().__init__()
        self.update(modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._layers)

    def __getitem__(self, name: str) -> Any:
        return self._layers[name]

    def __setitem__(self, name: str, layer: Module) -> None:
        self._put(name, layer)

    def __delitem__(self, name: str) -> None:
        del self._layers[name]
