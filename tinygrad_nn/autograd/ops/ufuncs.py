"""NumPy's elementwise functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array
from tinygrad_nn.autograd.corners import with_curvature
from tinygrad_nn.autograd.masking import only_where
from tinygrad_nn.autograd.ops.activations import sigmoid
from tinygrad_nn.autograd.ops.arithmetic import power, unchanged
from tinygrad_nn.autograd.registry import elementwise, floating, implements, operand
from tinygrad_nn.autograd.tensor import wrap

_LN2, _LN10 = math.log(2), math.log(10)

# Powers and logarithms

elementwise(np.exp, lambda g, y, x: g * y)
elementwise(np.exp2, lambda g, y, x: g * y * _LN2)
elementwise(np.expm1, lambda g, y, x: g * np.exp(x))
elementwise(np.log, lambda g, y, x: g / x)
elementwise(np.log2, lambda g, y, x: g / (x * _LN2))
elementwise(np.log10, lambda g, y, x: g / (x * _LN10))
elementwise(np.log1p, lambda g, y, x: g / (1 + x))
elementwise(np.sqrt, lambda g, y, x: g / (2 * y))
elementwise(np.cbrt, lambda g, y, x: g / (3 * y * y))
_square = elementwise(np.square, lambda g, y, x: g * 2 * x)
elementwise(np.reciprocal, lambda g, y, x: -g * y * y)
implements(np.float_power)(lambda a, b: np.power(operand(a).astype(np.float64), b))


def _weight(a: Array, b: Array) -> Array:
    """eᵃ / (eᵃ + eᵇ). Where both are −∞ neither counts, as in logsumexp."""
    both = (a == b) & np.isinf(a)
    return np.where(both & (a < 0), 0, sigmoid(np.where(both, 0, a - b)))


elementwise(np.logaddexp, lambda g, y, a, b: g * _weight(a, b), lambda g, y, a, b: g * _weight(b, a))
elementwise(
    np.logaddexp2,
    lambda g, y, a, b: g * _weight(a * _LN2, b * _LN2),
    lambda g, y, a, b: g * _weight(b * _LN2, a * _LN2),
)


def _over(numerator: Array, length: Array) -> Array:
    """A length has a corner at 0, where we take its slope as 0, like that of `abs`."""
    return only_where(length != 0, numerator / np.where(length == 0, 1, length))


#: The root that ends a norm or a standard deviation.
root = elementwise(
    "root",
    lambda g, y, x, degree: (
        with_curvature(_over(g, 2 * y), g, y) if degree == 2 else _over(g * y, degree * x)
    ),
    forward=lambda x, degree: np.sqrt(x) if degree == 2 else x ** (1 / degree),
)


def _under_root(x: Any) -> Array:
    """What `x` is the square root of, if it is a recorded length, else None.

    Going round the corner at 0 makes a squared length exact at every order, and saves a root.
    """
    node = getattr(x, "_node", None)
    if node is None or node.op is not root or node.options["degree"] != 2 or x.array is not node.output:
        return None
    return wrap(node.inputs[0], node.parents[0]).copy()


@implements(np.square)
def square(x: Array) -> Array:
    squared = _under_root(x)
    return _square(x) if squared is None else squared


@implements(np.power)
def raised(a: Array, b: Array) -> Array:
    squared = _under_root(a) if type(b) in (int, float) and b == 2 else None
    return power(a, b) if squared is None else squared


# Angles

elementwise(np.sin, lambda g, y, x: g * np.cos(x))
elementwise(np.cos, lambda g, y, x: -g * np.sin(x))
elementwise(np.tan, lambda g, y, x: g * (1 + y * y))
elementwise(np.arcsin, lambda g, y, x: g / np.sqrt((1 - x) * (1 + x)))
elementwise(np.arccos, lambda g, y, x: -g / np.sqrt((1 - x) * (1 + x)))
elementwise(np.arctan, lambda g, y, x: g / (1 + x * x))
elementwise(np.sinh, lambda g, y, x: g * np.cosh(x))
elementwise(np.cosh, lambda g, y, x: g * np.sinh(x))
elementwise(np.tanh, lambda g, y, x: g * (1 - y * y))
elementwise(np.arcsinh, lambda g, y, x: g / np.cosh(y))
elementwise(np.arccosh, lambda g, y, x: g / np.sinh(y))
elementwise(np.arctanh, lambda g, y, x: g / ((1 - x) * (1 + x)))
elementwise(
    np.hypot,
    lambda g, y, a, b: with_curvature(g * _over(a, y), g, y, a),
    lambda g, y, a, b: with_curvature(g * _over(b, y), g, y, b),
)
elementwise(
    np.arctan2,
    lambda g, y, a, b: g * _over(b, a * a + b * b),
    lambda g, y, a, b: -g * _over(a, a * a + b * b),
)
implements(np.deg2rad, np.radians)(lambda x: x * (math.pi / 180))
implements(np.rad2deg, np.degrees)(lambda x: x * (180 / math.pi))


@implements(np.sinc)
def sinc(x: Array) -> Array:
    """Near 0 the quotient's derivatives cancel to noise, so a series takes over."""
    angle = floating(x) * math.pi
    near = np.abs(angle) < 0.5
    small, large = np.where(near, angle, 0), np.where(near, 1, angle)
    series: Array = 1
    for n in range(16, 0, -2):
        series = 1 - series * (small * small) / (n * (n + 1))
    return np.where(near, series, np.sin(large) / large)


# Signs and steps


def _flat(g: Array, *_: Array, **options: Any) -> Array:
    return np.zeros_like(g)


absolute = elementwise(np.absolute, lambda g, y, x: with_curvature(g * np.sign(x), g, y, x))
implements(np.fabs)(lambda x: absolute(floating(x)))
elementwise(np.copysign, lambda g, y, a, b: g * np.sign(a) * np.sign(y), _flat)
elementwise(np.heaviside, _flat, lambda g, y, a, b: np.where(a == 0, g, 0), mask=None)
for _step in (np.sign, np.floor, np.ceil, np.trunc, np.rint):
    elementwise(_step, _flat, mask=None)
elementwise(np.floor_divide, _flat, _flat, mask=None)
elementwise(np.remainder, unchanged, lambda g, y, a, b: -g * np.rint((a - y) / b))
elementwise(np.fmod, unchanged, lambda g, y, a, b: -g * np.rint((a - y) / b))
implements(np.divmod)(lambda a, b: (np.floor_divide(a, b), np.remainder(a, b)))
implements(np.modf)(lambda x: (x - np.trunc(floating(x)), np.trunc(floating(x))))

_round = elementwise(
    "round",
    _flat,
    forward=lambda x, decimals: (
        np.rint(x) if decimals == 0 and x.dtype.kind == "f" else np.round(x, decimals)
    ),
    mask=None,
)
implements(np.round, np.around)(lambda a, decimals=0: _round(a, decimals=decimals))
