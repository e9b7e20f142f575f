import numpy as np
import pytest

import tinygrad_nn as tg
from tinygrad_nn import Tensor, nn


def caught(f):
    with pytest.raises(tg.AnomalyError) as error, tg.detect_anomaly():
        f()
    return error.value


def test_forward_names_the_op_the_line_and_the_inputs():
    x = Tensor([[1.0, 2.0], [0.0, 3.0]], requires_grad=True)

    def f():
        return np.exp([5, 6] / x)

    error = caught(f)
    first, second = str(error).splitlines()
    assert first == "divide made inf at [1, 0] of its result, from inputs 5 and 0.0"
    assert second == f"  at {__file__}:{f.__code__.co_firstlineno + 1}: return np.exp([5, 6] / x)"
    assert error.node.op.name == "divide"
    assert error.tensor._node is error.node
    assert error.node.parents[1] is x._node


@pytest.mark.parametrize("create_graph", [False, True])
def test_backward_names_the_forward_line_and_leaves_the_gradients_alone(create_graph):
    x = Tensor([4.0, 0.0], requires_grad=True)

    def f():
        y = np.sqrt(x * 1)
        (y * 3).sum().backward(create_graph=create_graph)

    error = caught(f)
    assert "the backward pass of sqrt made inf at [1] of the gradient, from input 0.0" in str(error)
    assert "the output's gradient 3.0" in str(error)
    assert "y = np.sqrt(x * 1)" in str(error)
    assert error.node.parents[0].gradient.tolist() == [0.75, np.inf]
    assert x.grad is None


def test_a_graph_made_earlier_is_checked_on_the_way_back():
    y = np.sqrt(Tensor(0.0, requires_grad=True))
    assert "forward pass inside detect_anomaly" in str(caught(y.backward))


def test_the_layer_is_named_and_large_inputs_are_summarised():
    model = nn.Sequential(nn.Linear.from_weights(np.full((2, 9), 1e300)))
    message = str(caught(lambda: model(np.full(9, 1e10))))
    assert "shape (2, 9) from 1e+300 to 1e+300" in message
    assert 'in Linear "0"' in message


def test_it_sees_inside_transforms_compiled_functions_and_untracked_code():
    x, compiled = np.array([1.0, -1.0]), tg.jit(lambda x: np.log(Tensor(x)))
    for _ in range(3):
        compiled(np.ones(2))
    for f in (compiled, tg.vmap(np.log), tg.jacobian(np.log), tg.vmap(tg.grad(np.log))):
        assert caught(lambda f=f: f(x)).node.op.name == "log"


def test_masks_of_minus_infinity_and_masked_slopes_are_no_anomaly():
    x = Tensor([0.0, 4.0], requires_grad=True)
    with tg.detect_anomaly():
        y = tg.logsumexp(x + np.array([-np.inf, 0])) + np.where(x > 0, np.sqrt(x), 0).sum() + np.std(x * 0)
        y.backward(create_graph=True)
    assert x.grad.tolist() == [0, 1.25]


def test_it_is_off_outside_the_block():
    caught(lambda: Tensor(1.0) / 0)
    with pytest.warns(RuntimeWarning):
        assert (Tensor(1.0) / 0).item() == np.inf
