"""Activation functions, and the layers that apply them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tinygrad_nn.autograd.ops import activations as ops
from tinygrad_nn.autograd.ops.probability import normal_cdf
from tinygrad_nn.autograd.registry import OPS
from tinygrad_nn.autograd.tensor import Tensor, as_tensor, wrap
from tinygrad_nn.nn.arguments import one_of, plain
from tinygrad_nn.nn.module import Module


def floating(x: Any) -> Tensor:
    """`x` as a Tensor of floating-point numbers."""
    x = x if isinstance(x, Tensor) else as_tensor(x)
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def sigmoid(x: Any, steepness: float = 1) -> Tensor:
    """1 / (1 + exp(−steepness · x))."""
    return ops.sigmoid(floating(x) if steepness == 1 else floating(x) * steepness)


def tanh(x: Any) -> Tensor:
    """tanh x."""
    return OPS["tanh"](floating(x))


def relu(x: Any) -> Tensor:
    """max(0, x), with slope 0 at 0."""
    return ops.relu(floating(x))


def leaky_relu(x: Any, negative_slope: float = 0.01) -> Tensor:
    """x where x > 0, else negative_slope · x."""
    x = floating(x)
    return x * wrap(np.where(x.array > 0, x.dtype.type(1), x.dtype.type(negative_slope)))


def gelu(x: Any, approximate: str = "none") -> Tensor:
    """x Φ(x), where Φ is the standard normal distribution function; see `GELU`."""
    x = floating(x)
    if one_of("approximate", approximate, "none", "tanh") == "none":
        return x * normal_cdf(x)
    # ½ (1 + tanh u) is sigmoid(2u), which keeps its digits where u is far below 0.
    return x * ops.sigmoid(x * (math.sqrt(8 / math.pi) * (1 + 0.044715 * x * x)))


def silu(x: Any) -> Tensor:
    """x · sigmoid(x)."""
    x = floating(x)
    return x * ops.sigmoid(x)


def softplus(x: Any, beta: float = 1) -> Tensor:
    """log(1 + exp(beta · x)) / beta."""
    x = floating(x)
    return ops.softplus(x) if beta == 1 else ops.softplus(x * float(beta)) / float(beta)


def log_softmax(x: Any, dim: int = -1) -> Tensor:
    """x − log Σ exp(x), with the sum along axis `dim`."""
    return ops.log_softmax(floating(x), axis=dim)


def softmax(x: Any, dim: int = -1) -> Tensor:
    """exp(x) / Σ exp(x), with the sum along axis `dim`."""
    return log_softmax(x, dim).exp()


def logsumexp(x: Any, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Tensor:
    """log Σ exp(x) without overflow, with the arguments of `np.sum`.

    >>> logsumexp([1000, 1000])
    Tensor(1000.69314718)
    """
    return ops.logsumexp(floating(x), axis, keepdims)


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
        self.steepness = plain(steepness)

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


class LeakyReLU(Module):
    """o = S where S > 0, else negative_slope · S.

    >>> LeakyReLU(0.1)([-2, 3])
    Tensor([-0.2,  3. ])
    """

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = negative_slope

    def forward(self, x: Any) -> Tensor:
        return leaky_relu(x, self.negative_slope)


class GELU(Module):
    """o = S Φ(S), where Φ is the standard normal distribution function.

    With `approximate="tanh"`, Φ(S) is replaced by ½ (1 + tanh(√(2/π) (S + 0.044715 S³))).

    >>> GELU()([-1, 1])
    Tensor([-0.15865525,  0.84134475])
    """

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = one_of("approximate", approximate, "none", "tanh")

    def forward(self, x: Any) -> Tensor:
        return gelu(x, self.approximate)


class SiLU(Module):
    """o = S · sigmoid(S)."""

    def forward(self, x: Any) -> Tensor:
        return silu(x)


class Softplus(Module):
    """o = log(1 + exp(βS)) / β, a smooth ReLU.

    >>> Softplus()([-1000, 0, 1000]).numpy().round(6).tolist()
    [0.0, 0.693147, 1000.0]
    """

    def __init__(self, beta: float = 1) -> None:
        if beta == 0:
            raise ValueError("Softplus divides by beta, so it cannot be 0")
        self.beta = beta

    def forward(self, x: Any) -> Tensor:
        return softplus(x, self.beta)


class _AlongAxis(Module):
    def __init__(self, dim: int = -1) -> None:
        self.dim = dim


class Softmax(_AlongAxis):
    """oₖ = exp(Sₖ) / Σⱼ exp(Sⱼ) along axis `dim`. `CrossEntropyLoss` includes this step already.

    >>> Softmax()([[7, 7]])
    Tensor([[0.5, 0.5]])
    """

    def forward(self, x: Any) -> Tensor:
        return softmax(x, self.dim)


class LogSoftmax(_AlongAxis):
    """oₖ = Sₖ − log Σⱼ exp(Sⱼ) along axis `dim`, which is what `NLLLoss` takes."""

    def forward(self, x: Any) -> Tensor:
        return log_softmax(x, self.dim)


class _Threshold(Module):
    def __init__(self, threshold: float = 0, clip: float | None = None) -> None:
        self.threshold, self.clip = plain(threshold), plain(clip)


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
