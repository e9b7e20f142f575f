"""What the lowering rules share.

A rule takes the builder, the Symbol of a call's result, and the call's arguments with an `Operand` for each
traced array. It returns the result's view, or declines by returning None or raising `Declined`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tinygrad_nn.arrays import leaves, map_nested
from tinygrad_nn.compiler.build import Builder
from tinygrad_nn.compiler.ir import View
from tinygrad_nn.compiler.trace import Symbol

RULES: dict[Any, Callable[..., View | None]] = {}


class Declined(Exception):
    """The rule does not cover this form of the call."""


@dataclass(frozen=True)
class Operand:
    """A traced array among a call's arguments."""

    view: View
    number: bool = False


@dataclass(frozen=True, eq=False)
class HostCall:
    """A call left to NumPy. With `unless`, it is made only if the node's last operand is false."""

    function: Callable[..., Any]
    #: `(args, kwargs)`, with a Symbol for each operand, whose `index` is its position in the node.
    arguments: Any
    results: tuple[Symbol, ...]
    line: str
    unless: bool = False


def host_call(b: Builder, call: HostCall, unless: View | None = None) -> list[View]:
    operands: list[View] = []

    def numbered(item: Any) -> Any:
        if not isinstance(item, Operand):
            return item
        operands.append(item.view)
        return Symbol(len(operands) - 1, item.view.shape, item.view.dtype, item.number)

    call = replace(call, arguments=map_nested(numbered, call.arguments), unless=unless is not None)
    node = b.node("call", operands if unless is None else [*operands, unless], bool, 0, call)
    return [
        View.whole(
            b.node("result", [View(node, (), ())], result.dtype, math.prod(result.shape), k), result.shape
        )
        for k, result in enumerate(call.results)
    ]


def rule_for(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(rule: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


def view_of(b: Builder, item: Any, dtype: Any = None) -> View:
    """An argument that stands for an array."""
    if isinstance(item, Operand):
        return item.view if dtype is None else b.cast(item.view, dtype)
    require_static(item)
    if isinstance(item, np.ndarray):
        return b.constant(item) if dtype is None else b.cast(b.constant(item), dtype)
    try:
        with np.errstate(over="ignore"):
            return b.constant(item, dtype)
    except OverflowError:
        raise Declined from None


def require_static(arguments: Any) -> None:
    """Decline unless these arguments are known now."""
    if any(isinstance(item, Operand) for item in leaves(arguments)):
        raise Declined
