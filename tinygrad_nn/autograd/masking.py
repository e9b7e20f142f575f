"""Keeping NaN out of the gradient when the elements that made it were dropped.

In `np.where(x > 0, np.log(x), 0)` the logarithm of 0 gets a gradient of 0, and its rule makes 0/0 of that.
So behind an op that drops elements, the backward pass runs each rule through the op's mask, which lets
0 × ∞ be 0. A mask is `mask(rule, position, grad, output, *inputs, **options)`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array, ArrayLike


def surely_finite(x: Array) -> bool:
    """Whether a look at the values shows that there is nothing to mask."""
    if isinstance(x, ArrayLike):
        return x._surely_finite()
    finite = np.isfinite(x)
    return bool(np.count_nonzero(finite) == finite.size)


def mask_unused(used: Callable[..., Array]) -> Callable[..., Array]:
    """The mask of an op for which `used(grad, *inputs, **options)` says which input elements count."""

    def mask(
        rule: Callable[..., Array], position: int, g: Array, y: Array, *xs: Array, **options: Any
    ) -> Array:
        part = rule(g, y, *xs, **options)
        if surely_finite(part):
            return part
        # Finite values stay even where they are unused, or second derivatives would lose terms.
        return np.where(used(g, *xs, **options) | np.isfinite(part), part, 0)

    return mask


mask_elements = mask_unused(lambda g, *inputs, **options: g != 0)
mask_along_axis = mask_unused(lambda g, *inputs, axis: (g != 0).any(axis=axis, keepdims=True))


def finite_or_used(x: Array, g: Array, axis: int) -> Array:
    """A factor of a product, without the ∞ and NaN in rows or columns whose results were all dropped."""
    if surely_finite(x):
        return x
    return np.where((g != 0).any(axis=axis, keepdims=True) | np.isfinite(x), x, 0)


_BITS: dict[Any, Any] = {np.dtype(np.float32): np.dtype(np.int32), np.dtype(np.float64): np.dtype(np.int64)}


def only_where(keep: Array, values: Array) -> Array:
    """`np.where(keep, values, 0)`, without the branch for each element that makes it slow on large arrays."""
    if type(values) is type(keep) is np.ndarray and keep.size > 256 and keep.dtype == bool:
        bits = _BITS.get(values.dtype)
        if bits is not None:  # as integers, because ∞ times 0 must be 0 too
            return (values.view(bits) * keep).view(values.dtype)
    return np.where(keep, values, 0)
