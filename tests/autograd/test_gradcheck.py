import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_nn as tg
from tinygrad_nn import Tensor, nn


def cube(rule):
    return tg.op(lambda x: x**3, rule)


def test_a_wrong_rule_is_reported_with_input_element_and_both_values():
    wrong = cube(lambda grad, output, x: grad * np.where(x > 1, 2, 3) * x**2)
    message = r'the output\[1\] with respect to input 1 "w"\[1\] is 8, but finite differences give 12'
    with pytest.raises(tg.GradientError, match=message):
        tg.gradcheck(lambda a, w: a * wrong(w), 1.0, Tensor([0.5, 2.0], name="w"))


@pytest.mark.parametrize(
    "rule",
    [
        lambda grad, output, x: 3 * x**2,
        lambda grad, output, x: grad[::-1] * 3 * x**2,
        lambda grad, output, x: grad * 3.001 * x**2,
        lambda grad, output, x: grad * np.nan,
    ],
)
def test_subtle_slips_are_caught(rule):
    with pytest.raises(tg.GradientError):
        tg.gradcheck(cube(rule), [1.0, 1.0])


def test_a_rule_that_is_right_only_at_first_order_is_caught_at_the_second():
    frozen = cube(lambda grad, output, x: grad * 3 * tg.as_tensor(x).numpy() ** 2)
    assert tg.gradcheck(frozen, 2.0)
    with pytest.raises(tg.GradientError, match=r"at order 2.*gradient of input 0.* is 0, but"):
        tg.gradcheck(frozen, 2.0, order=2)


def test_a_lost_gradient_is_caught():
    with pytest.raises(tg.GradientError, match=r"input 0\['b'\]\[0\] is 0, but"):
        tg.gradcheck(lambda p: p["a"] * p["b"].detach(), {"a": 1.0, "b": [2.0]})


def test_right_gradients_pass_at_any_scale_and_order():
    assert tg.gradcheck(np.log, [1e-9, 1e9])
    assert tg.gradcheck(lambda x: x + 1e6, [0.5])
    assert tg.gradcheck(lambda x: np.sin(x[0] * x), np.float32([0.3, 0.7]), order=3)
    assert tg.gradcheck(lambda x: x**2, [1, 2])
    assert tg.gradcheck(nn.CrossEntropyLoss(), [[0.5, 1.0]], [1])


def test_a_float32_model_is_checked_in_float64_and_left_as_it_was():
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Tanh(), nn.Dropout(0.3), nn.Linear(3, 1))
    x, before = np.float32([[1, 2], [0, -1], [3, 1]]), model.state_dict()
    assert tg.gradcheck(model, x)
    assert tg.gradcheck(lambda: nn.MSELoss()(model(x), [0, 1, 0]))
    for name, array in model.state_dict().items():
        assert_array_equal(array, before[name], strict=True)
    assert all(p.grad is None and p.is_leaf and p.requires_grad for p in model.parameters())


def test_a_models_weights_are_checked_too():
    class Leaky(nn.Module):
        def __init__(self):
            self.layer = nn.Linear(1, 1)

        def forward(self, x):
            return self.layer(x) + self.layer.bias.detach()

    model = Leaky()
    with pytest.raises(tg.GradientError, match=r'"layer.bias"\[0\] is 1, but finite differences give 2'):
        tg.gradcheck(model, [1.0])
    assert model.layer.bias.dtype == np.float32


def test_a_hand_written_gradient():
    def f(w, x):
        return float(np.asarray(w) @ np.asarray(x)) ** 2

    w, x = [1.0, 2.0], [3.0, 4.0]
    assert tg.gradcheck(f, w, x, grad=lambda w, x: 2 * (w @ x) * x)
    assert tg.gradcheck(f, w, x, grad=lambda w, x: (2 * (w @ x) * x, 2 * (w @ x) * w), order=2)
    with pytest.raises(tg.GradientError, match=r"input 0\[0\] is 33, but finite differences give 66"):
        tg.gradcheck(f, w, x, grad=lambda w, x: (w @ x) * x)
    with pytest.raises(tg.GradientError, match=r"shape \(2,\), and its gradient \(2, 1\)"):
        tg.gradcheck(f, w, x, grad=lambda w, x: x[:, None])


def test_a_check_that_could_show_nothing_is_refused():
    with pytest.raises(ValueError, match="nothing to differentiate"):
        tg.gradcheck(lambda: Tensor(1.0))
    with pytest.raises(ValueError, match="needs float64"):
        tg.gradcheck(lambda x: x.astype(np.float32), 1.0)
    with pytest.raises(ValueError, match="at least 1"):
        tg.gradcheck(np.sin, 1.0, order=0)
