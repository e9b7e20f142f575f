"""The graph, and the walk back through it that applies the chain rule."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from heapq import heappop, heappush
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array, Shape
from tinygrad_nn.autograd.modes import MODE, SCOPE

ranks = itertools.count(0, -1)


class Node:
    """One application of an op or, when `op` is None, a leaf.

    `parents[i]` is the node that made `inputs[i]`, or None if that input needs no gradient.
    """

    __slots__ = ("gradient", "inputs", "name", "op", "options", "output", "owner", "parents", "rank", "scope")

    def __init__(
        self,
        op: Any,
        parents: Sequence[Node | None],
        inputs: Sequence[Array],
        options: dict[str, Any],
        output: Array,
    ) -> None:
        self.op = op
        self.parents = parents
        self.inputs = inputs
        self.options = options
        self.output = output
        self.rank = next(ranks)  # newer nodes rank lower, so a node always comes before its parents
        self.scope = SCOPE.get()
        self.name: str | None = None
        self.gradient: Array = None  # from the latest backward pass, for drawings
        self.owner: Callable[[], Any] | None = None  # a weak reference to the Tensor that wants `.grad`


@np.errstate(all="ignore")  # a branch that `where` dropped may divide by zero
def backpropagate(
    root: Node,
    seed: Array,
    targets: Collection[Node] = (),
    as_tensor: Callable[[Array, Node | None], Any] | None = None,
) -> dict[Node, Array]:
    """The gradient at each node behind `root`, given the gradient `seed` at `root`.

    With `targets`, the walk leaves out what is older than all of them. The rules run on plain arrays,
    unless `as_tensor` is given: then they run on Tensors, and are recorded like any other computation.
    """
    oldest = max([node.rank for node in targets]) if targets else 0
    gradients = {root: seed}
    queue = [(root.rank, root)]
    masked: set[Node] = set()  # nodes of which some elements were dropped on the way to the root
    private: set[Node] = set()  # nodes whose gradient is an array that nothing else holds
    watcher = MODE.get().watcher
    while queue:
        node = heappop(queue)[1]  # all its users are newer, so its gradient is complete
        op = node.op
        if op is None:
            continue
        gradient, output, inputs, options = gradients[node], node.output, node.inputs, node.options
        if as_tensor is not None:
            output = as_tensor(output, node)
            inputs = [
                x if parent is None else as_tensor(x, parent) for x, parent in zip(inputs, node.parents)
            ]
        is_masked = node in masked
        for position, parent in enumerate(node.parents):
            if parent is None or parent.rank > oldest:
                continue
            if is_masked or op.selects:
                masked.add(parent)
            earlier = gradients.get(parent)
            if earlier is not None and op.accumulate is not None:
                gradients[parent] = op.accumulate(earlier, gradient, parent in private, **options)
                private.add(parent)
                continue
            if is_masked and op.mask is not None:
                part = op.mask(op.rules[position], position, gradient, output, *inputs, **options)
            elif options:
                part = op.rules[position](gradient, output, *inputs, **options)
            else:
                part = op.rules[position](gradient, output, *inputs)
            value = node.inputs[position]
            if getattr(part, "shape", None) != value.shape:
                part = fit_shape(part, value.shape, op.name)
            if part.dtype is not value.dtype:
                part = part.astype(value.dtype, copy=False)
            if earlier is None:
                gradients[parent] = part
                heappush(queue, (parent.rank, parent))
            else:
                gradients[parent] = earlier + part
        if watcher is not None:
            watcher.check_gradients(root, node, gradients)
    return gradients


def fit_shape(gradient: Array, shape: Shape, name: str) -> Array:
    """Undo broadcasting: an element that was used many times gets the sum of their gradients."""
    if gradient is None:
        raise TypeError(f"a gradient rule of {name} returned None")
    if not hasattr(gradient, "shape"):
        gradient = np.asarray(gradient)
    given = gradient.shape
    if not given and shape and isinstance(gradient, np.generic):  # from a sum; this is the quickest spread
        return np.ndarray(shape, gradient.dtype, gradient, 0, (0,) * len(shape))
    added = len(given) - len(shape)
    if given == (1, *shape):
        return gradient.reshape(shape)  # a batch of one
    if added > 0:
        gradient = gradient.sum(axis=tuple(range(added)))
        if gradient.shape == shape:
            return gradient
    stretched = tuple(-k for k in range(1, gradient.ndim + 1) if shape[-k] == 1 != gradient.shape[-k])
    if stretched:
        gradient = gradient.sum(axis=stretched, keepdims=True)
    try:
        return gradient if gradient.shape == shape else np.broadcast_to(gradient, shape)
    except ValueError:
        raise ValueError(
            f"a gradient rule of {name} gave shape {given} for an input of shape {shape}"
        ) from None


def nodes_behind(roots: Iterable[Node | None], oldest: int) -> set[Node]:
    """The roots and the nodes behind them. The search stops at each node whose rank is above `oldest`."""
    found = {root for root in roots if root is not None}
    waiting = list(found)
    for node in waiting:
        if node.rank <= oldest:
            for parent in node.parents:
                if parent is not None and parent not in found:
                    found.add(parent)
                    waiting.append(parent)
    return found
