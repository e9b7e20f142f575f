"""Rules that work in rounds need axes longer than the few elements that serve for the others."""

import numpy as np
import pytest

import tinygrad_nn as tg


@pytest.mark.parametrize("length", [5, 8, 9, 33])
def test_every_factor_of_a_long_running_product_counts(length):
    x, weights = np.random.default_rng(0).uniform(0.5, 1.5, (2, length))
    expected = np.cumsum((weights * np.cumprod(x))[::-1])[::-1] / x
    np.testing.assert_allclose(tg.grad(lambda x: weights @ np.cumprod(x))(x), expected, rtol=1e-12)
