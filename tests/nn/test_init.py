import numpy as np
import pytest

import tinygrad_nn as tg
from tinygrad_nn import nn
from tinygrad_nn.nn import init


@pytest.mark.parametrize(
    ("draw", "variance"),
    [
        (lambda w: init.uniform_(w, -3, 3), 3),
        (lambda w: init.normal_(w, std=2), 4),
        (init.xavier_uniform_, 2 / 500),
        (lambda w: init.xavier_normal_(w, init.calculate_gain("relu")), 4 / 500),
        (init.kaiming_uniform_, 2 / 100),
        (lambda w: init.kaiming_normal_(w, mode="fan_out", nonlinearity="tanh"), 25 / 9 / 400),
    ],
)
def test_variance(draw, variance):
    tg.manual_seed(0)
    weight = nn.Conv2d(25, 100, 2).weight
    assert draw(weight) is weight and weight.dtype == np.float32 and weight.requires_grad
    assert np.mean(weight.numpy() ** 2) == pytest.approx(variance, rel=0.05)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (2, 3, 2)])
def test_orthogonal(shape):
    weight = init.orthogonal_(nn.Parameter(np.zeros(shape)), gain=2).numpy()
    np.testing.assert_allclose(np.linalg.svdvals(weight.reshape(shape[0], -1)), 2)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"two or more axes, got shape \(1,\)"):
        init.xavier_uniform_(nn.Linear(1, 1).bias)
    with pytest.raises(ValueError, match="mode must be one of"):
        init.kaiming_normal_(nn.Linear(1, 1).weight, mode="in")
