"""Finding the op that makes the first NaN or ∞."""

from __future__ import annotations

import inspect
import linecache
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array, ArrayLike
from tinygrad_nn.autograd.backward import Node, backpropagate
from tinygrad_nn.autograd.batched import Batched
from tinygrad_nn.autograd.modes import switched
from tinygrad_nn.autograd.op import Op
from tinygrad_nn.autograd.registry import ELEMENTWISE
from tinygrad_nn.autograd.tensor import Tensor, wrap

_LIBRARIES = (
    *[f"{folder}{os.sep}" for folder in (Path(__file__).parents[1], Path(np.__file__).parent)],
    inspect.getfile(contextmanager),
)
_BACKWARD_PASS = inspect.unwrap(backpropagate).__code__


class AnomalyError(FloatingPointError):
    """An op made NaN or ∞. `node` is that op's place in the graph, and `draw(error.tensor)` shows it."""

    node: Node
    tensor: Tensor


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Inside this block, stop at the first op that makes NaN or ∞, forward or backward.

    The `AnomalyError` names the op, the line of your code, and the inputs at the first bad element. An ∞
    that an op only passes on, such as a mask of −∞, is let through. Compiled functions run uncompiled here.

    >>> with detect_anomaly():  # doctest: +ELLIPSIS
    ...     np.log(Tensor([1.0, -2.0]))
    Traceback (most recent call last):
    tinygrad_nn.autograd.anomaly.AnomalyError: log made nan at [1] of its result, from input -2.0...
    """
    with switched(watcher=_Watcher(), inline=True), np.errstate(all="ignore"):
        yield


def newly_non_finite(node: Node) -> Any:
    """Which elements of a node's output are NaN, or an ∞ that the op made and did not merely pass on."""
    output = _values(node.output)
    if output is None or np.isfinite(output).all():
        return np.False_
    infinite = [np.isinf(x) for x in map(_values, node.inputs) if x is not None]
    passed_on = sum(infinite if _by_element(node) else [x.any() for x in infinite], np.False_)
    return np.isnan(output) | (np.isinf(output) & ~passed_on)


class _PlacedNode(Node):
    """A node that knows which line of the user's code made it."""

    __slots__ = ("line",)
    line: tuple[str, int]


class _Watcher:
    def check_output(self, result: Tensor, op: Op, inputs: Sequence[Array], options: dict[str, Any]) -> None:
        line = _user_line()
        if line is None or result.dtype.kind != "f":
            return
        parents = [None] * len(inputs) if result._node is None else result._node.parents
        node = _PlacedNode(op, parents, inputs, options, result._array)
        node.line = line
        if result._node is not None:
            result._node = node
        bad = newly_non_finite(node)
        if bad.any():
            place = _first(bad)
            _raise(
                f"{op.name} made {np.asarray(_values(node.output))[place]}{_at(place)} of its result",
                node,
                place,
                wrap(node.output, node),
            )

    def check_gradients(self, root: Node, node: Node, gradients: dict[Node, Array]) -> None:
        for position, parent in enumerate(node.parents):
            values = _values(gradients[parent]) if parent in gradients else None
            if values is not None and not np.isfinite(values).all():
                for reached, gradient in gradients.items():
                    reached.gradient = gradient._array if isinstance(gradient, Tensor) else gradient
                place = _first(~np.isfinite(values))
                problem = (
                    f"the backward pass of {node.op.name} made {values[place]}{_at(place)} of the gradient"
                )
                problem += f" for input {position}" * (len(node.parents) > 1)
                alike = values.shape == node.output.shape
                _raise(problem, node, place if alike else None, wrap(node.output, node), gradients[node])


def _user_line() -> tuple[str, int] | None:
    """Where the user's code is now, or None inside a gradient rule, whose NaN may yet be masked."""
    frame: Any = sys._getframe(2)
    line = None
    while frame is not None:
        if frame.f_code is _BACKWARD_PASS:
            return None
        if line is None and not frame.f_code.co_filename.startswith(_LIBRARIES):
            line = frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return line or ("<unknown>", 0)


def _values(x: Any) -> np.ndarray | None:
    """The numbers in `x`, for all examples inside vmap. None while they are being compiled."""
    x = x._array if isinstance(x, Tensor) else x
    while isinstance(x, Batched):
        x = x.stack
    return None if x is None or isinstance(x, ArrayLike) else np.asarray(x)


def _by_element(node: Node) -> bool:
    return node.op in ELEMENTWISE and not isinstance(node.output, ArrayLike)


def _first(bad: np.ndarray) -> tuple[int, ...]:
    return tuple(int(k) for k in np.unravel_index(np.argmax(bad), bad.shape))


def _at(place: tuple[int, ...]) -> str:
    return f" at {list(place)}" if place else " as the value"


def _shown(x: Array, node: Node, place: tuple[int, ...] | None) -> str:
    values = _values(x)
    if values is None:
        return str(x)
    if not values.shape or (place is not None and _by_element(node)):
        return str(np.broadcast_to(values, node.output.shape)[place] if values.shape else values)
    if values.size <= 8:
        return np.array2string(values, separator=", ").replace("\n", "")
    finite = values[np.isfinite(values)]
    span = f" from {finite.min():.6g} to {finite.max():.6g}" if finite.size else ""
    return f"shape {values.shape}{span}" + f" with {values.size - finite.size} not finite" * (
        finite.size < values.size
    )


def _raise(
    problem: str, node: Node, place: tuple[int, ...] | None, tensor: Tensor, gradient: Array = None
) -> None:
    inputs = [_shown(x, node, place) for x in node.inputs if x is not None]
    message = f"{problem}, from input{'s' * (len(inputs) > 1)} {' and '.join(inputs)}"
    if gradient is not None:
        message += f" and the output's gradient {_shown(gradient, node, place)}"
    if node.scope is not None:
        message += f"\n  in {node.scope[0]}" + f' "{node.scope[1]}"' * (node.scope[1] is not None)
    if isinstance(node, _PlacedNode):
        file, number = node.line
        message += f"\n  at {file}:{number}: {linecache.getline(file, number).strip()}"
    else:
        message += "\n  (run the forward pass inside detect_anomaly() too, to see its line)"
    error = AnomalyError(message)
    error.node, error.tensor = node, tensor
    raise error
