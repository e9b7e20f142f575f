"""Rewrites that need to know who reads each node. Those that do not are in `build`."""

from __future__ import annotations

from dataclasses import replace

from tinygrad_nn.compiler.build import coalesced
from tinygrad_nn.compiler.ir import Node, Program, View


def simplify(program: Program) -> None:
    drop_dead(program)
    give_outputs_nodes(program)
    give_scatters_targets(program)
    drop_dead(program)


def drop_dead(program: Program) -> None:
    """Remove what neither an output nor a check needs, such as gradients that nobody reads."""
    live = {view.node for view in program.outputs}
    for node in reversed(program.nodes):
        if node in live or (node.op == "call" and not node.attr.results):
            live.add(node)
            live.update(view.node for view in node.operands)
    program.nodes = [node for node in program.nodes if node in live]


def copy_of(view: View) -> Node:
    return Node("copy", coalesced([view])[0], view.dtype, view.size)


def give_outputs_nodes(program: Program) -> None:
    """Make each output the whole of a computed node of its own, which can then be computed in its place."""
    taken: set[Node] = set()
    for k, view in enumerate(program.outputs):
        if view.size and (not view.is_whole or view.node in taken or view.node.op in ("input", "constant")):
            program.nodes.append(copy_of(view))
            program.outputs[k] = View.whole(program.nodes[-1], view.shape)
        taken.add(program.outputs[k].node)


def give_scatters_targets(program: Program) -> None:
    """A scatter writes into its first operand's memory, so it gets a copy if anything else reads that."""
    uses = program.uses()
    nodes: list[Node] = []
    for node in program.nodes:
        if node.op == "scatter":
            target, *rest = node.operands
            source = target.node
            if uses[source] > 1 or source.op in ("input", "constant"):
                if source.op in ("copy", "empty"):  # as cheap to make again as to copy
                    nodes.append(replace(source))
                    uses.update(view.node for view in source.operands)
                else:
                    nodes.append(copy_of(View.whole(source, (source.size,))))
                node.operands = (target._replace(node=nodes[-1]), *rest)
        nodes.append(node)
    program.nodes = nodes
