"""Second derivatives of smooth functions that are written with a length, such as exp(−(‖x‖ / σ)²).

A length n has a corner at 0, where we take its slope as 0. The chain rule then gives f(n) the right
gradient, f′(n) x / n, but no curvature. If f′(0) = 0, the limit of f′(n) / n is f″(0), and that puts it back.
"""

from __future__ import annotations

import numpy as np

from tinygrad_nn.arrays import Array, ArrayLike
from tinygrad_nn.autograd.backward import backpropagate
from tinygrad_nn.autograd.tensor import Tensor, wrap


def with_curvature(part: Array, g: Array, length: Array, x: Array = None) -> Array:
    """A rule's result `part`, plus f″(0) x where the length and its gradient `g` = f′ are both 0.

    Without `x`, the rule's input is the squared length, which gets f″(0) / 2.
    """
    if type(g) is not Tensor or g._node is None or getattr(length, "_node", None) is None:
        return part  # this gradient will not be differentiated
    corner = (length.array == 0) & (g.array == 0)
    if not isinstance(corner, ArrayLike) and not corner.any():
        return part
    bend = backpropagate(g._node, np.ones_like(g.array), [length._node]).get(length._node)
    if bend is None:
        return part
    corner = corner & np.isfinite(bend)
    factor = 0.5 if x is None else np.where(wrap(corner), x, 0)
    return part + wrap(np.where(corner, bend, 0)) * factor
