import numpy as np
import pytest
from scipy.optimize import minimize

import tinygrad_nn as tg
from tinygrad_nn import nn
from tinygrad_nn.nn import utils


def with_gradient(gradient, dtype=np.float64):
    parameter = nn.Parameter(np.zeros(np.shape(gradient), dtype))
    parameter.grad = gradient
    return parameter


def test_the_norm_is_over_all_gradients_each_counted_once():
    a, b, unused = with_gradient([3.0]), with_gradient(-4.0), nn.Parameter(1.0)
    assert utils.clip_grad_norm_([a, b, a, unused], 10).item() == 5
    assert (a.grad.item(), b.grad.item()) == (3, -4)
    utils.clip_grad_norm_([a, b, a, unused], 1)
    assert (a.grad.item(), b.grad.item(), unused.grad) == (pytest.approx(0.6), pytest.approx(-0.8), None)
    utils.clip_grad_value_([a, b, unused], 0.7)
    assert (a.grad.item(), b.grad.item()) == (pytest.approx(0.6), -0.7)
    assert utils.clip_grad_norm_([a, b], 1, np.inf).item() == 0.7


def test_gradients_whose_squares_overflow_are_clipped_and_not_zeroed():
    w = with_gradient([3e30, 4e30], np.float32)
    utils.clip_grad_norm_(w, 1)
    np.testing.assert_allclose(w.grad.numpy(), np.float32([0.6, 0.8]), rtol=1e-6, strict=True)


def test_a_used_up_iterator_is_refused():
    parameters = nn.Linear(1, 1).parameters()
    utils.clip_grad_norm_(parameters, 1)
    with pytest.raises(ValueError, match="only once"):
        utils.clip_grad_norm_(parameters, 1)


def test_a_vector_is_copied_in_whole_or_not_at_all():
    layer, vector = nn.Linear(2, 1), np.array([1.0, 2.0, 3.0])
    utils.vector_to_parameters(vector, layer.parameters())
    vector[:] = 0
    with pytest.raises(ValueError, match=r"shape \(3,\), got shape \(4,\)"):
        utils.vector_to_parameters(np.zeros(4), layer.parameters())
    back = utils.parameters_to_vector(layer.parameters())
    np.testing.assert_array_equal(back.numpy(), np.float32([1, 2, 3]), strict=True)
    layer.weight.square().sum().backward()
    assert utils.gradients_to_vector(layer.parameters()).tolist() == [2, 4, 0]


def test_scipys_lbfgs_trains_a_model():
    tg.manual_seed(0)
    model = nn.Sequential(nn.Linear(1, 6), nn.Tanh(), nn.Linear(6, 1)).astype(np.float64)
    X = np.linspace(-3, 3, 30)[:, None]

    def objective(vector):
        utils.vector_to_parameters(vector, model.parameters())
        model.zero_grad()
        loss = nn.MSELoss()(model(X), np.sin(X))
        loss.backward()
        return loss.item(), utils.gradients_to_vector(model.parameters()).numpy()

    start = utils.parameters_to_vector(model.parameters()).numpy()
    result = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 200})
    utils.vector_to_parameters(result.x, model.parameters())
    np.testing.assert_allclose(model.predict(X), np.sin(X), atol=0.02)
