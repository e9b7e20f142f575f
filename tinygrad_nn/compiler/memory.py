"""Memory planning: where each stored node lives.

Inputs and outputs have buffers of their own. All else shares one arena, at offsets that are used again
as soon as their last reader has run.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from tinygrad_nn.compiler.fuse import Kernel
from tinygrad_nn.compiler.ir import Node, Program, View
from tinygrad_nn.compiler.simplify import copy_of

ALIGNMENT = 64


class Address(NamedTuple):
    buffer: int
    offset: int  # in bytes


@dataclass
class Layout:
    """The buffers are the arena, then the inputs, the outputs that overwrite none, and the constants."""

    addresses: dict[Node, Address]
    arena_bytes: int
    #: The buffer of each output.
    outputs: list[int]
    constants: dict[int, bytes]
    buffers: int


def plan(program: Program, kernels: list[Kernel]) -> Layout:
    """Place every node. This may add kernels that copy results into place at the end."""
    addresses = {node: Address(1 + k, 0) for k, node in enumerate(program.inputs)}
    last_reader = {view.node: step for step, kernel in enumerate(kernels) for view in kernel.reads}
    writer = {node: step for step, kernel in enumerate(kernels) for node in kernel.stored}
    owner: dict[Node, Node] = {}  # a scatter lives in the memory of the node that it began from
    for node in program.nodes:
        if node.op == "scatter":
            owner[node] = owner.get(node.operands[0].node, node.operands[0].node)

    buffers, outputs = 1 + len(program.inputs), []
    for k, view in enumerate(program.outputs):
        node = view.node
        if k in program.overwrites:
            old = program.inputs[program.overwrites[k]]
            address = addresses[old]
            if view.size and not _may_overwrite(old, node, kernels, last_reader.get(old, -1), writer[node]):
                node = copy_of(View.whole(node, (node.size,)))
                kernels.append(Kernel([node], len(program.nodes), {1, node.size}, stored=[node]))
                program.nodes.append(node)
        else:
            address, buffers = Address(buffers, 0), buffers + 1
        if view.size:
            addresses[owner.get(node, node)] = address
        outputs.append(address.buffer)

    constants = {}
    for node in program.nodes:
        if node.op == "constant" and node.size > 1:
            addresses[node], constants[buffers] = Address(buffers, 0), node.attr
            buffers += 1

    arena_bytes = _fill_arena(kernels, owner, addresses)
    addresses.update({node: addresses[first] for node, first in owner.items()})
    return Layout(addresses, arena_bytes, outputs, constants, buffers)


def _may_overwrite(old: Node, new: Node, kernels: list[Kernel], last_read: int, written: int) -> bool:
    """Whether each element of `old` has had its last reader when that element of `new` is stored."""
    if new.op == "scatter" or last_read > written:
        return False
    kernel = kernels[written]
    return last_read < written or all(
        view.is_whole and node.op not in ("gather", "call") and not node.is_product
        for node in kernel.nodes
        for view in node.operands
        if view.node is old
    )


def _fill_arena(kernels: list[Kernel], owner: dict[Node, Node], addresses: dict[Node, Address]) -> int:
    touched = [
        dict.fromkeys(
            owner.get(node, node) for node in (*kernel.stored, *[view.node for view in kernel.reads])
        )
        for kernel in kernels
    ]
    last_use = {node: step for step, nodes in enumerate(touched) for node in nodes}
    free: dict[int, list[int]] = defaultdict(list)
    end = 0
    for step, nodes in enumerate(touched):
        for node in nodes:
            if node not in addresses and node.op != "constant":
                if not free[_bytes(node)]:
                    free[_bytes(node)].append(end)
                    end += _bytes(node)
                addresses[node] = Address(0, free[_bytes(node)].pop())
        for node in nodes:
            if last_use[node] == step and node.op != "constant" and addresses[node].buffer == 0:
                free[_bytes(node)].append(addresses[node].offset)
    return end


def _bytes(node: Node) -> int:
    return -(-node.size * node.dtype.itemsize // ALIGNMENT) * ALIGNMENT
