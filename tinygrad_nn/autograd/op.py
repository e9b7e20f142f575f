"""An op: a forward function and one gradient rule for each input, all written in NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tinygrad_nn.arrays import Array, ArrayLike, as_array
from tinygrad_nn.autograd.backward import Node
from tinygrad_nn.autograd.modes import MODE
from tinygrad_nn.autograd.tensor import Tensor, wrap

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

    def __call__(self, *operands: Any, **options: Any) -> Any:
        mode = MODE.get()
        inputs: list[Array] = []
        parents: list[Node | None] = []
        tensors = tracked = borrowed = False
        for operand in operands:
            node = None
            if isinstance(operand, Tensor):
                tensors = True
                plain = mode.tracer is None and operand._view is None
                inputs.append(operand._array if plain else operand.array)
                if operand._node is not None and mode.recording and self.rules[len(parents)] is not None:
                    node, tracked = operand._node, True
            else:
                borrowed = borrowed or type(operand) not in _IMMUTABLE
                inputs.append(operand)
            parents.append(node)
        if not tensors:
            return self.forward(*operands, **options)
        if borrowed:
            inputs = [x if isinstance(given, Tensor) else own(x) for x, given in zip(inputs, operands)]
        if options and tracked:
            options = {key: own(x) if type(x) is np.ndarray else x for key, x in options.items()}
        output = self.forward(*inputs, **options)
        if type(output) is not np.ndarray and not isinstance(output, np.generic):
            output = self._checked(output)
        if tracked and output.dtype.kind == "f":
            return wrap(output, Node(self, parents, inputs, options, output))
        return wrap(output)

    def _checked(self, output: Any) -> Array:
        if isinstance(output, Tensor):
            raise TypeError(f"{self.name} computed with a Tensor that is not one of its positional inputs")
        if isinstance(output, tuple):
            raise TypeError(f"an op has one result, and {self.name} returned {len(output)}")
        return output if isinstance(output, ArrayLike) else as_array(output)


_IMMUTABLE = (float, int, bool, np.float32, np.float64, np.int64, type(None))


def own(operand: Any) -> Array:
    """A copy of an operand, which its owner may change before the backward pass reads it."""
    if type(operand) in _IMMUTABLE:
        return operand
    return operand.copy() if isinstance(operand, ArrayLike) else as_array(operand)


def mask_elements(rule: Rule, position: int, grad: Array, *values: Array, **options: Any) -> Array:
    """Let 0 × ∞ be 0. The test looks at the product too, or second derivatives would lose terms."""
    part = rule(grad, *values, **options)
    if type(part) is np.ndarray and np.isfinite(part).all():
        return part
    return np.where((grad != 0) | np.isfinite(part), part, 0)


class _Rules(tuple[Rule | None, ...]):
    """A user's rules. Running past the last one is an error, never a lost gradient."""

    name: str

    def __getitem__(self, position: Any) -> Any:
        if position >= len(self):
            raise TypeError(f"{self.name} has no gradient rule for input {position}; give one, or None")
        return super().__getitem__(position)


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
    checked = _Rules(rules)
    checked.name = name or getattr(forward, "__name__", "op").replace("<lambda>", "op")
    return Op(checked.name, forward, checked, mask=mask_elements if elementwise else None)
