"""Initial weights. Each function gives a Tensor new values and returns it, as in PyTorch."""

from __future__ import annotations

import math

import numpy as np

from tinygrad_nn.autograd.random import numpy_generator
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.nn.arguments import one_of

__all__ = [
    "calculate_gain",
    "constant_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Set every element to `val`."""
    tensor.data = np.full(tensor.shape, val)
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    """Set every element to 0."""
    return constant_(tensor, 0.0)


def ones_(tensor: Tensor) -> Tensor:
    """Set every element to 1."""
    return constant_(tensor, 1.0)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Draw each element uniformly from a to b."""
    tensor.data = numpy_generator().uniform(a, b, tensor.shape)
    return tensor


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Draw each element from a normal distribution."""
    tensor.data = numpy_generator().normal(mean, std, tensor.shape)
    return tensor


def by_fan_in(fan_in: int, *tensors: Tensor | None) -> None:
    """Draw each Tensor uniformly from ±1/√fan_in, as dense, convolutional and recurrent layers do."""
    for tensor in tensors:
        if tensor is not None:
            uniform_(tensor, -(fan_in**-0.5), fan_in**-0.5)


def _fans(tensor: Tensor) -> dict[str, int]:
    if tensor.ndim < 2:
        raise ValueError(f"fan-in and fan-out need a weight of two or more axes, got shape {tensor.shape}")
    window = math.prod(tensor.shape[2:])
    return {"fan_in": tensor.shape[1] * window, "fan_out": tensor.shape[0] * window}


def _fan(tensor: Tensor, mode: str) -> int:
    return _fans(tensor)[one_of("mode", mode, "fan_in", "fan_out")]


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps the variance of a signal through this activation."""
    slope = 0.01 if param is None else param
    gains = {
        "linear": 1,
        "conv1d": 1,
        "conv2d": 1,
        "sigmoid": 1,
        "tanh": 5 / 3,
        "relu": 2**0.5,
        "leaky_relu": (2 / (1 + slope**2)) ** 0.5,
    }
    return gains[one_of("nonlinearity", nonlinearity, *gains)]


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Uniform in ± gain √(6 / (fan_in + fan_out))."""
    bound = gain * math.sqrt(6 / sum(_fans(tensor).values()))
    return uniform_(tensor, -bound, bound)


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Normal with deviation gain √(2 / (fan_in + fan_out))."""
    return normal_(tensor, std=gain * math.sqrt(2 / sum(_fans(tensor).values())))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Uniform in ± gain √(3 / fan)."""
    bound = calculate_gain(nonlinearity, a) * math.sqrt(3 / _fan(tensor, mode))
    return uniform_(tensor, -bound, bound)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Normal with deviation gain / √fan."""
    return normal_(tensor, std=calculate_gain(nonlinearity, a) / math.sqrt(_fan(tensor, mode)))


def orthogonal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Random rows that are orthonormal, or columns if there are fewer of those, times `gain`."""
    rows, columns = len(tensor), _fan(tensor, "fan_in")
    q, r = np.linalg.qr(numpy_generator().normal(size=(max(rows, columns), min(rows, columns))))
    q = q * np.sign(np.diag(r))  # QR's choice of signs is not random
    tensor.data = gain * (q if rows >= columns else q.T).reshape(tensor.shape)
    return tensor
