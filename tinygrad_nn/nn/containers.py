"""Modules made of other modules."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

from tinygrad_nn.nn.module import Module


class Sequential(Module):
    """Layers applied one after another. Give them in order, or as one dict of named layers."""

    def __init__(self, *layers: Module | dict[str, Module]) -> None:
        self._layers: dict[str, Module] = {}
        named = layers[0] if len(layers) == 1 and isinstance(layers[0], dict) else dict(enumerate(layers))
        for name, layer in named.items():
            self._put(str(name), layer)

    def _put(self, name: str, layer: Any) -> None:
        if not isinstance(layer, Module):
            raise TypeError(f"Sequential takes layers such as nn.ReLU(), and layer {name} is {layer!r}")
        if layer._label is None:
            layer._label = name
        self._layers[name] = layer

    def append(self, layer: Module) -> Self:
        self._put(str(len(self)), layer)
        return self

    def forward(self, x: Any) -> Any:
        for layer in self._layers.values():
            x = layer(x)
        return x

    def _members(self) -> Iterator[tuple[str, Any]]:
        return ((name.removeprefix("_layers."), item) for name, item in super()._members())

    def __len__(self) -> int:
        return len(self._layers)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._layers.values())

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(list(self._layers.items())[index]))
        return self._layers[index] if isinstance(index, str) else list(self)[index]

    def __setitem__(self, index: int | str, layer: Module) -> None:
        self._put(index if isinstance(index, str) else list(self._layers)[index], layer)
