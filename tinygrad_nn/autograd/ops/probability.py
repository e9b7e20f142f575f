"""Functions of probability that NumPy lacks."""

from __future__ import annotations

import functools
import math

import numpy as np

from tinygrad_nn.arrays import Array
from tinygrad_nn.autograd.registry import elementwise

_BEND = 5.0


@functools.cache
def _tail_polynomial(degree: int) -> tuple[float, ...]:
    """P, highest power first, for which Φ(−a) = t · P(2t − 1) · exp(−a²/2), where t = 5 / (5 + a).

    What is left of the tail without the other two factors is so smooth that a short polynomial fits it.
    """
    spread = (1 + np.cos(np.linspace(0, 0.76 * np.pi, 200))) / 2  # as far out as math.erfc reaches
    # Rounded to float32, z has an exact square, so the values to be fitted are good to the last digit.
    z = ((_BEND / spread - _BEND) / math.sqrt(2)).astype(np.float32).astype(np.float64)
    t = _BEND / (_BEND + z * math.sqrt(2))
    rest = np.array([math.erfc(each) * math.exp(each * each) / 2 for each in z]) / t
    chebyshev = np.polynomial.chebyshev
    return tuple(chebyshev.cheb2poly(chebyshev.chebfit(2 * t - 1, rest, degree))[::-1].tolist())


def _normal_cdf(x: Array) -> Array:
    a = np.minimum(np.abs(x), 40.0)  # beyond 40 the tail rounds to 0
    t = _BEND / (_BEND + a)
    u = 2 * t - 1
    total, *coefficients = _tail_polynomial(20 if x.dtype.itemsize > 4 else 9)
    for coefficient in coefficients:
        total = total * u + coefficient
    tail = t * total * np.exp(-0.5 * a * a)
    return np.where(x > 0, 1 - tail, tail)


#: Φ(x) = ½ (1 + erf(x / √2)), the probability that a standard normal number is below x.
normal_cdf = elementwise(
    "normal_cdf", lambda g, y, x: g * np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi), forward=_normal_cdf
)


@np.errstate(divide="ignore")
def _floored_log(p: Array) -> Array:
    return np.maximum(np.log(p), -100.0)


def _floored_log_slope(g: Array, y: Array, p: Array) -> Array:
    # In float32, 1/p would overflow before log p reaches the floor.
    flat = p < max(math.exp(-100), float(np.finfo(p.dtype).tiny) ** 0.75)
    return g / np.where(flat, np.inf, p)


#: max(log p, −100), which keeps the loss of a certain but wrong prediction finite.
floored_log = elementwise("floored_log", _floored_log_slope, forward=_floored_log)
