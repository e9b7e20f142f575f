from fractions import Fraction

import numpy as np
import pytest

import tinygrad_nn as tg
from tinygrad_nn.classic import Adaline, truth_inputs


@pytest.fixture(autouse=True)
def seed():
    tg.manual_seed(0)


def noisy(rows=20, outputs=()):
    generator = np.random.default_rng(0)
    return generator.normal(size=(rows, 3)), generator.normal(size=(rows, *outputs))


def least_squares(X, t):
    return np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), t)[0]


@pytest.mark.parametrize(("activation", "low"), [("step", 0), ("sign", -1)])
def test_every_update_agrees_with_the_pencil(activation, low):
    X, t = truth_inputs(2, activation).astype(int), [low, low, low, 1]
    unit = Adaline(0.1, 3, weights=[0.3, -0.1], bias=0.2).fit(X, t)
    w = [Fraction(3, 10), Fraction(-1, 10), Fraction(2, 10)]
    assert len(unit.updates_) == 12
    for step, update in enumerate(unit.updates_):
        x = [*X[step % 4].tolist(), 1]
        S = sum(wi * xi for wi, xi in zip(w, x))
        w = [wi + Fraction(1, 10) * (t[step % 4] - S) * xi for wi, xi in zip(w, x)]
        got = [update.output, *update.weights, update.bias]
        np.testing.assert_allclose(got, np.array([S, *w], float), atol=1e-14)


@pytest.mark.parametrize("outputs", [(), (2,)])
def test_the_smaller_the_step_the_nearer_it_settles_to_least_squares(outputs):
    X, t = noisy(outputs=outputs)
    for lr in (0.03, 0.003):
        unit = Adaline(lr, regression=True).fit(X, t)
        assert unit.converged_ and unit.predict(X).shape == t.shape
        np.testing.assert_allclose([*unit.weights_.T, unit.bias_], least_squares(X, t), atol=4 * lr)
        assert 0 < unit.score(X, t) < 1


def test_it_converges_on_classes_that_are_not_separable():
    X, t = noisy()
    unit = Adaline().fit(X, np.where(t > 0, "yes", "no"))
    assert unit.converged_
    np.testing.assert_allclose(unit.weights_, least_squares(X, np.sign(t))[:-1], atol=4 * unit.lr_)


def test_several_classes():
    X = np.array([[0, 2], [0, 3], [2, -1], [3, -1], [-2, -1], [-3, -1]])
    labels = list("aabbcc")
    assert Adaline(epochs=50).fit(X, labels).predict(X).tolist() == labels


def test_a_step_too_small_to_get_anywhere_is_not_called_converged():
    assert not Adaline(1e-12, 5, regression=True).fit(*noisy()).converged_


def test_the_default_step_is_stable_on_unscaled_data_and_a_large_one_says_so():
    X, _ = noisy()
    X, labels = X * 1000, X[:, 0] > 0
    unit = Adaline(epochs=40).fit(X, labels)
    assert unit.score(X, labels) >= 0.85
    with pytest.raises(FloatingPointError, match="learning rate"):
        Adaline(0.1).fit(X, labels)


def test_data_sorted_by_class_still_give_the_least_squares_answer():
    labels = np.repeat([-1, 1], 200)
    X = np.random.default_rng(0).normal(labels[:, None] * [0.5, 0.2])
    unit = Adaline().fit(X, labels)
    np.testing.assert_allclose([*unit.weights_, unit.bias_], least_squares(X, labels), atol=0.05)


def test_constant_targets():
    unit = Adaline(regression=True).fit(noisy()[0], np.zeros(20))
    assert unit.converged_ and np.isnan(unit.score(noisy()[0], np.zeros(20)))


@pytest.mark.parametrize("learn_bias", [True, False])
def test_by_default_units_offsets_and_correlations_do_not_matter(learn_bias):
    a, b, c = noisy(30)[0].T
    X = np.column_stack([2000 + 10 * a, 1e-4 * b, 5e4 * (a + 0.01 * c), np.full(30, 0.1), 2e-4 * b])
    t = 3 * a - b + c + 7
    unit = Adaline(regression=True, weights=0, learn_bias=learn_bias).fit(X, t)
    assert unit.converged_ and (learn_bias or unit.bias_ == 0)
    np.testing.assert_allclose(unit.predict(X), t, atol=1e-2)
    last, before = unit.updates_[-1], unit.updates_[-2]
    np.testing.assert_allclose(last.weights, unit.weights_, atol=1e-9)
    np.testing.assert_allclose(last.sum, before.weights @ X[-1] + before.bias)
    assert last.x.tolist() == X[-1].tolist() and not unit.initial_weights_.any()
