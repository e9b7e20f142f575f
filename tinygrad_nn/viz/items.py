"""What a picture of the computation graph holds: its items, the one to blame for a NaN, and folding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array
from tinygrad_nn.autograd.anomaly import newly_non_finite
from tinygrad_nn.autograd.backward import Node
from tinygrad_nn.autograd.modes import Scope
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.viz.style import counted


@dataclass(eq=False, slots=True)
class Item:
    """One node of the picture: a "leaf", an "op", untracked "data", a folded "layer" or a "gap"."""

    kind: str
    title: str
    value: Array = None
    gradient: Array = None
    name: str | None = None
    #: The layer calls that it lies in, outermost first. Each call has its own tuple, so compare with `is`.
    boxes: tuple[Scope, ...] = ()
    #: The items that it is computed from, and the position of each among the op's inputs.
    sources: list[tuple[Item, int | None]] = field(default_factory=list)
    node: Node | None = None
    #: What a folded item stands for.
    members: list[Item] = field(default_factory=list)
    #: "value" or "gradient", on the item where NaN or ∞ first appears.
    fault: str | None = None


def is_written_inline(operand: Any) -> bool:
    """Plain numbers go in their op's title, and get no item of their own."""
    return operand is None or type(operand) in (int, float, bool)


def collect(tensors: Sequence[Tensor]) -> list[Item]:
    """Everything behind `tensors` in the order of computation, each input just before its first user."""
    nodes = {tensor._node for tensor in tensors if tensor._node is not None}
    # Leaves keep the gradient of an earlier graph, which has no place in a picture of this one.
    after_backward = any(node.gradient is not None for node in nodes)
    waiting = list(nodes)
    while waiting:
        for parent in waiting.pop().parents:
            if parent is not None and parent not in nodes:
                nodes.add(parent)
                waiting.append(parent)

    items: dict[Node | int, Item] = {}

    def tracked(kind: str, node: Node, value: Array, boxes: tuple[Scope, ...]) -> Item:
        title = "" if node.op is None else node.op.name
        return Item(
            kind, title, value, node.gradient if after_backward else None, node.name, boxes, node=node
        )

    for node in sorted((node for node in nodes if node.op is not None), key=lambda node: -node.rank):
        item = tracked("op", node, node.output, _boxes(node.scope))
        for position, (value, parent) in enumerate(zip(node.inputs, node.parents)):
            if parent is None and is_written_inline(value):
                continue
            key = id(value) if parent is None else parent
            if key not in items:
                items[key] = (
                    Item("data", "", value) if parent is None else tracked("leaf", parent, value, item.boxes)
                )
            source = items[key]
            if source.kind == "leaf":  # it belongs in the innermost box that holds all its users
                source.boxes = _shared(source.boxes, item.boxes)
            item.sources.append((source, position))
        items[node] = item
    for tensor in tensors:
        if tensor._node is None:
            items.setdefault(id(tensor.array), Item("data", "", tensor.array))
        elif tensor._node not in items:
            items[tensor._node] = tracked("leaf", tensor._node, tensor.array, ())
    found = list(items.values())
    _blame(found)
    return found


def _boxes(scope: Scope | None) -> tuple[Scope, ...]:
    boxes = []
    while scope is not None:
        boxes.append(scope)
        scope = scope[2]
    return tuple(reversed(boxes))


def _shared(these: tuple[Scope, ...], those: tuple[Scope, ...]) -> tuple[Scope, ...]:
    return tuple(this for this, that in zip(these, those) if this is that)


def _is_finite(array: Array) -> bool:
    return array is None or bool(np.isfinite(array).all())


def _blame(items: list[Item]) -> None:
    """Mark the node that `detect_anomaly` would stop at, or the input that brought NaN or ∞ in."""
    not_finite = [item for item in items if not _is_finite(item.value)]
    culprit = next(filter(_spoils_value, not_finite), None)
    if culprit is None and items[-1] in not_finite:  # an ∞ that came in is harmless only if it goes away
        culprit = not_finite[0]
    if culprit is not None:
        culprit.fault = "value"
    elif (culprit := _first_to_spoil_gradient(items)) is not None:
        culprit.fault = "gradient"


