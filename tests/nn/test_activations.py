import math

import numpy as np
import pytest

from tinygrad_nn import Tensor, nn
from tinygrad_nn.nn import functional as F


def value_and_slope(function, points, dtype=np.float64):
    x = Tensor(points, requires_grad=True, dtype=dtype)
    y = function(x)
    y.sum().backward()
    return y.numpy(), x.grad.numpy()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("layer", "values", "slopes"),
    [
        (nn.Sigmoid(), [0, 0.5, 1], [0, 0.25, 0]),
        (nn.Sigmoid(4), [0, 0.5, 1], [0, 1, 0]),
        (nn.Tanh(), [-1, 0, 1], [0, 1, 0]),
        (nn.ReLU(), [0, 0, 1000], [0, 0, 1]),
        (nn.LeakyReLU(), [-10, 0, 1000], [0.01, 0.01, 1]),
        (nn.Softplus(), [0, math.log(2), 1000], [0, 0.5, 1]),
        (nn.GELU(), [0, 0, 1000], [0, 0.5, 1]),
        (nn.GELU("tanh"), [0, 0, 1000], [0, 0.5, 1]),
        (nn.SiLU(), [0, 0, 1000], [0, 0.5, 1]),
        (nn.Softmax(), [0, 0, 1], [0, 0, 0]),
        (nn.LogSoftmax(), [-2000, -1000, 0], [1, 1, -2]),
        (nn.Sign(), [-1, 1, 1], [1, 1, 1]),
        (nn.Sign(1, clip=1), [-1, -1, 1], [0, 1, 0]),
        (nn.Step(), [0, 1, 1], [1, 1, 1]),
    ],
    ids=repr,
)
def test_far_out_and_at_zero(layer, values, slopes, dtype):
    np.testing.assert_allclose(value_and_slope(layer, [-1000, 0, 1000], dtype), [values, slopes], atol=1e-6)
    assert np.isnan(layer([np.nan]).item())


@pytest.mark.parametrize(("dtype", "lowest", "relative"), [(np.float64, -37, 1e-12), (np.float32, -12, 1e-5)])
def test_gelu_keeps_its_digits_into_the_far_tail(dtype, lowest, relative):
    x = np.linspace(lowest, 9, 3001).astype(dtype)
    exact = np.array([each * math.erfc(-each / math.sqrt(2)) / 2 for each in x.tolist()])
    np.testing.assert_allclose(F.gelu(x).numpy(), exact, rtol=relative)
    np.testing.assert_allclose(F.gelu(x).numpy()[x > -1], exact[x > -1], rtol=20 * np.finfo(dtype).eps)


def test_logsumexp_at_the_extremes():
    np.testing.assert_allclose(value_and_slope(F.logsumexp, [1000, 1000])[1], [0.5, 0.5])
    np.testing.assert_equal(value_and_slope(F.logsumexp, [-np.inf, -np.inf]), (-np.inf, [0, 0]))


def test_softmax_gives_a_masked_score_no_share_and_no_gradient():
    value, slope = value_and_slope(lambda x: F.softmax(x) * [1, 5, 3], [0, -np.inf, 0])
    np.testing.assert_allclose([value, slope], [[0.5, 0, 1.5], [-0.5, 0, 0.5]])


def test_settings_that_make_no_sense_are_refused():
    with pytest.raises(ValueError, match="approximate must be one of 'none', 'tanh', got True"):
        nn.GELU(True)
    with pytest.raises(ValueError, match="beta"):
        nn.Softplus(0)
