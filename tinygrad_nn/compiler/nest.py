"""A kernel as a nest of loops around scalar instructions.

A nest names no node, only numbered pointers, so kernels that differ in nothing but their memory (the
time steps of a recurrent network, say) have equal nests and share their machine code.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinygrad_nn.arrays import Shape
from tinygrad_nn.compiler.fuse import Kernel
from tinygrad_nn.compiler.ir import Node, View, dense_strides
from tinygrad_nn.compiler.memory import Address, Layout


class Instruction(NamedTuple):
    """`args` are earlier instructions. A load or store touches `pointer` at Σ index × stride.

    `load` may take an offset as its argument. `store` and `accumulate` take a value, then maybe an offset.
    """

    op: str
    dtype: np.dtype
    args: tuple[int, ...] = ()
    pointer: int | None = None
    strides: Shape = ()
    #: A constant's bytes, or the name of the function that a reduction combines with.
    attr: bytes | str | None = None


@dataclass(frozen=True)
class Nest:
    """Up to its `reduce` the code runs at each point of `shape`, and after it at each outer point."""

    shape: Shape
    outer: int
    code: tuple[Instruction, ...]
    pointers: int

    @property
    def reduction(self) -> int | None:
        return next((k for k, instruction in enumerate(self.code) if instruction.op == "reduce"), None)


def nest_of(kernel: Kernel, layout: Layout) -> tuple[Nest, list[Address]]:
    """The kernel's nest, and the address to pass for each pointer."""
    total = max(kernel.periods)
    inner = total // kernel.reduction.size if kernel.reduction else 1
    periods = sorted(kernel.periods, reverse=True)[1:]
    shape = kernel.shape
    if total == inner:  # there is always an outer axis, if only of length 1
        shape, periods = (1, *shape), [total, *periods]
    code: dict[Instruction, int] = {}
    pointers: dict[Address, int] = {}
    values: dict[Node, int] = {}

    def add(instruction: Instruction) -> int:
        return code.setdefault(instruction, len(code))

    def access(op: str, view: View, *args: int) -> int:
        buffer, start = layout.addresses[view.node]
        pointer = pointers.setdefault(
            Address(buffer, start + view.offset * view.dtype.itemsize), len(pointers)
        )
        return add(Instruction(op, view.dtype, args, pointer, _strides(view, periods, total)))

    def value(view: View) -> int:
        if view.node in values:
            return values[view.node]
        if view.scalar is not None:
            return add(Instruction("constant", view.dtype, (), None, (0,) * len(shape), view.node.attr))
        return access("load", view)

    # What runs inside a reduction's loops comes first.
    nodes = sorted(kernel.nodes, key=lambda node: (math.prod(node.shape) < total, node is kernel.reduction))
    stores: list[Node] = []
    for node in nodes:
        if node is kernel.reduction:
            args = [value(view) for view in node.operands]
            if node.dtype != node.operands[0].dtype:
                args = [add(Instruction("cast", node.dtype, (args[0],)))]
            while stores:
                access("store", View.whole(stores[-1], (stores[-1].size,)), values[stores.pop()])
            values[node] = add(Instruction("reduce", node.dtype, tuple(args), attr=node.attr.combine))
        elif node.op == "copy":
            values[node] = value(node.operands[0])
        elif node.op == "gather":
            values[node] = access("load", node.operands[0], value(node.operands[1]))
        elif node.op == "scatter":
            access(
                "store" if node.attr == "set" else "accumulate",
                node.operands[0],
                *map(value, node.operands[1:]),
            )
        else:
            values[node] = add(Instruction(node.op, node.dtype, tuple(map(value, node.operands))))
        if node in kernel.stored and node.op != "scatter":
            stores.append(node)
    # Stores come last, because one may overwrite an input that a later node of this kernel reads.
    for node in stores:
        access("store", View.whole(node, (node.size,)), values[node])
    outer = sum(period >= inner for period in periods)
    return Nest(shape, outer, tuple(code), len(pointers)), list(pointers)


def _strides(view: View, periods: list[int], total: int) -> Shape:
    """The view's strides along the kernel's loops, which may cut its axes finer."""
    scale = total // view.size
    axes = [
        (step * scale, n, stride)
        for step, n, stride in zip(dense_strides(view.shape), view.shape, view.strides)
    ]
    return tuple(
        next((stride * (period // step) for step, n, stride in axes if step <= period < step * n), 0)
        for period in periods
    )
