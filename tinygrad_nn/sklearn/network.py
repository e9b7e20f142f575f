"""From scikit-learn's names and weight layout to layers and losses."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from tinygrad_nn import nn
from tinygrad_nn.autograd.ops.reductions import sum_of_squares
from tinygrad_nn.autograd.tensor import Tensor, as_tensor, wrap
from tinygrad_nn.nn import functional

#: `coefs_`, each of shape (inputs, units), and `intercepts_`.
Weights = tuple[list[np.ndarray], list[np.ndarray]]


class Exp(nn.Module):
    """o = exp S."""

    def forward(self, x: Any) -> Tensor:
        return as_tensor(x).exp()


ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "identity": nn.Identity,
    "logistic": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "softmax": nn.Softmax,
    "exp": Exp,
}


def _squared_error(sums: Tensor, target: Tensor) -> Tensor:
    return functional.squared_error(sums, target, reduction="none").sum(axis=1)


def _binary_cross_entropy(sums: Tensor, target: Tensor) -> Tensor:
    return (functional.softplus(sums) - target * sums).sum(axis=1)


def _cross_entropy(sums: Tensor, target: Tensor) -> Tensor:
    return -(target * functional.log_softmax(sums)).sum(axis=1)


def _half_poisson_deviance(sums: Tensor, target: Tensor) -> Tensor:
    log_target = np.log(np.where(target > 0, target, 1))
    return (target * (log_target - sums - 1) + sums.exp()).sum(axis=1)


class Output(NamedTuple):
    """What goes with an output activation."""

    #: Each row's loss, from the last layer's sums and targets of the same shape.
    loss: Callable[[Tensor, Tensor], Tensor]
    #: The activation's inverse, kept finite.
    link: Callable[[np.ndarray], np.ndarray]


def _log(mean: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(mean, 1e-12))


OUTPUTS = {
    "identity": Output(_squared_error, lambda mean: mean),
    "logistic": Output(_binary_cross_entropy, lambda mean: logit(mean.clip(1e-12, 1 - 1e-12))),
    "softmax": Output(_cross_entropy, _log),
    "exp": Output(_half_poisson_deviance, _log),
}


def initial_weights(
    widths: Sequence[int], activation: str, rng: np.random.RandomState, dtype: Any
) -> Weights:
    """Glorot's uniform weights and biases, drawn in the order in which scikit-learn draws them."""
    gain = 2 if activation == "logistic" else 6
    layers = []
    for inputs, units in pairwise(widths):
        bound = math.sqrt(gain / (inputs + units))
        layers.append(rng.uniform(-bound, bound, (inputs + 1, units)).astype(dtype))
    return [layer[:-1] for layer in layers], [layer[-1] for layer in layers]


def output_sums(X: Any, weights: Weights, activation: str) -> np.ndarray:
    """The last layer's sums, straight from the arrays: nothing is copied, and a sparse X stays sparse."""
    hidden = ACTIVATIONS[activation]()
    for depth, (coef, intercept) in enumerate(zip(*weights, strict=True)):
        X = (hidden(wrap(X)).array if depth else X) @ coef
        X += intercept
    return X


def build(weights: Weights, activation: str) -> nn.Sequential:
    """`Linear` layers with the activation between them, and none after the last."""
    layers: list[nn.Module] = []
    for coef, intercept in zip(*weights, strict=True):
        layers += [nn.Linear.from_weights(np.ascontiguousarray(coef.T), intercept), ACTIVATIONS[activation]()]
    return nn.Sequential(*layers[:-1])


def weights_of(parameters: Sequence[Tensor]) -> Weights:
    """The weights in the parameters of a network from `build`, as read-only views."""
    arrays = [parameter.numpy().T for parameter in parameters]
    return arrays[::2], arrays[1::2]


def load(weights: Weights, parameters: Sequence[Tensor]) -> None:
    """The inverse of `weights_of`."""
    arrays = [array for layer in zip(*weights, strict=True) for array in layer]
    for parameter, array in zip(parameters, arrays, strict=True):
        parameter.array = np.array(array.T, parameter.dtype, order="C")


class PenalisedLoss:
    """Each row's loss plus ½ α Σ w² / n, where n is the weight of the batch. Biases are not penalised."""

    reduction = "none"

    def __init__(self, parameters: Sequence[Tensor], output: str, alpha: float, weight: Any) -> None:
        self.matrices, self.loss = parameters[::2], OUTPUTS[output].loss
        # As a Tensor it is an input of the machine code, so a search over alpha compiles only once.
        self.strength = Tensor(
            alpha / 2 / (1 if weight is None else weight.mean()), dtype=parameters[0].dtype
        )

    def __call__(self, sums: Tensor, target: Tensor) -> Tensor:
        squares = sum(sum_of_squares(matrix, 1) for matrix in self.matrices)
        return self.loss(sums, target) + self.strength / len(sums) * squares
