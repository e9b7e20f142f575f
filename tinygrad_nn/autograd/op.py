"""An op: a forward function and one gradient rule for each input, all written in NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tinygrad_nn.arrays import Array, ArrayLike, as_array, leaves
from tinygrad_nn.autograd.backward import Node
from tinygrad_nn.autograd.masking import mask_elements
from tinygrad_nn.autograd.modes import MODE
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.autograd.user_code import UserRules, on_read_only

#: `rule(grad, output, *inputs, **options)` is the gradient for one input, given `grad` for the output.
Rule: TypeAlias = Callable[..., Array]


@dataclass(frozen=True, slots=True, eq=False)
class Op:
    """Call it with Tensors and it is recorded. Call it with plain arrays and it just computes."""

    name: str
    forward: Callable[..., Array]
    #: `rules[i]` serves input i. None stands for an input that has no gradient, such as a condition.
    rules: Any
    #: Whether the op drops some elements of its inputs, as `where` and indexing do.
    selects: bool = False
    #: Runs a rule behind an op that selects, so that dropped elements cannot spread NaN.
    mask: Callable[..., Array] | None = None
    #: `accumulate(total, grad, in_place, **options)` is a quicker way to `total + rule(...)`.
    accumulate: Callable[..., Array] | None = None

    def __call__(self, *operands: Any, **options: Any) -> Any:
        mode = MODE.get()
        tracer = mode.tracer
        inputs: list[Array] = []
        parents: list[Node | None] = []
        tensors = tracked = borrowed = False
        for operand in operands:
            node = None
            if isinstance(operand, Tensor):
                tensors = True
                inputs.append(operand._array if tracer is None and operand._view is None else operand.array)
                if operand._node is not None and mode.recording and self.rules[len(parents)] is not None:
                    node, tracked = operand._node, True
            else:
                borrowed = borrowed or type(operand) not in IMMUTABLE
                inputs.append(operand)
            parents.append(node)
        if not tensors:
            return self.forward(*operands, **options)
        if borrowed:
            if any(map(holds_tensors, operands)):
                return self(*map(stacked, operands), **options)
            inputs = [x if isinstance(given, Tensor) else own(x) for x, given in zip(inputs, operands)]
        if not options:
            output = self.forward(*inputs)
        else:
            if tracked and np.ndarray in map(type, options.values()):
                options = {key: own(x) if type(x) is np.ndarray else x for key, x in options.items()}
            output = self.forward(*inputs, **options)
        if type(output) is not np.ndarray and not isinstance(output, np.generic):
            output = self._checked(output)

        result = _new(Tensor)  # `wrap`, written out because this runs for every op
        result._array = output
        result._node = None
        if tracked and output.dtype.kind == "f":
            # Tuples and a shared empty dict leave the garbage collector less to look through.
            result._node = Node(self, tuple(parents), tuple(inputs), options or _NO_OPTIONS, output)
        result._grad = result._view = result._name = None
        if tracer is not None:
            tracer.adopt(result)
        if mode.watcher is not None:
            mode.watcher.check_output(result, self, inputs, options)
        return result

    def _checked(self, output: Any) -> Array:
        if isinstance(output, Tensor):
            raise TypeError(f"{self.name} computed with a Tensor that is not one of its positional inputs")
        if isinstance(output, tuple):
            raise TypeError(f"an op has one result, and {self.name} returned {len(output)}")
        return output if isinstance(output, ArrayLike) else as_array(output)


IMMUTABLE = {float, int, bool, np.float32, np.float64, np.int64, type(None)}
_NO_OPTIONS: dict[str, Any] = {}
_new = object.__new__


def own(operand: Any) -> Array:
    """A copy of an operand, which its owner may change before the backward pass reads it."""
    if type(operand) in IMMUTABLE:
        return operand
    return operand.copy() if isinstance(operand, ArrayLike) else as_array(operand)


def holds_tensors(operand: Any) -> bool:
    return type(operand) in (list, tuple) and any(isinstance(x, Tensor) for x in leaves(operand))


def stacked(operand: Any) -> Any:
    """One Tensor in place of a list such as `[x[0], 1.0]`. Any other operand stays as it is."""
    return np.stack([stacked(item) for item in operand]) if holds_tensors(operand) else operand


class EachInput:
    """The rules of an op with any number of inputs: `rule(position, grad, output, *inputs)` serves all."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule

    def __getitem__(self, position: int) -> Rule:
        return functools.partial(self.rule, position)


def op(
    forward: Callable[..., Array], *rules: Rule | None, name: str | None = None, elementwise: bool = False
) -> Op:
    """Define an op from a NumPy function and one gradient rule for each positional input.

    A rule is `rule(grad, output, *inputs, **options)`. It need not undo broadcasting or match dtypes.
    Written in NumPy, the op has derivatives of every order, and compiles. Say `elementwise=True` if each
    output element depends only on the same element of the inputs; NaN in elements that a later `where`
    drops then stays out of the gradient.

    >>> cube = op(lambda x: x**3, lambda grad, output, x: grad * 3 * x**2, name="cube")
    >>> x = Tensor(2.0, requires_grad=True)
    >>> cube(x).backward()
    >>> x.grad
    Tensor(12.)
    """
    name = name or getattr(forward, "__name__", "op").replace("<lambda>", "op")
    return Op(
        name, on_read_only(forward), UserRules(name, rules), mask=mask_elements if elementwise else None
    )
