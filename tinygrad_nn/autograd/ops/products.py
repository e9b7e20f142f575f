"""Matrix products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array
from tinygrad_nn.autograd.op import Rule
from tinygrad_nn.autograd.ops.arithmetic import unchanged
from tinygrad_nn.autograd.registry import define, implements


def _rows(x: Array) -> Array:
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _finite_or_used(x: Array, used: Array) -> Array:
    """`x` without the ∞ and NaN in rows or columns whose results were all dropped."""
    return np.where(used | np.isfinite(x), x, 0)


def _as_matrices(g: Array, a: Array, b: Array) -> tuple[Array, Array, Array]:
    """NumPy takes a vector on the right as a column and on the left as a row, then drops that axis."""
    if b.ndim == 1:
        g, b = g[..., None], b[:, None]
    if a.ndim == 1:
        g, a = g[..., None, :], a[None, :]
    return g, a, b


def _matmul_left(g: Array, y: Array, a: Array, b: Array, masked: bool = False) -> Array:
    g, _, right = _as_matrices(g, a, b)
    if masked:
        right = _finite_or_used(right, (g != 0).any(axis=-2, keepdims=True))
    return g @ right.mT


def _matmul_right(g: Array, y: Array, a: Array, b: Array, masked: bool = False) -> Array:
    g, left, _ = _as_matrices(g, a, b)
    if masked:
        left = _finite_or_used(left, (g != 0).any(axis=-1, keepdims=True))
    return (left.mT @ g)[..., 0] if b.ndim == 1 else left.mT @ g


matmul = implements(np.matmul)(
    define(
        "matmul",
        np.matmul,
        _matmul_left,
        _matmul_right,
        mask=lambda rule, position, *values: rule(*values, masked=True),
    )
)


@implements(np.dot)
def dot(a: Array, b: Array) -> Array:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    if np.ndim(b) <= 2:
        return matmul(a, b)
    columns = np.swapaxes(b, -1, -2)
    return matmul(a, _rows(columns).T).reshape(np.shape(a)[:-1] + columns.shape[:-1])


def _affine(x: Array, weight: Array, bias: Array) -> Array:
    product = x.dot(weight.T) if x.ndim <= 2 else _rows(x).dot(weight.T).reshape(*x.shape[:-1], len(weight))
    return product if bias is None else product + bias


def _mask_affine(rule: Rule, position: int, g: Array, y: Array, x: Array, *parameters: Any) -> Array:
    if position == 1:
        x = _finite_or_used(x, (g != 0).any(axis=-1, keepdims=True))
    return rule(g, y, x, *parameters)


#: x Wᵀ + b, for x of shape (..., in), W of shape (out, in), and b of shape (out,) or None.
affine = define(
    "affine",
    _affine,
    lambda g, y, x, weight, bias: g.dot(weight) if g.ndim <= 2 else _rows(g).dot(weight).reshape(x.shape),
    lambda g, y, x, weight, bias: _rows(g).T.dot(_rows(x)),
    unchanged,
    mask=_mask_affine,
)
