"""Ops that users define."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tg
from tinygrad_nn import Tensor

scaled_product = tg.op(
    lambda a, b, scale: scale * a * np.sin(b),
    lambda grad, output, a, b, scale: grad * scale * np.sin(b),
    lambda grad, output, a, b, scale: grad * scale * a * np.cos(b),
)


def test_one_definition_serves_every_order_every_transform_and_the_compiler(run):
    def ours(x):
        return scaled_product(x[:, None], x, scale=2).sum()

    def composed(x):
        return (2 * x[:, None] * np.sin(x)).sum()

    x = np.linspace(0, 1, 12).reshape(2, 6)
    assert_allclose(run(tg.vmap(tg.hessian(ours)), x), [tg.hessian(composed)(row) for row in x], atol=1e-12)


def test_rules_that_leave_numpy_still_give_a_jacobian():
    doubled = tg.op(lambda x: np.asarray(x) * 2, lambda grad, output, x: np.asarray(grad) * 2)
    assert_allclose(tg.jacobian(doubled)(np.ones(6)), np.eye(6) * 2)
    assert_allclose(tg.jacobian(lambda x: doubled(x * np.ones(99)))(1.0), np.full(99, 2))


def test_a_rule_may_write_into_its_gradient():
    def rule(grad, output, x):
        grad[x < 0] = 0
        return grad

    rectified = tg.op(lambda x: np.maximum(x, 0), rule)
    assert tg.grad(lambda x: ((x * 1 + rectified(x)) * [1, 1]).sum())(np.array([-1.0, 1.0])).tolist() == [
        1,
        2,
    ]


def test_an_op_cannot_write_into_its_inputs():
    x = Tensor([1.0], requires_grad=True)
    with pytest.raises(ValueError, match="read-only"):
        tg.op(lambda x: x.__iadd__(1), None)(x)
    with pytest.raises(ValueError, match="read-only"):
        tg.op(np.exp, lambda grad, output, x: output.__imul__(grad))(x).backward()
    assert x.tolist() == [1]


@np.errstate(all="ignore")
def test_an_elementwise_op_is_masked():
    log = tg.op(np.log, lambda grad, output, x: grad / x, elementwise=True)
    assert tg.grad(lambda x: log(x)[1])(np.array([0.0, 2.0])).tolist() == [0, 0.5]


def test_slips_are_named():
    x = Tensor([1.0, 2.0], requires_grad=True)
    with pytest.raises(TypeError, match="add has no gradient rule for input 1"):
        tg.op(np.add, lambda grad, *_: grad)(x, x)
    with pytest.raises(TypeError, match="rule of exp returned None"):
        tg.op(np.exp, lambda *_: None)(x).sum().backward()
    with pytest.raises(ValueError, match=r"rule of exp gave shape \(3,\) for an input of shape \(2,\)"):
        tg.op(np.exp, lambda *_: np.ones(3))(x).sum().backward()
    with pytest.raises(TypeError, match="not one of its positional inputs"):
        tg.op(lambda a: a * x, None)(x)
    with pytest.raises(TypeError, match="one result, and modf returned 2"):
        tg.op(np.modf, None)(x)
    with pytest.raises(TypeError, match="must be a function or None, got 'exp'"):
        tg.op(np.exp, "exp")
