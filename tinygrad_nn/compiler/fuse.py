"""Fusion: group nodes into kernels, each of which is one nest of loops.

A node sinks into the kernel of its first reader, if that reads it element for element. So a product
takes in the bias and the activation after it, and a weight's gradient is used up by the optimiser's
formula while it is still in registers.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass, field

from tinygrad_nn.arrays import Shape
from tinygrad_nn.compiler.ir import Node, Program, View, dense_strides

#: LLVM's time grows faster than a function's length, so kernels stay short.
_MOST_NODES = 64
_GIVEN = ("input", "constant", "empty", "result")


@dataclass(eq=False)
class Kernel:
    """Nodes that run together, in order. Those before a reduction run inside its loops, the rest after."""

    nodes: list[Node]
    #: Where it runs among the kernels.
    position: int
    #: The loops, as the number of innermost steps in one step of each, and in all of them.
    periods: set[int] = field(default_factory=set)
    reduction: Node | None = None
    #: The nodes that are needed outside, and so go to memory.
    stored: list[Node] = field(default_factory=list)

    @property
    def is_call(self) -> bool:
        return self.nodes[0].op == "call"

    @property
    def reads(self) -> list[View]:
        inside = set(self.nodes)
        return [view for node in self.nodes for view in node.operands if view.node not in inside]

    @property
    def shape(self) -> Shape:
        return tuple(
            outer // inner for outer, inner in itertools.pairwise(sorted(self.periods, reverse=True))
        )


def _periods(node: Node) -> set[int]:
    return {1, *dense_strides(node.shape), math.prod(node.shape)}


def _is_direct(reader: Node, position: int) -> bool:
    """Whether the reader takes this operand's elements as they are made, so that they need no memory."""
    if (
        reader.op in ("call", "result")
        or reader.is_product
        or (reader.op in ("gather", "scatter") and not position)
    ):
        return False
    return reader.operands[position].is_whole


def fuse(program: Program) -> list[Kernel]:
    readers: dict[Node, list[tuple[Node, bool]]] = defaultdict(list)
    product: dict[Node, Node] = {}  # the product that each node could share a kernel with
    for node in program.nodes:
        for position, view in enumerate(node.operands):
            direct = _is_direct(node, position)
            if direct and view.node in product and not readers[view.node] and node.op != "reduce":
                product[node] = product[view.node]
            readers[view.node].append((node, direct))
        if node.is_product:
            product[node] = node

    kernels: list[Kernel] = []
    home: dict[Node, Kernel] = {}
    for position, node in reversed(list(enumerate(program.nodes))):
        if node.op in _GIVEN:
            continue
        kernel = None
        if node.op not in ("call", "scatter") and readers[node]:
            first = min((home[reader] for reader, _ in readers[node]), key=lambda kernel: kernel.position)
            direct = all(direct for reader, direct in readers[node] if home[reader] is first)
            own, other = product.get(node), product.get(first.nodes[0])
            # A node stays with its own product rather than join a kernel that is after another reduction.
            tempted = own is not None and (first.reduction is not None or other not in (None, own))
            if direct and not tempted and _join(first, node):
                kernel = first
        if kernel is None:
            kernel = Kernel([node], position)
            if node.op != "call":
                kernel.periods, kernel.reduction = _periods(node), node if node.op == "reduce" else None
            kernels.append(kernel)
        home[node] = kernel

    outputs = {view.node for view in program.outputs}
    for kernel in kernels:
        kernel.nodes.reverse()
        if kernel.is_call:
            kernel.stored = [result for result, _ in readers[kernel.nodes[0]]]
        else:
            kernel.stored = [
                node
                for node in kernel.nodes
                if node in outputs or any(home[r] is not kernel for r, _ in readers[node])
            ]
    return kernels[::-1]


def _is_better_flat(kernel: Kernel, product: Node) -> bool:
    """A long formula would rather run through a small result in one go than row by row with ragged ends."""
    ragged = len(product.shape) > 2 and product.shape[-2] * product.dtype.itemsize % 64 != 0
    return ragged and len(kernel.periods) == 2 and len(kernel.nodes) >= 12 and product.size <= 1 << 17


def _join(kernel: Kernel, node: Node) -> bool:
    """Add the node if one nest of loops can serve both."""
    steps = math.prod(node.shape)
    in_order = kernel.nodes[0].op == "scatter" and len(kernel.nodes[0].operands) == 3  # indices may repeat
    if len(kernel.nodes) >= _MOST_NODES or (node.op == "reduce" and (kernel.reduction or in_order)):
        return False
    if node.is_product and _is_better_flat(kernel, node):
        return False
    total = max(steps, *kernel.periods)
    periods = {period * (total // max(kernel.periods)) for period in kernel.periods}
    periods |= {period * (total // steps) for period in _periods(node)}
    if any(outer % inner for inner, outer in itertools.pairwise(sorted(periods))):
        return False
    kernel.nodes.append(node)
    kernel.periods = periods
    if node.op == "reduce":
        kernel.reduction = node
    return True
