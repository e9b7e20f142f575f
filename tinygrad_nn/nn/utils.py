"""All of a model's gradients or weights at once: clipping them, and handing them over as one vector."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from tinygrad_nn.autograd.modes import no_grad
from tinygrad_nn.autograd.tensor import Tensor, as_tensor, wrap
from tinygrad_nn.nn.arguments import plain

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "gradients_to_vector",
    "parameters_to_vector",
    "vector_to_parameters",
]


def _listed(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    if not listed:
        raise ValueError("got no parameters; what model.parameters() returns can be gone through only once")
    return listed


def _with_gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [parameter for parameter in dict.fromkeys(_listed(parameters)) if parameter.grad is not None]


def _limit(name: str, limit: float) -> float:
    if not limit >= 0:
        raise ValueError(f"{name} must be at least 0, got {limit}")
    return plain(limit)


def clip_grad_norm_(parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0) -> Tensor:
    """Scale the gradients so that, as one vector, their norm is at most `max_norm`. Returns the norm before.

    >>> w = Tensor([3.0, 4.0], requires_grad=True)
    >>> w.grad = [30, 40]
    >>> clip_grad_norm_([w], 5), w.grad.numpy().round(6)
    (Tensor(50.), array([3., 4.]))
    """
    parameters, max_norm, p = _with_gradients(parameters), _limit("max_norm", max_norm), float(norm_type)
    if not p > 0:
        raise ValueError(f"norm_type must be above 0, got {norm_type}")
    if not parameters:
        return Tensor(0.0)
    # In float64, because the squares of exploding gradients overflow float32.
    sizes = [np.abs(parameter.grad.array).astype(np.float64) for parameter in parameters]
    if p == np.inf:
        norm = functools.reduce(np.maximum, [size.max(initial=0) for size in sizes])
    else:
        norm = sum((size**p).sum() for size in sizes) ** (1 / p)
    scale = np.minimum(max_norm / (norm + 1e-6), 1)
    for parameter in parameters:
        parameter.grad = wrap(parameter.grad.array * scale.astype(parameter.dtype))
    return wrap(norm)


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Bring each element of each gradient into ±clip_value."""
    limit = _limit("clip_value", clip_value)
    for parameter in _with_gradients(parameters):
        parameter.grad = wrap(np.minimum(np.maximum(parameter.grad.array, -limit), limit))


def parameters_to_vector(parameters: Iterable[Tensor]) -> Any:
    """All the values in one Tensor of one axis, which keeps the graph.

    >>> parameters_to_vector([Tensor([[1.0, 2.0]]), Tensor(3.0)])
    Tensor([1., 2., 3.])
    """
    return np.concatenate([parameter.reshape(parameter.size) for parameter in _listed(parameters)])


def gradients_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The gradients in the order of `parameters_to_vector`, with zeros for a parameter that has none."""
    return parameters_to_vector(
        wrap(np.zeros(each.shape, each.dtype)) if each.grad is None else each.grad
        for each in _listed(parameters)
    )


def vector_to_parameters(vector: Any, parameters: Iterable[Tensor]) -> None:
    """The inverse of `parameters_to_vector`. The values are copied, and each parameter keeps its dtype."""
    vector, parameters, start = as_tensor(vector), _listed(parameters), 0
    total = sum(parameter.size for parameter in parameters)
    if vector.shape != (total,):
        raise ValueError(f"the parameters take a vector of shape ({total},), got shape {vector.shape}")
    with no_grad():
        for parameter in parameters:
            parameter.data = vector[start : start + parameter.size].reshape(parameter.shape)
            start += parameter.size
