"""Linear algebra. Each function takes a matrix, or a stack of them along the first axes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tinygrad_nn.arrays import Array, dispatched
from tinygrad_nn.autograd.masking import mask_unused
from tinygrad_nn.autograd.ops.reductions import Axis, with_axes
from tinygrad_nn.autograd.ops.ufuncs import root
from tinygrad_nn.autograd.registry import define, floating, implements, operand
from tinygrad_nn.autograd.tensor import wrap


# An op has one result, and NumPy gives these in pairs.
@dispatched
def _sign(a: Array) -> Array:
    return np.linalg.slogdet(a).sign


@dispatched
def _log_volume(a: Array) -> Array:
    return np.linalg.slogdet(a).logabsdet


@dispatched
def _vectors(a: Array) -> Array:
    return np.linalg.eigh(a).eigenvectors


@dispatched
def _cofactor_matrix(a: Array) -> Array:
    """det(A) A⁻ᵀ, through the singular values, so that it also holds where A has no inverse."""
    finite = np.isfinite(a).all(axis=(-2, -1), keepdims=True)
    u, s, vh = np.linalg.svd(np.where(finite, a, 0))
    others = np.where(np.eye(s.shape[-1], dtype=bool), 1, s[..., None, :]).prod(axis=-1)
    sign = np.sign(np.linalg.det(u @ vh))
    return np.where(finite, _each(sign) * (u * others[..., None, :]) @ vh, np.nan)


#: Functions of one argument that treat all axes but the last two as a stack.
STACKWISE: list[Any] = [_sign, _log_volume, _vectors, _cofactor_matrix]
STACKWISE += [np.linalg.inv, np.linalg.det, np.linalg.cholesky, np.linalg.eigvalsh]


def _each(number: Array) -> Array:
    """One number for each matrix of a stack, ready to scale it."""
    return number[..., None, None]


def _diagonal_of(a: Array) -> np.ndarray:
    return np.eye(a.shape[-1], dtype=bool)


def _lower_half(a: Array) -> Array:
    """The lower triangle, with half of the diagonal."""
    return a * (np.tri(a.shape[-1]) - _diagonal_of(a) / 2).astype(a.dtype)


def _onto_lower(symmetric: Array) -> Array:
    """NumPy reads a symmetric matrix from its lower triangle, so that half gets the gradient of both."""
    return _lower_half(symmetric + symmetric.mT)


_mask_matrices = mask_unused(lambda g, *inputs: (g != 0).any(axis=(-2, -1), keepdims=True))
_mask_numbers = mask_unused(lambda g, a: _each(g) != 0)

_solve = define(
    "solve",
    np.linalg.solve,
    lambda g, y, a, b: -np.linalg.solve(a.mT, g) @ y.mT,
    lambda g, y, a, b: np.linalg.solve(a.mT, g),
    mask=_mask_matrices,
)


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    a, b = operand(a), operand(b)
    return _solve(a, b[:, None])[..., 0] if b.ndim == 1 else _solve(a, b)


inv = implements(np.linalg.inv)(
    define("inv", np.linalg.inv, lambda g, y, a: -y.mT @ g @ y.mT, mask=_mask_matrices)
)


def _cofactors_rule(g: Array, y: Array, a: Array) -> Array:
    # A determinant is linear in each row. So Σ g · cofactors is the sum over i of det(A with g's row i).
    row = _diagonal_of(a)[:, :, None]
    return np.where(row, 0, _cofactors(np.where(row, g[..., None, :, :], a[..., None, :, :]))).sum(axis=-3)


_cofactors = define("cofactors", _cofactor_matrix, _cofactors_rule, mask=_mask_matrices)
det = implements(np.linalg.det)(
    define("det", np.linalg.det, lambda g, y, a: _each(g) * _cofactors(a), mask=_mask_numbers)
)


def _log_det_rule(g: Array, y: Array, a: Array) -> Array:
    singular = _each(y == -np.inf)  # inv would raise; the slope there is not finite, and may yet be masked
    return _each(g) * inv(np.where(singular, _diagonal_of(a), a)).mT / ~singular


_log_det = define("log_det", _log_volume, _log_det_rule, mask=_mask_numbers)


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


@implements(np.linalg.slogdet)
def slogdet(a: Array) -> SlogdetResult:
    return SlogdetResult(wrap(_sign(a.array)), _log_det(a))


def _cholesky_rule(g: Array, lower: Array, a: Array) -> Array:
    middle = _lower_half(lower.mT @ g)
    return _onto_lower(_solve(lower.mT, _solve(lower.mT, middle).mT))


_cholesky = define("cholesky", np.linalg.cholesky, _cholesky_rule, mask=_mask_matrices)


@implements(np.linalg.cholesky)
def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    return _cholesky(a.mT).mT if upper else _cholesky(a)


def _eigenvalues_rule(g: Array, y: Array, a: Array) -> Array:
    vectors = _eigenvectors(a)
    return _onto_lower((vectors * g[..., None, :]) @ vectors.mT)


def _eigenvectors_rule(g: Array, vectors: Array, a: Array) -> Array:
    values = _eigenvalues(a)
    gaps = np.where(_diagonal_of(a), 1, values[..., None, :] - values[..., :, None])
    return _onto_lower(vectors @ np.where(_diagonal_of(a), 0, vectors.mT @ g / gaps) @ vectors.mT)


_eigenvalues = define("eigenvalues", np.linalg.eigvalsh, _eigenvalues_rule)
_eigenvectors = define("eigenvectors", _vectors, _eigenvectors_rule, mask=_mask_matrices)


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


def _from_triangle(a: Array, UPLO: str) -> Array:
    if UPLO.upper() not in ("L", "U"):
        raise ValueError(f'UPLO must be "L" or "U", got {UPLO!r}')
    return a if UPLO.upper() == "L" else a.mT


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return _eigenvalues(_from_triangle(a, UPLO))


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> EighResult:
    return EighResult(eigvalsh(a, UPLO), _eigenvectors(_from_triangle(a, UPLO)))


@implements(np.linalg.svdvals)
def svdvals(x: Array, /) -> Array:
    """The largest eigenvalues of [[0, X], [Xᵀ, 0]] are the singular values of X."""
    *stack, m, n = x.shape
    lower = np.pad(floating(x), [(0, 0)] * len(stack) + [(n, 0), (0, m)])
    return np.abs(_eigenvalues(lower)[..., ::-1][..., : min(m, n)])


@implements(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"matrix_power needs square matrices, got shape {a.shape}")
    if n <= 0:
        return (
            matrix_power(inv(a), -n)
            if n
            else np.where(np.ones(a.shape, bool), np.eye(a.shape[-1], dtype=a.dtype), a)
        )
    if n == 1:
        return a
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Array]) -> Array:
    return functools.reduce(np.dot, arrays)


@implements(np.linalg.vector_norm)
def vector_norm(x: Array, /, *, axis: Axis = None, keepdims: bool = False, ord: float = 2) -> Array:
    """At the zero vector, where the norm has a corner, the gradient is zero."""
    x = floating(x)
    over: dict[str, Any] = {"axis": axis, "keepdims": keepdims}
    if ord == 2:
        return root(np.sum(x * x, **over), degree=2)
    if ord == 0:
        return np.sum(np.abs(np.sign(x)), **over)
    if ord in (np.inf, -np.inf):
        return np.max(np.abs(x), initial=0, **over) if ord > 0 else np.min(np.abs(x), **over)
    total = np.sum(np.abs(x) ** float(ord), **over)
    return total if ord == 1 else root(total, degree=float(ord))


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Array:
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if (ord is None and (axis is None or len(axes) <= 2)) or (ord in ("fro", "f") and len(axes) == 2):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2 or ord not in (1, -1, 2, -2, np.inf, -np.inf, "nuc"):
        raise ValueError(f"there is no norm of order {ord!r} over {len(axes)} axes")
    matrices = np.moveaxis(floating(x), axes, (-2, -1))
    sizes = svdvals(matrices) if ord in (2, -2, "nuc") else np.abs(matrices).sum(-2 if abs(ord) == 1 else -1)
    result = sizes.sum(-1) if ord == "nuc" else sizes.max(-1, initial=0) if ord > 0 else sizes.min(-1)
    return with_axes(result, x, axes, False) if keepdims else result


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)