def _spoils_value(item: Item) -> bool:
    return bool(
        np.any(newly_non_finite(item.node) if item.kind == "op" and item.node else np.isnan(item.value))
    )


@np.errstate(all="ignore")
def _first_to_spoil_gradient(items: list[Item]) -> Item | None:
    spoiled = {item for item in items if not _is_finite(item.gradient)}
    suspects = [
        (item, position)
        for item in reversed(items)
        if item.gradient is not None and item not in spoiled
        for source, position in item.sources
        if source in spoiled
    ]
    # A gradient is a sum over all users, so only running the rules again tells which of them spoiled it.
    for item, position in suspects:
        node: Any = item.node
        if not _is_finite(node.op.rules[position](item.gradient, node.output, *node.inputs, **node.options)):
            return item
    return suspects[0][0] if suspects else None


def fold(items: list[Item], depth: int | None, max_nodes: int) -> tuple[list[Item], list[str]]:
    """At most `max_nodes` items, with layers folded to `depth` or further, and notes on what was left out."""
    folded = items if depth is None else _fold_layers(items, depth)
    if len(folded) <= max_nodes:
        return folded, []
    notes = [f"This graph has {len(folded):,} nodes, more than max_nodes={max_nodes}."]
    deepest = max(len(item.boxes) for item in folded)
    for level in reversed(range(deepest)):
        if len(folded := _fold_layers(items, level)) <= max_nodes:
            return folded, [*notes, f"The ops inside layers are left out, as with depth={level}."]
    folded = _fold_middle(folded, max(1, min(6, max_nodes // 7)))
    left_out = sum(len(item.members) for item in folded if item.kind == "gap")
    return folded, [*notes, f"{counted(left_out, 'node')} in the middle are left out."]


def _fold_layers(items: list[Item], depth: int) -> list[Item]:
    """Make one item of each box that lies `depth` levels inside an outermost one.

    An outermost box with none inside, such as a loss, counts as a layer of the model beside it.
    """
    nested = {id(item.boxes[0]) for item in items if len(item.boxes) > 1}
    layers: dict[int, Item] = {}

    def layer_of(item: Item) -> Item | None:
        level = 0 if depth == 1 and item.boxes and id(item.boxes[0]) not in nested else depth
        if len(item.boxes) <= level:
            return None
        box = item.boxes[level]
        if id(box) not in layers:
            layers[id(box)] = Item("layer", box[0], name=box[1], boxes=item.boxes[:level])
        return layers[id(box)]

    folded = _merge(items, layer_of)
    for layer in layers.values():
        layer.value, layer.gradient = layer.members[-1].value, layer.members[-1].gradient
    return folded


def _fold_middle(items: list[Item], kept: int) -> list[Item]:
    """Keep both ends, and the place of a fault. Each stretch between them becomes one item."""
    shown = {*items[:kept], *items[-kept:]}
    for item in items:
        if item.fault:
            shown |= {item, *(source for source, _ in item.sources[: kept - 1])}
    gaps: dict[Item, Item] = {}
    gap = None
    for item in items:
        if item in shown:
            gap = None
        else:
            gaps[item] = gap = gap or Item("gap", "")
    return _merge(items, gaps.get)


def _merge(items: list[Item], group_of: Callable[[Item], Item | None]) -> list[Item]:
    """New items, in which each group stands for its members and takes over their edges."""
    merged: dict[Item, Item] = {}
    for item in items:
        group = group_of(item)
        if group is None:
            merged[item] = replace(item, sources=[(merged[source], at) for source, at in item.sources])
            continue
        merged[item] = group
        group.members.append(item)
        group.fault = group.fault or item.fault
        group.sources += [(merged[source], None) for source, _ in item.sources if merged[source] is not group]
    # A group counts as computed when its last member is.
    return list(dict.fromkeys(reversed(merged.values())))[::-1]
