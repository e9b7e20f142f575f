"""Arithmetic, and choosing between values."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array, as_array
from tinygrad_nn.autograd.masking import only_where
from tinygrad_nn.autograd.op import Op, stacked
from tinygrad_nn.autograd.registry import define, elementwise, implements, operand, without_gradient


def unchanged(g: Array, *_: Array, **options: Any) -> Array:
    """The rule of an input that the output follows one for one."""
    return g


# On scalars, Python's operators are ten times as fast as the ufuncs that they stand for.
add = elementwise(np.add, unchanged, unchanged, forward=operator.add, mask=None)
subtract = elementwise(np.subtract, unchanged, lambda g, y, a, b: -g, forward=operator.sub, mask=None)
negative = elementwise(np.negative, lambda g, y, x: -g, forward=operator.neg, mask=None)
multiply = elementwise(np.multiply, lambda g, y, a, b: g * b, lambda g, y, a, b: g * a, forward=operator.mul)
divide = elementwise(
    np.divide, lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b, forward=operator.truediv
)


def _power_base(g: Array, y: Array, a: Array, b: Array) -> Array:
    if type(b) in (bool, int, float):
        return g * 0 if b == 0 else g * b * (a if b == 2 else a ** (b - 1))
    # a⁰ is constant, so its slope at 0 is not 0 · 0⁻¹.
    b = b if b.dtype.kind == "f" else b.astype(y.dtype)
    return g * b * np.where((a == 0) & (b == 0), 1, a) ** (b - 1)


def _power_exponent(g: Array, y: Array, a: Array, b: Array) -> Array:
    return g * y * np.log(np.where(a == 0, 1, a).astype(y.dtype))


power = elementwise(np.power, _power_base, _power_exponent, forward=operator.pow)


def _share(g: Array, wins: Array, ties: Array) -> Array:
    return np.where(wins, g, np.where(ties, g * 0.5, 0))


maximum = elementwise(
    np.maximum,
    lambda g, y, a, b: _share(g, (a > b) | (a != a), a == b),
    lambda g, y, a, b: _share(g, (b > a) | (b != b), a == b),
    selects=True,
    mask=None,
)
minimum = elementwise(
    np.minimum,
    lambda g, y, a, b: _share(g, (a < b) | (a != a), a == b),
    lambda g, y, a, b: _share(g, (b < a) | (b != b), a == b),
    selects=True,
    mask=None,
)

_where = define(
    "where",
    np.where,
    None,
    lambda g, y, condition, a, b: only_where(condition, g),
    lambda g, y, condition, a, b: np.where(condition, 0, g),
    selects=True,
)


@implements(np.where)
def where(condition: Array, *choices: Array) -> Array:
    return _where(condition, *choices) if choices else without_gradient(np.nonzero, (condition,), {})


def _is_nan(x: Any) -> Array:
    return np.not_equal(stacked(x), stacked(x))


@implements(np.clip)
def clip(
    a: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None
) -> Array:
    """At a bound, the gradient goes to `a`."""
    a = operand(a)
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if low is not None:
        a = _where((a < low) | _is_nan(low), low, a)
    if high is not None:
        a = _where((a > high) | _is_nan(high), high, a)
    return a.copy() if low is None and high is None else a


_astype = define("astype", lambda x, dtype: x.astype(dtype), unchanged)
_copy = define("copy", lambda x: x.copy(), unchanged)


@implements(np.astype)
def astype(x: Array, dtype: Any, /, *, copy: bool = True) -> Array:
    dtype = as_array(np.empty(0, dtype)).dtype
    return x if dtype == x.dtype and not copy else _astype(x, dtype=dtype)


@implements(np.copy, np.positive, np.conjugate)
def copy(a: Array, order: str = "K", subok: bool = False) -> Array:
    return _copy(a)


implements(np.real)(lambda val: val)
implements(np.fmax)(lambda a, b: maximum(_where(_is_nan(a), b, a), _where(_is_nan(b), a, b)))
implements(np.fmin)(lambda a, b: minimum(_where(_is_nan(a), b, a), _where(_is_nan(b), a, b)))


@implements(np.select)
def select(condlist: Sequence[Array], choicelist: Sequence[Array], default: Array = 0) -> Array:
    if len(condlist) != len(choicelist):
        raise ValueError(f"np.select got {len(condlist)} conditions and {len(choicelist)} choices")
    for condition, choice in reversed(list(zip(condlist, choicelist))):
        default = _where(condition, choice, default)
    return default


@implements(np.piecewise)
def piecewise(
    x: Array, condlist: Sequence[Array], funclist: Sequence[Any], *args: Any, **options: Any
) -> Array:
    """Each function is given all of `x`, so that no shape depends on values."""
    with np.errstate(all="ignore"):
        pieces = [f(x, *args, **options) if callable(f) else f for f in funclist]
    default = pieces.pop() if len(pieces) == len(condlist) + 1 else 0
    return select(condlist[::-1], pieces[::-1], default).astype(x.dtype)  # the last true condition wins


@implements(np.nan_to_num)
def nan_to_num(x: Array, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    if x.dtype.kind != "f":
        return x.copy()
    limit = np.finfo(x.dtype).max
    finite = _where(x == np.inf, limit if posinf is None else posinf, x)
    finite = _where(x == -np.inf, -limit if neginf is None else neginf, finite)
    return _where(x != x, nan, finite)


# These have no gradient to lose. They are common, and as ops they skip the search for nested Tensors.
for _test in (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal, np.isfinite):
    implements(_test)(Op(_test.__name__, _test, (None, None)))
