"""NumPy's elementwise functions."""

from __future__ import annotations

import numpy as np

from tinygrad_nn.autograd.registry import elementwise

elementwise(np.exp, lambda g, y, x: g * y)
elementwise(np.expm1, lambda g, y, x: g * np.exp(x))
elementwise(np.log, lambda g, y, x: g / x)
elementwise(np.log1p, lambda g, y, x: g / (1 + x))
elementwise(np.sqrt, lambda g, y, x: g / (2 * y))
elementwise(np.square, lambda g, y, x: g * 2 * x)
elementwise(np.absolute, lambda g, y, x: g * np.sign(x))
elementwise(np.sign, lambda g, y, x: np.zeros_like(g))
elementwise(np.sin, lambda g, y, x: g * np.cos(x))
elementwise(np.cos, lambda g, y, x: -g * np.sin(x))
elementwise(np.tanh, lambda g, y, x: g * (1 - y * y))
