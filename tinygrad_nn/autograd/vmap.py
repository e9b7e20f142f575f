"""`vmap`: run a function of one example on a whole batch.

The function gets Tensors that hold `Batched` arrays, and its ops are recorded as usual. When it returns,
each node is rewritten to hold the whole stack, with rules that batch themselves. So the graph that is
left behind is an ordinary one, and a weight that all examples share gets the sum of their gradients.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array, leaves, map_nested
from tinygrad_nn.autograd.backward import Node, fit_shape, nodes_behind, ranks
from tinygrad_nn.autograd.batched import Batch, Batched
from tinygrad_nn.autograd.modes import MODE, Tracer, switched
from tinygrad_nn.autograd.op import EachInput, Op
from tinygrad_nn.autograd.random import COUNTER
from tinygrad_nn.autograd.results import any_tensor, as_result, rebuilt
from tinygrad_nn.autograd.tensor import Tensor, as_tensor, wrap


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """The function that applies `f` to each slice of its arguments, and stacks the results.

    `in_axes` is the axis to map over, or a tuple with one for each argument; None passes an argument
    whole. `out_axes` is where that axis goes in the results. Both may be nested like what they describe.
    Keyword arguments are mapped over axis 0.

    >>> vmap(np.dot, in_axes=(0, None))(np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([1.0, 10.0]))
    array([21., 43.])
    """

    @functools.wraps(f, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        given = leaves((args, kwargs))
        axes = _one_for_each_leaf((in_axes, 0), (args, kwargs), "in_axes")
        stacks = [None if x is None or axis is None else _axis_first(x, axis) for x, axis in zip(given, axes)]
        sizes = sorted({len(stack) for stack in stacks if stack is not None})
        if len(sizes) != 1:
            raise ValueError(
                f"vmap needs mapped axes of one length, got {sizes}"
                if sizes
                else "vmap got nothing to map over"
            )
        mode = MODE.get()
        batch, start = Batch(sizes[0]), next(ranks)
        with switched(tracer=_Fence(mode.tracer), inline=True):
            inner = [_shared(x) if stack is None else _enter(batch, stack) for x, stack in zip(given, stacks)]
            inner_args, inner_kwargs = rebuilt((args, kwargs), inner)
            result = f(*inner_args, **inner_kwargs)
            outputs = [y if y is None else as_tensor(y) for y in leaves(result)]
        present = iter(_leave(batch, start, [y for y in outputs if y is not None]))
        placed = [
            y if y is None else _placed(*next(present), batch, axis)
            for y, axis in zip(outputs, _one_for_each_leaf(out_axes, result, "out_axes"))
        ]
        tensors = any_tensor(given) or (
            mode.recording and any(y is not None and y.requires_grad for y in placed)
        )
        return rebuilt(result, [y if y is None else as_result(y, tensors, mode.recording) for y in placed])

    return mapped


def _one_for_each_leaf(axes: Any, nest: Any, name: str) -> list[int | None]:
    if isinstance(axes, dict) and isinstance(nest, dict) and axes.keys() == nest.keys():
        axes, nest = [axes[key] for key in nest], list(nest.values())
    if not isinstance(axes, list | tuple | dict):
        return [axes] * len(leaves(nest))
    if isinstance(axes, dict) or not isinstance(nest, list | tuple) or len(axes) != len(nest):
        shapes = map_nested(lambda x: getattr(x, "shape", type(x).__name__), nest)
        raise ValueError(f"{name} {axes} does not match what it describes: {shapes}")
    return [axis for pair in zip(axes, nest) for axis in _one_for_each_leaf(*pair, name)]


def _axis_first(x: Any, axis: int) -> Tensor:
    x = as_tensor(x)
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"vmap cannot map over axis {axis} of shape {x.shape}. Give None in in_axes for an argument "
            "that all examples share, and an array, not a list, for one that is mapped"
        )
    return np.moveaxis(x, axis, 0) if axis else x


def _shared(x: Any) -> Any:
    """An ndarray becomes a Tensor, which an index that differs between examples can read from."""
    return Tensor(x) if type(x) is np.ndarray and x.dtype.kind in "biuf" else x


def _placed(y: Array, is_batched: bool, batch: Batch, axis: int | None) -> Array:
    if axis is None:
        if is_batched:
            raise ValueError("out_axes is None for a result that differs from example to example")
        return y
    stack = y if is_batched else batch.stack(y)
    return np.moveaxis(stack, 0, axis) if axis else stack


class _Fence:
    """Stands where the compiler's tracer would, and refuses effects that cannot happen once per example."""

    def __init__(self, outer: Tracer | None) -> None:
        self.outer = outer
        self.inside: set[int] = set()

    def adopt(self, tensor: Any) -> None:
        self.inside.add(id(tensor))
        if self.outer is not None:
            self.outer.adopt(tensor)

    def read(self, tensor: Any, slot: str) -> Any:
        return getattr(tensor, slot) if self.outer is None else self.outer.read(tensor, slot)

    def write(self, tensor: Any, slot: str, content: Any) -> None:
        if slot == "_grad":
            raise RuntimeError(
                "backward() cannot run inside vmap; use vmap(grad(f)) for each example's gradient"
            )
        if id(tensor) not in self.inside and tensor._view is None:
            if tensor is COUNTER.get():
                raise RuntimeError(
                    "dropout and other random draws cannot run inside vmap, where all examples would get the "
                    "same numbers; call .eval() on the model, or draw outside and pass the numbers in"
                )
            raise RuntimeError(
                f"a function inside vmap cannot change {tensor.name or 'a Tensor'} from outside it; "
                "return the new value instead, or call .eval() on a model that keeps running statistics"
            )
        if self.outer is None:
            setattr(tensor, slot, content)
        else:
            self.outer.write(tensor, slot, content)


