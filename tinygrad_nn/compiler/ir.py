"""The compiler's program: a list of nodes, each of which computes one flat array.

A node reads other nodes through views, which are NumPy's shapes and strides. So reshaping, transposing,
slicing and broadcasting cost nothing, and few kinds of node are needed:

| op | result |
| --- | --- |
| `input`, `constant`, `empty` | given |
| `add`, `exp`, `where`, `cast`, ... | that function of the operands, element by element |
| `reduce` | the operand, or the product of two, combined over the last `attr.axes` axes |
| `gather` | the first operand, read further on by the offsets in the second |
| `scatter` | the first operand's whole array, with the second set or added there (further on by a third) |
| `call`, `result` | a call to NumPy, and one of its results |

Except in a `call`, all of a node's operands have the same shape.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.arrays import Shape


@dataclass(eq=False, slots=True)
class Node:
    op: str
    operands: tuple[View, ...]
    dtype: np.dtype
    size: int
    attr: Any = None

    @property
    def shape(self) -> Shape:
        """The loops that compute this node."""
        return self.operands[0].shape

    @property
    def is_product(self) -> bool:
        return self.op == "reduce" and len(self.operands) == 2


class Reduction(NamedTuple):
    combine: str
    axes: int


class View(NamedTuple):
    """Element (i, j, ...) is `node[offset + i * strides[0] + j * strides[1] + ...]`."""

    node: Node
    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def whole(cls, node: Node, shape: Shape) -> View:
        return cls(node, shape, dense_strides(shape))

    @property
    def dtype(self) -> np.dtype:
        return self.node.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_whole(self) -> bool:
        """Whether this is each element of the node once, in order."""
        dense = dense_strides(self.shape)
        in_order = all(n == 1 or stride == step for n, stride, step in zip(self.shape, self.strides, dense))
        return in_order and self.size == self.node.size and self.offset == 0

    @property
    def scalar(self) -> Any:
        """The value of every element if that is one known constant, else None."""
        if self.node.op == "constant" and self.node.size == 1:
            return np.frombuffer(self.node.attr, self.dtype)[0]
        return None

    def broadcast(self, shape: Shape) -> View:
        strides = [0 if n == 1 else stride for n, stride in zip(self.shape, self.strides)]
        padded = [0] * len(shape) + strides
        return View(self.node, shape, tuple(padded[len(strides) :]), self.offset)

    def permuted(self, axes: Sequence[int]) -> View:
        shape, strides = (tuple(values[axis] for axis in axes) for values in (self.shape, self.strides))
        return View(self.node, shape, strides, self.offset)


def dense_strides(shape: Shape) -> Shape:
    """The strides of a C-ordered array."""
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


@dataclass
class Program:
    """`outputs[k]` goes into the memory of input `overwrites[k]`, or into its own if there is none."""

    inputs: list[Node]
    nodes: list[Node]
    outputs: list[View]
    overwrites: dict[int, int]

    def uses(self) -> Counter[Node]:
        views = [*(view for node in self.nodes for view in node.operands), *self.outputs]
        return Counter(view.node for view in views)

    def names(self) -> dict[Node, str]:
        names = {node: f"in{k}" for k, node in enumerate(self.inputs)}
        return names | {node: f"v{k}" for k, node in enumerate(self.nodes)}

    def __str__(self) -> str:
        names = self.names()
        lines = [describe(node, names) for node in (*self.inputs, *self.nodes) if node.op != "constant"]
        for k, view in enumerate(self.outputs):
            target = names[self.inputs[self.overwrites[k]]] if k in self.overwrites else f"out{k}"
            lines.append(f"{target} <- {_operand(view, names)}")
        return "\n".join(lines)


def _operand(view: View, names: dict[Node, str]) -> str:
    if view.node.op == "constant":
        return "table" if view.scalar is None else str(view.scalar)
    if view.is_whole or view.node.size == 1:
        return names[view.node]
    terms = [f"{stride}{chr(ord('i') + axis)}" for axis, stride in enumerate(view.strides) if stride]
    return f"{names[view.node]}[{' + '.join(terms + [str(view.offset)] * bool(view.offset)) or 0}]"


def describe(node: Node, names: dict[Node, str]) -> str:
    """One line of a printed program, such as `v3: float32[8] = add(v2, in1[1j]) over (2, 4)`."""
    op, operands = node.op, [_operand(view, names) for view in node.operands]
    if op == "reduce":
        op, operands = f"reduce.{node.attr.combine}", [" * ".join(operands)]
    elif op in ("scatter", "call"):
        op += "." + (node.attr if op == "scatter" else node.attr.function.__name__)
    text = f"{names[node]}: {node.dtype}[{node.size}] = {op}"
    if operands:
        text += f"({', '.join(operands)})"
    if operands and node.op not in ("call", "result") and len(node.shape) > 1:
        text += f" over {node.shape}"
    return text
