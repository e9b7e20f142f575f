"""Matrix products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array
from tinygrad_nn.autograd.masking import finite_or_used, surely_finite
from tinygrad_nn.autograd.op import Rule
from tinygrad_nn.autograd.ops.arithmetic import unchanged
from tinygrad_nn.autograd.registry import define, implements, operand


def _rows(x: Array) -> Array:
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _as_matrices(g: Array, a: Array, b: Array) -> tuple[Array, Array, Array]:
    """NumPy takes a vector on the right as a column and on the left as a row, then drops that axis."""
    if b.ndim == 1:
        g, b = g[..., None], b[:, None]
    if a.ndim == 1:
        g, a = g[..., None, :], a[None, :]
    return g, a, b


def _matmul_left(g: Array, y: Array, a: Array, b: Array, masked: bool = False) -> Array:
    if b.ndim == 2 and (not masked or surely_finite(b)):
        return g @ b.T
    g, _, right = _as_matrices(g, a, b)
    if masked:
        right = finite_or_used(right, g, -2)
    return g @ right.mT


def _matmul_right(g: Array, y: Array, a: Array, b: Array, masked: bool = False) -> Array:
    if a.ndim == 2 and b.ndim <= 2 and (not masked or surely_finite(a)):
        return a.T @ g
    g, left, _ = _as_matrices(g, a, b)
    if masked:
        left = finite_or_used(left, g, -1)
    return (left.mT @ g)[..., 0] if b.ndim == 1 else left.mT @ g


matmul = implements(np.matmul, np.linalg.matmul)(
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
    a, b = operand(a), operand(b)
    if a.ndim == 0 or b.ndim == 0:
        return np.multiply(a, b)
    if b.ndim <= 2:
        return matmul(a, b)
    columns = np.swapaxes(b, -1, -2)
    return matmul(a, _rows(columns).T).reshape(a.shape[:-1] + columns.shape[:-1])


def _times(x: Array, matrix: Array) -> Array:
    """`x @ matrix` as one call of BLAS. np.dot has the least overhead, and unlike x.dot it is dispatched."""
    if x.ndim <= 2:
        return np.dot(x, matrix)
    return np.dot(_rows(x), matrix).reshape(*x.shape[:-1], matrix.shape[1])


def _affine(x: Array, weight: Array, bias: Array) -> Array:
    product = _times(x, weight.T)
    return product if bias is None else product + bias


def _mask_affine(rule: Rule, position: int, g: Array, y: Array, x: Array, *parameters: Any) -> Array:
    if position == 1:
        x = finite_or_used(x, g, -1)
    return rule(g, y, x, *parameters)


#: x Wᵀ + b, for x of shape (..., in), W of shape (out, in), and b of shape (out,) or None.
affine = define(
    "affine",
    _affine,
    lambda g, y, x, weight, bias: _times(g, weight),
    lambda g, y, x, weight, bias: np.dot(_rows(g).T, _rows(x)),
    unchanged,
    mask=_mask_affine,
)