def _enter(batch: Batch, stack: Array) -> Array:
    """One example in place of the stack. A Tensor keeps its node, which is given gradients as a stack."""
    if not isinstance(stack, Tensor):
        return Batched(stack, batch)
    example, node = Batched(stack.array, batch), stack._node
    return wrap(example, node and Node(_ENTER, (node,), (example,), {}, example))


_ENTER = Op("vmap", lambda x: x, (lambda g, y, x: g,))


def _leave(batch: Batch, start: int, results: Sequence[Array]) -> list[tuple[Array, bool]]:
    """Each result as a stack if it differs between examples, and whether it does."""
    arrays = [y.array if isinstance(y, Tensor) else y for y in results]
    for node in nodes_behind([y._node for y in results if isinstance(y, Tensor)], start):
        if node.rank < start and node.op is not None:
            _stack_node(node, batch)
    left = []
    for y, array in zip(results, arrays):
        if batch.holds(array):
            y = wrap(array.stack, y._node) if isinstance(y, Tensor) else array.stack
        left.append((y, batch.holds(array)))
    return left


def _stack_node(node: Node, batch: Batch) -> None:
    """Rewrite a node that was recorded for one example, so that it holds and serves them all."""
    contents = (node.output, list(node.inputs), node.options)
    flags = [batch.holds(x) for x in leaves(contents)]
    if not any(flags):
        return
    op, size = node.op, batch.size

    def lifted(masked: bool, position: int, g: Array, y: Array, *inputs: Array, **options: Any) -> Array:
        batch, start = Batch(size), next(ranks)
        given = (y, inputs, options)
        y, inputs, options = rebuilt(
            given, [_enter(batch, x) if flag else x for x, flag in zip(leaves(given), flags)]
        )
        values = (_enter(batch, g) if flags[0] else g, y, *inputs)
        rule = op.rules[position]
        part = op.mask(rule, position, *values, **options) if masked else rule(*values, **options)
        ((part, differs),) = _leave(batch, start, [fit_shape(part, inputs[position].shape, op.name)])
        return part.sum(axis=0) if differs and not flags[1 + position] else part

    node.output, node.inputs, node.options = map_nested(lambda x: x.stack if batch.holds(x) else x, contents)
    mask = op.mask and (lambda rule, *values, **options: lifted(True, *values, **options))
    node.op = Op(op.name, op.forward, EachInput(functools.partial(lifted, False)), op.selects, mask)
