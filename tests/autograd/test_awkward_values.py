"""Values and gradients at ties, corners, zeros and infinities."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose

import tinygrad_nn as tg
from tinygrad_nn import Tensor, nn
from tinygrad_nn.nn import functional as F

#: For each function: a point, and the gradient of its sum there.
CORNERS = {
    "repeated index": (lambda x: x[[2, 0, 2, -1]], [1, 2, 3], [1, 0, 3]),
    "broadcast": (lambda x: x * [1, 2, 3], [[1], [2]], [[6], [6]]),
    "tied max": (np.max, [4, 1, 4], [0.5, 0, 0.5]),
    "tied max along an axis": (lambda x: x.max(axis=-1), [[4, 1, 4]], [[0.5, 0, 0.5]]),
    "tied min": (lambda x: x.min(0), [[1], [1], [1], [1]], [[0.25]] * 4),
    "tied maximum": (lambda x: np.maximum(x[0], x[1]), [2, 2], [0.5, 0.5]),
    "relu": (lambda x: x.relu(), [-1, 0, 1], [0, 0, 1]),
    "abs": (abs, [-1, 0, 1], [-1, 0, 1]),
    "clip": (lambda x: x.clip(0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
    "zeroth power": (lambda x: x**0.0 + x ** np.zeros(1) + x**0, [0], [0]),
    "power of zero": (lambda x: x[0] ** x[1], [0, 3], [0, 0]),
    "square": (lambda x: x**2 + x ** np.float64(2), [-3], [-12]),
    "norm": (np.linalg.norm, [0, 0], [0, 0]),
    "3-norm of rows": (lambda x: np.linalg.norm(x, 3, axis=1), [[0, 0], [2, 0]], [[0, 0], [1, 0]]),
    "std": (np.std, [7, 7, 7], [0, 0, 0]),
    "std with a rounded mean": (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "hypot": (lambda x: np.hypot(*x) + np.arctan2(*x), [0, 0], [0, 0]),
    "product with a zero": (np.prod, [2, 0, 3], [0, 6, 0]),
    "singular determinant": (np.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "equal eigenvalues": (np.linalg.eigvalsh, [[1, 0], [0, 1]], [[1, 0], [0, 1]]),
    "sigmoid": (F.sigmoid, [-1000, 0, 1000], [0, 0.25, 0]),
    "softplus": (F.softplus, [-1000, 0, 1000], [0, 0.5, 1]),
    "logsumexp": (tg.logsumexp, [1000, 1000], [0.5, 0.5]),
    "logsumexp of nothing": (tg.logsumexp, [-inf, -inf], [0, 0]),
    "logaddexp": (lambda x: np.logaddexp(x, [1000, -inf, 0]), [1000, -inf, -inf], [0.5, 0, 0]),
    "label": (lambda x: F.cross_entropy(x, [0]), [[0, -inf, 0]], [[-0.5, 0, 0.5]]),
    "one-hot": (lambda x: F.cross_entropy(x, [[1.0, 0, 0]]), [[0, -inf, 0]], [[-0.5, 0, 0.5]]),
}

ONES = np.ones((2, 2))
DROPPED = {
    "where": (lambda x: np.where(x > 0, x * np.log(x), 0), [0, 4], [0, np.log(4) + 1]),
    "where, other side": (lambda x: np.where(x <= 0, 0, np.sqrt(x) / x), [-1, 0, 4], [0, 0, -1 / 16]),
    "overflow": (lambda x: np.where(x < 9, np.log1p(np.exp(x)), x), [0, 1000], [0.5, 1]),
    "index": (lambda x: np.sqrt(x)[1], [0, 4], [0, 0.25]),
    "slice of a stack": (lambda x: np.stack([1 / x, x]).T[1:], [0, 2], [0, 0.75]),
    "maximum": (lambda x: np.maximum(np.log(x), 0), [0, 4], [0, 0.25]),
    "max": (lambda x: np.log(x).max(), [0, 4], [0, 0.25]),
    "clip": (lambda x: np.clip(np.log(x), -5, 5), [0, 4], [0, 0.25]),
    "relu after": (lambda x: (np.sqrt(x) - 1).relu(), [0, 4], [0, 0.25]),
    "relu before": (lambda x: np.sqrt(x.relu()), [-1, 0, 4] * 100, [0, 0, 0.25] * 100),
    "nansum": (lambda x: np.nansum(x * [nan, 2]), [1, 1], [0, 2]),
    "sum with where": (lambda x: np.sum(1 / x, where=x != 0), [0, 2], [0, -0.25]),
    "row of a product": (lambda w: (np.array([[nan, 1], [2, 3]]) @ w)[1], [1, 1], [2, 3]),
    "column of a product": (lambda w: (w @ np.array([[nan, 2], [1, 3]]))[1], [1, 1], [2, 3]),
    "row of a layer": (lambda w: F.linear(np.array([[inf, 1], [2, 3]]), w)[1], [[1, 1]], [[2, 3]]),
    "row of a softmax": (
        lambda x: F.log_softmax(x + np.array([[-inf], [0]]), -1)[1, 0],
        ONES,
        [[0, 0], [0.5, -0.5]],
    ),
    "row of a prod": (lambda x: (x * [[inf], [2]]).prod(1)[1], ONES, [[0, 0], [4, 4]]),
    "singular matrix": (lambda x: np.linalg.slogdet(x)[1][1], [[[0]], [[2]]], [[[0]], [[0.5]]]),
}


def gradients(table, run):
    functions = {name: f for name, (f, _, _) in table.items()}

    def every(points):
        return {name: tg.grad(lambda x, f=f: np.sum(f(x)))(points[name]) for name, f in functions.items()}

    return run(every, {name: np.array(point, float) for name, (_, point, _) in table.items()})


def test_gradients_at_ties_corners_and_extremes_raise_no_warning(run):
    for name, gradient in gradients(CORNERS, run).items():
        assert_allclose(gradient, CORNERS[name][2], atol=1e-12, err_msg=name)


@np.errstate(all="ignore")  # as in NumPy, computing the dropped elements warns
def test_dropped_elements_spread_no_nan(run):
    for name, gradient in gradients(DROPPED, run).items():
        assert_allclose(gradient, DROPPED[name][2], atol=1e-12, err_msg=name)


@np.errstate(all="ignore")
def test_masking_keeps_second_derivatives(run):
    def hessians(x):
        entropy = tg.hessian(lambda x: np.where(x > 0, x * np.log(x), 0).sum())(x)
        # The gradient that reaches sin is zero here because of the values, and not because of a mask.
        vanishing = tg.hessian(lambda x: np.where(x >= 0, np.sin(x) ** 2, 0)[0])(x)
        steep = tg.hessian(lambda x: np.where(x > 0, x**1.5, 0).sum())(x)
        return entropy, vanishing, steep

    expected = [np.diag([0, 0.25]), np.diag([2, 0]), np.diag([0, 0.375])]
    assert_allclose(run(hessians, np.array([0.0, 4.0])), expected)


@np.errstate(all="ignore")
def test_what_is_kept_keeps_its_infinite_or_undefined_slope():
    x = np.array([0.0, -1.0, 0.0])
    assert_allclose(tg.grad(lambda x: np.sqrt(x)[:2].sum())(x), [inf, nan, 0])
    assert np.isnan(tg.grad(lambda x: np.sqrt(x) ** 2)(0.0))
    assert np.isnan(tg.grad(lambda x: np.sqrt(x)[None] ** 2)(0.0))
    assert_allclose(tg.jacobian(np.sqrt)(np.array([0.0, 4, 4, 4, 4])), np.diag([inf] + [0.25] * 4))


def test_a_squared_length_keeps_its_curvature_at_zero(run):
    def hessians(x):
        return tg.hessian(lambda x: np.linalg.norm(x) ** 2)(x), tg.hessian(lambda x: np.square(np.std(x)))(x)

    assert_allclose(run(hessians, np.zeros(2)), [[[2, 0], [0, 2]], [[0.5, -0.5], [-0.5, 0.5]]])


def test_any_smooth_function_of_a_length_keeps_its_curvature_at_zero(run):
    functions = [
        lambda x: (n := np.linalg.norm(x)) * n,
        lambda x: np.hypot(x[0], x[1]) ** 2,
        lambda x: np.sum(np.abs(x) ** 2),
        lambda x: -4 * np.exp(-((np.linalg.norm(x) / 2) ** 2)),
        lambda x: 2 * np.cosh(np.linalg.norm(np.stack([x, 0 * x + 1]), axis=1))[0],
    ]

    def hessians(x):
        return np.stack([h(x) for f in functions for h in (tg.hessian(f), tg.jacobian(tg.grad(f)))])

    assert_allclose(run(hessians, np.zeros(2)), [2 * np.eye(2)] * 10)


def test_relu_masks_through_a_matrix_product(run):
    def slopes(x, w):
        through_product = tg.grad(lambda x, w: F.relu(np.log(x) @ w).sum(), (0, 1))(x, w)
        through_layer = tg.grad(lambda x, w: F.relu(F.linear(np.log(x), w.T)).sum(), (0, 1))(x, w)
        return np.concatenate([*through_product, *through_layer]).ravel()

    with np.errstate(all="ignore"):
        assert_allclose(run(slopes, np.array([[0.0], [4.0]]), np.array([[2.0]])), [0, 0.5, np.log(4)] * 2)


def test_values_at_extremes(run):
    def values(x, nothing):
        scores = np.concatenate([x[1:2], nothing[:1], x[1:2]])[None]
        rest = [tg.logsumexp(x[[2, 2]]), tg.logsumexp(nothing), F.cross_entropy(scores, [0])]
        return F.sigmoid(x), F.softplus(x), np.stack(rest)

    expected = [[0, 0.5, 1], [0, np.log(2), 1000], [1000 + np.log(2), -inf, np.log(2)]]
    assert_allclose(run(values, Tensor([-1000.0, 0, 1000]), Tensor([-inf, -inf])), expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_narrow_floats_do_not_overflow_on_the_way(dtype):
    x = Tensor([-1000, 0, 1000], dtype=dtype)
    assert nn.Sigmoid()(x).tolist() == [0, 0.5, 1]
    assert Tensor(np.full(1000, 100), dtype=dtype).mean().item() == 100


@np.errstate(all="ignore")
def test_nan_and_infinity_come_out_as_in_numpy(run):
    unary = (
        np.exp,
        np.log,
        np.sqrt,
        np.tanh,
        np.abs,
        np.sign,
        np.floor,
        np.max,
        np.sort,
        np.median,
        np.cumsum,
    )
    binary = (
        np.maximum,
        np.fmin,
        np.multiply,
        np.divide,
        np.hypot,
        np.logaddexp,
        lambda a, b: np.clip(a, b, 1),
    )

    def every(x):
        return [f(x) for f in (*unary, np.nan_to_num)] + [f(x[:, None], x) for f in binary]

    x = np.array([nan, inf, -inf, 0, -2])
    for ours, expected in zip(run(every, Tensor(x)), every(x)):
        assert_allclose(ours, expected)
