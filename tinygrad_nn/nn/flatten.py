"""Layers that only change the shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tinygrad_nn.autograd.tensor import Tensor, as_tensor
from tinygrad_nn.nn.module import Module


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`: by default, all but the batch.

    >>> Flatten()([[[1, 2], [3, 4]]])
    Tensor([[1, 2, 3, 4]])
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Any) -> Tensor:
        x = as_tensor(x)
        first, last = (axis + x.ndim if axis < 0 else axis for axis in (self.start_dim, self.end_dim))
        if not 0 <= first <= last < x.ndim:
            raise ValueError(
                f"{self._title()} merges axes {self.start_dim} to {self.end_dim}, got shape {x.shape}"
            )
        return x.reshape(*x.shape[:first], math.prod(x.shape[first : last + 1]), *x.shape[last + 1 :])


class Unflatten(Module):
    """Splits axis `dim` into axes of these lengths, of which one may be −1.

    >>> Unflatten(1, (2, -1))([[1, 2, 3, 4]]).shape
    (1, 2, 2)
    """

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self.dim, self.unflattened_size = dim, tuple(unflattened_size)

    def forward(self, x: Any) -> Tensor:
        x = as_tensor(x)
        length, axis = x.shape[self.dim], self.dim % x.ndim
        known = math.prod(n for n in self.unflattened_size if n != -1)
        lengths = [length // known if n == -1 else n for n in self.unflattened_size]
        if math.prod(lengths) != length:
            raise ValueError(
                f"{self._title()} splits axis {self.dim} into {self.unflattened_size}, got shape {x.shape}"
            )
        return x.reshape(*x.shape[:axis], *lengths, *x.shape[axis + 1 :])
