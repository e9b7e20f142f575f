"""Making nodes in a canonical form, each only once, and none where algebra gives the answer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Shape
from tinygrad_nn.compiler.ir import Node, Reduction, View

#: For each op, the constant second operand that leaves the first as it is.
_NEUTRAL = {"multiply": 1, "divide": 1, "subtract": 0, "power": 1}


def coalesced(views: Sequence[View], inner: int = 0) -> tuple[tuple[View, ...], int]:
    """The same elements in the fewest loops, and how many of those stand for the last `inner` axes."""
    shape: list[int] = []
    strides: list[list[int]] = []
    border = len(views[0].shape) - inner
    outer = 0
    for axis, n in enumerate(views[0].shape):
        if n == 1:
            continue
        steps = [view.strides[axis] for view in views]
        may_join = len(shape) > (0 if axis < border else outer)
        if may_join and strides[-1] == [step * n for step in steps]:
            shape[-1] *= n
            strides[-1] = steps
        else:
            shape.append(n)
            strides.append(steps)
        if axis < border:
            outer = len(shape)
    merged = (View(v.node, tuple(shape), tuple(s[k] for s in strides), v.offset) for k, v in enumerate(views))
    return tuple(merged), len(shape) - outer


def _memory_order(views: Sequence[View], axes: Sequence[int]) -> list[int]:
    """The axes from the longest stride to the shortest, so that a transposed array is not moved."""
    long = [axis for axis in sorted(axes) if views[0].shape[axis] > 1]
    orders = [
        sorted(long, key=lambda axis: -abs(view.strides[axis]))
        for view in views
        if all(view.strides[axis] for axis in long)
    ]
    order = long if long in orders or not orders else orders[0]
    return order + [axis for axis in axes if axis not in long]


def _laid_out(node: Node, shape: Shape, order: Sequence[int]) -> View:
    """The node as an array of this shape whose axes lie in memory in this order."""
    stored = View.whole(node, tuple(shape[axis] for axis in order))
    return stored.permuted([order.index(axis) for axis in range(len(shape))])


class Builder:
    """Takes and returns views with NumPy's shapes, and keeps the nodes behind them in order."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._made: dict[Any, Node] = {}

    def node(self, op: str, operands: Sequence[View], dtype: Any, size: int, attr: Any = None) -> Node:
        key = (op, tuple(operands), np.dtype(dtype), size, attr)
        if key not in self._made:
            self._made[key] = Node(*key)
            self.nodes.append(self._made[key])
        return self._made[key]

    def constant(self, value: Any, dtype: Any = None) -> View:
        array = np.asarray(value, dtype)
        if not array.size or not any(array.strides):
            first = array.flat[0] if array.size else np.zeros((), array.dtype)
            return View(self.node("constant", (), array.dtype, 1, first.tobytes()), (), ()).broadcast(
                array.shape
            )
        return View.whole(self.node("constant", (), array.dtype, array.size, array.tobytes()), array.shape)

    def apply(self, op: str, *operands: View, dtype: Any = None) -> View:
        """An elementwise op on operands that broadcast. Its dtype is by default the last operand's."""
        dtype = np.dtype(dtype or operands[-1].dtype)
        shape = np.broadcast_shapes(*[view.shape for view in operands])
        operands = tuple(view.broadcast(shape) for view in operands)
        if op != "gather" and (simpler := self._simplified(op, operands, dtype)) is not None:
            return simpler.broadcast(shape)
        # Along an axis where no operand changes, one result serves for all.
        needed = tuple(
            n if any(view.strides[axis] for view in operands) else 1 for axis, n in enumerate(shape)
        )
        order = _memory_order([view._replace(shape=needed) for view in operands], range(len(shape)))
        merged, _ = coalesced([view._replace(shape=needed).permuted(order) for view in operands])
        return _laid_out(self.node(op, merged, dtype, math.prod(needed)), needed, order).broadcast(shape)

    def _simplified(self, op: str, operands: tuple[View, ...], dtype: np.dtype) -> View | None:
        first, scalars = operands[0], [view.scalar for view in operands]
        if all(scalar is not None for scalar in scalars):
            with np.errstate(all="ignore"):
                value = scalars[0].astype(dtype) if op == "cast" else getattr(np, op)(*scalars)
            return self.constant(value, dtype)
        if op == "where" and scalars[0] is not None:
            return operands[1 if scalars[0] else 2]
        if op in _NEUTRAL and scalars[1] == _NEUTRAL[op] and not np.signbit(scalars[1]):
            return first
        if op == "multiply" and scalars[0] == 1:
            return operands[1]
        if op == "power" and scalars[1] in (2, 3, 4):
            return self.apply("multiply", first, self.apply(op, first, self.constant(scalars[1] - 1, dtype)))
        if op == "power" and scalars[1] == 0.5:
            return self.apply("sqrt", first)
        if op == "power" and scalars[1] == -1 and dtype.kind == "f":
            return self.apply("divide", self.constant(1, dtype), first)
        if op == "add":
            return self._accumulated(*operands) or self._accumulated(*reversed(operands))
        return None

    def _accumulated(self, total: View, term: View) -> View | None:
        """a + (zeros with v added somewhere) is a with v added there. Slices' gradients take this form."""
        node = term.node
        if node.op != "scatter" or node.attr != "add" or not term.is_whole:
            return None
        target, *rest = node.operands
        if target.node.op != "copy" or target.node.operands[0].scalar != 0:
            return None
        return View.whole(
            self.scatter("add", target._replace(node=self.dense(total).node), *rest), total.shape
        )

    def cast(self, view: View, dtype: Any) -> View:
        return view if view.dtype == dtype else self.apply("cast", view, dtype=dtype)

    def dense(self, view: View) -> View:
        """The same elements as a whole node."""
        if view.is_whole and view.scalar is None:
            return View.whole(view.node, view.shape)
        return View.whole(self.node("copy", coalesced([view])[0], view.dtype, view.size), view.shape)

    def reduce(self, combine: str, operands: Sequence[View], axes: Sequence[int], dtype: Any) -> View:
        """Combine one operand, or the product of two, over `axes`, which the result lacks."""
        shape = np.broadcast_shapes(*[view.shape for view in operands])
        operands = [view.broadcast(shape) for view in operands]
        kept = [axis for axis in range(len(shape)) if axis not in axes]
        outer = _memory_order(operands, kept)
        merged, inner = coalesced(
            [v.permuted(outer + _memory_order(operands, axes)) for v in operands], len(axes)
        )
        if inner == 0:
            factors = [view.permuted(kept) for view in operands]
            return self.cast(self.apply("multiply", *factors) if len(factors) == 2 else factors[0], dtype)
        result = tuple(shape[axis] for axis in kept)
        node = self.node("reduce", merged, dtype, math.prod(result), Reduction(combine, inner))
        return _laid_out(node, result, [kept.index(axis) for axis in outer])

    def scatter(self, mode: str, target: View, *operands: View) -> Node:
        """The whole of `target.node` after values are set or added at `target`, moved on by any offsets."""
        if not target.size:
            return target.node
        merged, _ = coalesced([target, *[view.broadcast(target.shape) for view in operands]])
        return self.node("scatter", merged, target.dtype, target.node.size, mode)

    def empty(self, shape: Shape, dtype: Any) -> View:
        return View.whole(self.node("empty", (), dtype, math.prod(shape)), shape)
