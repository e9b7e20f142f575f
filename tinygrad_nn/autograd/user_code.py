"""Running the functions of a user's op so that a slip in them is an error, and never a wrong gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array


def _read_only(x: Array) -> Array:
    if type(x) is not np.ndarray:
        return x
    view = x.view()
    view.flags.writeable = False
    return view


def on_read_only(function: Callable[..., Array]) -> Callable[..., Array]:
    """The graph shares its arrays with Tensors and with other nodes, so nobody may write into them."""
    return lambda *inputs, **options: function(*map(_read_only, inputs), **options)


class UserRules:
    """A user's gradient rules, by the position of the input."""

    def __init__(self, name: str, rules: Sequence[Callable[..., Array] | None]) -> None:
        for rule in rules:
            if rule is not None and not callable(rule):
                raise TypeError(f"each rule of {name} must be a function or None, got {rule!r}")
        self.name, self.rules = name, [rule and _on_own_gradient(rule) for rule in rules]

    def __getitem__(self, position: int) -> Callable[..., Array] | None:
        if position >= len(self.rules):
            raise TypeError(f"{self.name} has no gradient rule for input {position}; give one, or None")
        return self.rules[position]


def _on_own_gradient(rule: Callable[..., Array]) -> Callable[..., Array]:
    """Hand-written backpropagation often says `grad[x < 0] = 0`, so a rule gets a copy to write into."""

    def guarded(grad: Array, *values: Array, **options: Any) -> Array:
        return rule(grad.copy(), *map(_read_only, values), **options)

    return guarded
