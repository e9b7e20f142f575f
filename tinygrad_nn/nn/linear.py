"""The fully connected layer."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from tinygrad_nn.autograd.ops.products import affine
from tinygrad_nn.autograd.tensor import Tensor, as_tensor
from tinygrad_nn.nn import init
from tinygrad_nn.nn.activations import floating
from tinygrad_nn.nn.arguments import whole
from tinygrad_nn.nn.module import Module, Parameter


def linear(x: Any, weight: Any, bias: Any = None) -> Tensor:
    """x Wᵀ + b, for x of shape (..., in), W of shape (out, in) and b of shape (out,)."""
    weight = floating(weight)
    x, bias = as_tensor(x, weight.dtype), None if bias is None else as_tensor(bias, weight.dtype)
    if (
        weight.ndim != 2
        or x.shape[-1:] != weight.shape[1:]
        or (bias is not None and bias.shape != weight.shape[:1])
    ):
        shapes = [each.shape for each in (x, weight, bias) if each is not None]
        raise ValueError(f"linear takes shapes (..., in), (out, in) and (out,), got {shapes}")
    return affine(x, weight, bias)


class Linear(Module):
    """S = x Wᵀ + b: from (..., in_features) to (..., out_features), with one row of W for each unit.

    >>> Linear.from_weights([[1, 2], [3, 4]], [0, 10])([1, 1])
    Tensor([ 3., 17.], requires_grad=True)
    """

    _optional = ("bias",)

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, dtype: Any = np.float32
    ) -> None:
        self.in_features = whole("in_features", in_features)
        self.out_features = whole("out_features", out_features)
        self.weight = Parameter(np.zeros((out_features, in_features), dtype))
        self.bias = Parameter(np.zeros(out_features, dtype)) if bias else None
        self.reset_parameters()

    @classmethod
    def from_weights(cls, weight: Any, bias: Any = None) -> Self:
        """A layer with these weights, in their own precision. A vector of weights makes one unit."""
        weight = np.atleast_2d(Parameter(weight).numpy())
        if weight.ndim != 2:
            raise ValueError(f"weights must have shape (units, inputs), got {weight.shape}")
        layer = cls.__new__(cls)  # not through __init__, which would use up random numbers
        layer.out_features, layer.in_features = weight.shape
        layer.weight = Parameter(weight)
        layer.bias = None if bias is None else Parameter(np.zeros(len(weight), weight.dtype))
        if layer.bias is not None:
            values = Parameter(bias).numpy()
            layer.bias.data = np.full(len(weight), values) if values.ndim == 0 else values
        return layer

    def reset_parameters(self) -> None:
        """Draw new weights, uniform in ±1/√in_features."""
        init.by_fan_in(self.in_features, self.weight, self.bias)

    def forward(self, x: Any) -> Tensor:
        x = as_tensor(x, self.weight._array.dtype)
        if x._array.shape[-1:] != (self.in_features,):
            raise ValueError(f"{self._title()} takes {self.in_features} features, got shape {x.shape}")
        return affine(x, self.weight, self.bias)
