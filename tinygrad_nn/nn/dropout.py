"""Dropout."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinygrad_nn.autograd.random import uniform
from tinygrad_nn.autograd.tensor import Tensor, wrap
from tinygrad_nn.nn.activations import floating
from tinygrad_nn.nn.arguments import fraction
from tinygrad_nn.nn.module import Module


def dropout(x: Any, p: float = 0.5, training: bool = True) -> Tensor:
    """Zero each element with probability p, and divide the others by 1 − p."""
    x, p = floating(x), fraction("p", p)
    if not training or p == 0:
        return x
    kept = uniform(x.shape, np.float32) >= p
    return x * wrap(kept.astype(x.dtype) * (0 if p == 1 else 1 / (1 - p)))


class Dropout(Module):
    """In training, zeroes each element with probability p and divides the others by 1 − p.

    In evaluation it changes nothing.

    >>> Dropout(0.5).predict([1.0, 2.0])
    array([1., 2.])
    """

    def __init__(self, p: float = 0.5) -> None:
        self.p = fraction("p", p)

    def forward(self, x: Any) -> Tensor:
        return dropout(x, self.p, self.training)
