"""Activation functions, and the layers that apply them."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinygrad_nn.autograd.ops import activations as ops
from tinygrad_nn.autograd.tensor import Tensor, as_tensor
from tinygrad_nn.nn.module import Module


def floating(x: Any) -> Tensor:
    """`x` as a Tensor of floating-point numbers."""
    x = as_tensor(x)
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def sigmoid(x: Any, steepness: float = 1) -> Tensor:
    """1 / (1 + exp(−steepness · x))."""
    return ops.sigmoid(floating(x) if steepness == 1 else floating(x) * steepness)


def tanh(x: Any) -> Tensor:
    return floating(x).tanh()


def relu(x: Any) -> Tensor:
    """max(0, x), with slope 0 at 0."""
    return ops.relu(floating(x))


def sign(x: Any, threshold: float = 0, clip: float | None = None) -> Tensor:
    """+1 where x ≥ threshold, else −1, with a straight-through gradient."""
    return ops.threshold(floating(x), threshold=threshold, low=-1, clip=clip)


def step(x: Any, threshold: float = 0, clip: float | None = None) -> Tensor:
    """1 where x ≥ threshold, else 0, with a straight-through gradient."""
    return ops.threshold(floating(x), threshold=threshold, low=0, clip=clip)


class Identity(Module):
    """o = S."""

    def forward(self, x: Any) -> Tensor:
        return as_tensor(x)


class Sigmoid(Module):
    """o = 1 / (1 + exp(−aS)), where a is the steepness.

    >>> Sigmoid()([-1000, 0, 1000])
    Tensor([0. , 0.5, 1. ])
    """

    def __init__(self, steepness: float = 1) -> None:
        self.steepness = steepness

    def forward(self, x: Any) -> Tensor:
        return sigmoid(x, self.steepness)


class Tanh(Module):
    """o = tanh S."""

    def forward(self, x: Any) -> Tensor:
        return tanh(x)


class ReLU(Module):
    """o = max(0, S)."""

    def forward(self, x: Any) -> Tensor:
        return relu(x)


class _Threshold(Module):
    def __init__(self, threshold: float = 0, clip: float | None = None) -> None:
        self.threshold, self.clip = threshold, clip


class Sign(_Threshold):
    """o = +1 if S ≥ threshold, else −1.

    The gradient passes straight through; with `clip`, only where |S − threshold| ≤ clip.

    >>> Sign()([-2, 0, 2])
    Tensor([-1.,  1.,  1.])
    """

    def forward(self, x: Any) -> Tensor:
        return sign(x, self.threshold, self.clip)


class Step(_Threshold):
    """o = 1 if S ≥ threshold, else 0. The gradient passes as it does through `Sign`."""

    def forward(self, x: Any) -> Tensor:
        return step(x, self.threshold, self.clip)
