"""One step of backpropagation by the textbook's formulas, beside what autograd finds."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygrad_nn import nn
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.classic import explain_markup as markup
from tinygrad_nn.classic.explain_steps import Step, write_out
from tinygrad_nn.viz.units import Layer, example, read_layers


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """A worked step. Print it, show it in a notebook, or take its `latex()`.

    Each list has one array for each layer, from the first hidden layer to the output. Weights and their
    updates have shape (units, inputs); the rest have shape (units,), or are None in a layer with no bias.
    """

    #: E = ½ Σ (t − o)², before the step.
    loss: float
    sums: list[np.ndarray]
    outputs: list[np.ndarray]
    #: δ = −∂E/∂S, by the formulas.
    delta: list[np.ndarray]
    #: Δw = η δ o, and the weights w + Δw.
    updates: list[np.ndarray]
    after: list[np.ndarray]
    bias_updates: list[np.ndarray | None]
    bias_after: list[np.ndarray | None]
    #: δ and Δw as autograd finds them.
    autograd_delta: list[np.ndarray]
    autograd_updates: list[np.ndarray]
    _sections: list[markup.Section]

    def __repr__(self) -> str:
        return markup.as_text(self._sections)

    def _repr_html_(self) -> str:
        return markup.as_html(self._sections)

    def latex(self, document: bool = False) -> str:
        """LaTeX that needs no package: a part to paste or, with `document`, a whole file."""
        return markup.as_latex(self._sections, document)


def explain(model: nn.Module, x: Any, t: Any, lr: float = 0.1, *, digits: int = 4) -> Explanation:
    """Work through one step of backpropagation on the example `x` with target `t`, as a textbook does.

        output unit k    δₖ = Φ′(Sₖ) (tₖ − oₖ)
        hidden unit h    δₕ = Φ′(Sₕ) Σₖ w(h→k) δₖ
        every weight     Δw(i→j) = η δⱼ oᵢ

    `model` is a chain of `Linear` layers with sigmoid, tanh, ReLU, identity, sign or step units, numbered
    from 1, inputs first. Frozen parameters are held fixed. The work is in float64, is shown to `digits`
    significant digits, and leaves the model unchanged.

    >>> unit = nn.Sequential(nn.Linear.from_weights([1.0, -1.0]), nn.Sigmoid())
    >>> step = explain(unit, [2, 2], 1, lr=0.5)
    >>> step.delta, step.after
    ([array([0.125])], [array([[ 1.125, -0.875]])])
    """
    x, t, lr = example(x), example(t).ravel(), float(lr)
    for name, values in (("x", x), ("t", t), ("lr", lr)):
        if not np.isfinite(values).all():
            raise ValueError(f"{name} must be finite, got {values}")
    if not 1 <= digits <= 17:
        raise ValueError(f"digits must be from 1 to 17, got {digits}")
    layers, loss = read_layers(model, x, lambda output: _squared_error(output, t))
    assert loss is not None
    _check_covered(model, layers)

    steps: list[Step] = []
    error = t - layers[-1].outputs
    for layer in reversed(layers):
        slope = _slope(layer)
        delta = slope * error
        error = layer.weight.T @ delta
        learns_weight, learns_bias = (parent is not None for parent in layer.sum_node.parents[1:])
        update = lr * np.outer(delta, layer.inputs) * learns_weight
        steps.insert(0, Step(layer, slope, delta, update, lr * delta * learns_bias, *_by_autograd(layer, lr)))
    return Explanation(
        loss=loss,
        sums=[layer.sums for layer in layers],
        outputs=[layer.outputs for layer in layers],
        delta=[step.delta for step in steps],
        updates=[step.update for step in steps],
        after=[step.layer.weight + step.update for step in steps],
        bias_updates=[None if step.layer.bias is None else step.bias_update for step in steps],
        bias_after=[
            None if step.layer.bias is None else step.layer.bias + step.bias_update for step in steps
        ],
        autograd_delta=[layer.delta for layer in layers],
        autograd_updates=[np.zeros_like(s.update) if s.autograd is None else s.autograd for s in steps],
        _sections=write_out(steps, t, lr, loss, digits),
    )


def _squared_error(output: Tensor, t: np.ndarray) -> Tensor:
    if output.size != t.size:
        raise ValueError(
            f"t needs one number for each output unit: the output has shape {output.shape}, t {t.shape}"
        )
    return nn.SquaredError()(output, t.reshape(output.shape))


def _slope(layer: Layer) -> np.ndarray:
    """Φ′(S), from the table of a textbook and not from the engine."""
    activation, S, o = layer.activation, layer.sums, layer.outputs
    match activation.kind:
        case "sigmoid":
            return activation.steepness * o * (1 - o)
        case "tanh":
            return 1 - o**2
        case "relu":
            return 1.0 * (S > 0)
    return 1.0 * (
        np.abs(S - activation.threshold) <= (math.inf if activation.clip is None else activation.clip)
    )


def _by_autograd(layer: Layer, lr: float) -> list[np.ndarray | None]:
    """−η ∂E/∂w and −η ∂E/∂b, or None for one that is frozen or absent."""
    return [
        None if parent is None else -lr * layer.gradients[parent] for parent in layer.sum_node.parents[1:]
    ]


def _check_covered(model: nn.Module, layers: list[Layer]) -> None:
    def refuse(reason: str) -> ValueError:
        return ValueError(f"the textbook's formulas do not cover this {type(model).__name__}: {reason}")

    if any(isinstance(module, nn.Dropout) and module.training and module.p for module in model.modules()):
        raise refuse("it has Dropout. Call model.eval() first to explain the step without it")
    for position, layer in enumerate(layers, 1):
        if layer.activation.kind is None:
            known = "sigmoid, tanh, ReLU, identity, sign or step"
            raise refuse(f"layer {position} applies {layer.activation.name}, not one of {known}")
    parameters = [parent for layer in layers for parent in layer.sum_node.parents[1:] if parent is not None]
    if any(parameter.op is not None for parameter in parameters):
        raise refuse("a layer's weights are computed from other parameters")
    if len(set(parameters)) < len(parameters):
        raise refuse("two layers share their weights")
