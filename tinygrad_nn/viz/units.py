"""A model read as a textbook sees it: layers of units, each with a weighted sum S and an output o = Φ(S).

The reading comes from the graph of one forward pass, so any Module will do, however its `forward` is written.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygrad_nn import nn
from tinygrad_nn.arrays import as_array
from tinygrad_nn.autograd.backward import Node, backpropagate
from tinygrad_nn.autograd.modes import enable_grad
from tinygrad_nn.autograd.tensor import Tensor

#: Ops that leave every value as it is.
_MOVES = ("reshape", "astype", "copy")


class NotLayered(ValueError):
    """The model is not a chain of fully connected layers."""

    def __init__(self, model: nn.Module, reason: str) -> None:
        super().__init__(
            f"this {type(model).__name__} is not a chain of nn.Linear layers and activations: {reason}. "
            "tg.draw(model(x)) shows any model"
        )


@dataclass(frozen=True)
class Activation:
    """Φ. `kind` is "identity", "sigmoid", "tanh", "relu", "sign" or "step", or None for any other."""

    name: str
    kind: str | None = None
    steepness: float = 1
    threshold: float = 0
    clip: float | None = None


@dataclass(frozen=True)
class Layer:
    """One layer of units, and what it did with one example."""

    #: The number of its first unit. Units are numbered from 1, inputs first.
    first: int
    #: The name under which the model holds its `Linear`, unless that is just a position.
    name: str | None
    activation: Activation
    sum_node: Node
    outputs: np.ndarray
    #: Autograd's gradient of the error at each node, if a target was given.
    gradients: dict[Node, np.ndarray]

    @property
    def inputs(self) -> np.ndarray:
        return self.sum_node.inputs[0].ravel()

    @property
    def weight(self) -> np.ndarray:
        return self.sum_node.inputs[1]

    @property
    def bias(self) -> np.ndarray | None:
        return self.sum_node.inputs[2]

    @property
    def sums(self) -> np.ndarray:
        return self.sum_node.output.ravel()

    @property
    def delta(self) -> np.ndarray:
        """δ = −∂E/∂S, by autograd."""
        return -self.gradients[self.sum_node].ravel()


def read_layers(
    model: nn.Module, x: Any = None, error: Callable[[Tensor], Tensor] | None = None
) -> tuple[list[Layer], float | None]:
    """The layers of `model` on the example `x` (zeros by default), and the value of `error(output)`.

    All is computed on a float64 copy in evaluation mode, so the model and its gradients stay as they are.

    >>> layers, _ = read_layers(nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)))
    >>> [(layer.first, layer.weight.shape, layer.activation.name) for layer in layers]
    [(4, (4, 3), 'tanh'), (8, (2, 4), 'identity')]
    """
    if not isinstance(model, nn.Module):
        hint = "; pass its .model_" if hasattr(model, "model_") else ""
        raise TypeError(f"expected an nn.Module, got {type(model).__name__}{hint}")
    widths = [module.in_features for module in model.modules() if isinstance(module, nn.Linear)]
    if not widths:
        raise NotLayered(model, "it has no nn.Linear")
    model = copy.deepcopy(model).astype(np.float64).eval()
    with enable_grad():
        source, output = _run_on_zeros(model, widths) if x is None else _run(model, example(x))

    chain = []
    end = output._node
    while (stretch := _stretch(model, end, source))[0] is not source:
        start, ops = stretch
        if end is None or start.output.size != end.output.size:
            raise NotLayered(model, f"{_describe(ops)} changes the number of units")
        if start.output.size != len(start.inputs[1]):
            rows = start.output.size // len(start.inputs[1])
            raise ValueError(f"x must be one example, and it holds {rows}; pass one row, such as X[0]")
        chain.append((start, ops, end.output.ravel()))
        end = start.parents[0]
    if not chain:
        raise NotLayered(model, "it calls no nn.Linear")
    if stretch[1]:
        raise NotLayered(model, f"{_describe(stretch[1])} comes before the first of them")

    with enable_grad():
        loss = None if error is None else error(output).sum()
    gradients = {} if loss is None or loss._node is None else backpropagate(loss._node, np.float64(1))
    layers = []
    first = chain[-1][0].inputs[0].size + 1
    for start, ops, outputs in reversed(chain):
        layers.append(Layer(first, _given_name(start), _activation(ops), start, outputs, gradients))
        first += len(outputs)
    return layers, None if loss is None else loss.item()


def example(values: Any) -> np.ndarray:
    """One example's inputs or targets as float64."""
    return np.atleast_1d(as_array(values.numpy() if isinstance(values, Tensor) else values, np.float64))


def _run(model: nn.Module, x: np.ndarray) -> tuple[Node | None, Tensor]:
    # Tracking the input records frozen layers too. A vector goes in as a batch of one, which all models take.
    source = Tensor(x[None] if x.ndim == 1 else x, requires_grad=True)
    output = model(source)
    if not isinstance(output, Tensor):
        raise NotLayered(model, f"it returns a {type(output).__name__}, not one Tensor")
    return source._node, output


def _run_on_zeros(model: nn.Module, widths: list[int]) -> tuple[Node | None, Tensor]:
    """The layer that a model defines first need not be the one that it calls first."""
    for width in dict.fromkeys(widths):
        try:
            return _run(model, np.zeros(width))
        except NotLayered:
            raise
        except (ValueError, TypeError, IndexError):
            continue
    raise NotLayered(model, "it does not take one vector of inputs (if it takes another shape, pass x)")


def _stretch(model: nn.Module, end: Node | None, source: Node | None) -> tuple[Any, list[Node]]:
    """The weighted sum (or the input) that `end` was computed from, and the ops in between, oldest first."""
    starts, ops = set(), set()
    waiting = [end]
    while waiting:
        node = waiting.pop()
        if node is None or node in ops:
            continue
        if node is source or (node.op is not None and node.op.name == "affine"):
            starts.add(node)
        elif node.op is not None:
            ops.add(node)
            waiting += node.parents
    if len(starts) != 1:
        reason = "a connection skips a layer, or two branches meet" if starts else "its graph is cut"
        raise NotLayered(model, reason)
    return starts.pop(), sorted((n for n in ops if n.op.name not in _MOVES), key=lambda node: -node.rank)


def _given_name(node: Node) -> str | None:
    name = node.scope[1] if node.scope else None
    return name if name and not name.isdigit() else None


def _describe(ops: list[Node]) -> str:
    """The layers that ran these ops, or the ops' own names."""
    built_in = vars(nn)
    names = [node.scope[0] if node.scope and node.scope[0] in built_in else node.op.name for node in ops]
    names = list(dict.fromkeys(names))
    return ", ".join(names[:3]) + ", …" * (len(names) > 3)


def _activation(ops: list[Node]) -> Activation:
    match [node.op.name for node in ops]:
        case []:
            return Activation("identity", "identity")
        case ["sigmoid" | "tanh" as kind]:
            return Activation(kind, kind)
        case ["relu"]:
            return Activation("ReLU", "relu")
        case ["threshold"]:
            options = ops[0].options
            kind = "sign" if options["low"] == -1 else "step"
            return Activation(kind, kind, threshold=options["threshold"], clip=options["clip"])
        case ["multiply", "sigmoid"]:
            factors = [x for x, parent in zip(ops[0].inputs, ops[0].parents) if parent is None]
            if len(factors) == 1 and np.size(factors[0]) == 1:
                return Activation("sigmoid", "sigmoid", steepness=np.asarray(factors[0]).item())
    return Activation(_describe(ops))
