"""Checks on what the one-layer methods are given."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinygrad_nn.arrays import as_array
from tinygrad_nn.training.data import Examples


def as_table(X: Any, features: int | None = None) -> np.ndarray:
    """A new float64 array of shape (examples, features).

    A vector holds one feature of several examples, unless it is as long as `features` and so is one example.
    """
    table = Examples.checked(X, None, None, np.dtype(np.float64)).arrays()[0].astype(np.float64)
    given = table.shape
    if table.ndim == 1:
        table = table[None] if len(table) == features else table[:, None]
    if table.ndim != 2 or table.size == 0 or features not in (None, table.shape[1]):
        raise ValueError(f"X must have shape (examples, {features or 'features'}), got {given}")
    return table


def as_weights(values: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    """Starting values of this shape. One number, or one unit's values, serves for all."""
    array = as_array(values, np.float64)
    if array.shape not in ((), shape[1:], shape):
        expected = shape[1:] if len(shape) == 2 and shape[0] == 1 else shape
        raise ValueError(f"{name} must be one number or have shape {expected}, got shape {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, got {array[~np.isfinite(array)][0]}")
    return np.broadcast_to(array, shape)


def check_rate(lr: Any) -> float:
    if not isinstance(lr, int | float | np.number) or not 0 < lr < np.inf:
        raise ValueError(f"lr must be a finite number above 0, got {lr!r}")
    return float(lr)


def check_fitted(method: object) -> None:
    if not hasattr(method, "model_"):
        raise RuntimeError(f"this {type(method).__name__} has no weights yet; call fit first")
