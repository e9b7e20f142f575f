import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tg
from tinygrad_nn import Tensor, nn
from tinygrad_nn.arrays import index_add, index_set, take

CUBE = np.random.default_rng(0).normal(size=(2, 3, 4))


@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        (lambda: [nn.Linear(3, 4), nn.ReLU(), nn.LayerNorm(4), nn.Linear(4, 2)], (3,)),
        (lambda: [nn.Conv2d(1, 2, 2, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()], (1, 2, 2)),
        (lambda: [nn.Embedding(5, 2), nn.Flatten(), nn.GELU()], None),
    ],
)
def test_each_examples_gradient(layers, shape, run):
    model, generator = nn.Sequential(*layers()).astype(np.float64), np.random.default_rng(0)
    X = generator.integers(5, size=(4, 3)) if shape is None else generator.normal(size=(4, *shape))
    labels = np.array([0, 1, 1, 0])

    def loss(weights, x, label):
        return nn.functional.cross_entropy(tg.functional_call(model, weights, x[None]), label[None])

    gradients = run(tg.vmap(tg.grad(loss), (None, 0, 0)), model.state_dict(), X, labels)
    for row in range(4):
        model.zero_grad()
        nn.functional.cross_entropy(model(X[row, None]), labels[row, None]).backward()
        for name, parameter in model.named_parameters():
            assert_allclose(gradients[name][row], parameter.grad.numpy(), atol=1e-12)


def test_a_shared_weight_gets_the_sum_of_the_examples_gradients():
    model = nn.Sequential(nn.Linear(4, 2), nn.Tanh()).astype(np.float64)
    tg.vmap(tg.vmap(model))(CUBE).sum().backward()
    mapped = [p.grad.numpy() for p in model.parameters()]
    model.zero_grad()
    model(CUBE).sum().backward()
    for gradient, parameter in zip(mapped, model.parameters()):
        assert_allclose(gradient, parameter.grad.numpy())


def test_axes_in_and_out():
    assert_array_equal(tg.vmap(lambda x: x.T, -1, 1)(CUBE), CUBE.transpose(1, 2, 0))
    outer = tg.vmap(tg.vmap(np.multiply, (None, 0)), (0, None))
    assert_array_equal(outer(CUBE[0, 0], CUBE[1, :, 0]), np.outer(CUBE[0, 0], CUBE[1, :, 0]))

    def f(p, scale, shift):
        return {"y": p["a"] * p["b"] * scale + shift, "same": scale}, 7

    mapped = tg.vmap(f, ({"b": None, "a": 0}, None), ({"y": 0, "same": None}, 0))
    result, seven = mapped({"a": np.arange(2), "b": 3}, 2, shift=np.array([1, 10]))
    assert (result["y"].tolist(), result["same"], seven.tolist()) == ([1, 16], 2, [7, 7])
    assert tg.vmap(lambda table, i: table[i], (None, 0))(np.array([5, 6]), np.array([1, 0])).tolist() == [
        6,
        5,
    ]
    assert tg.vmap(lambda x: x @ x)(np.zeros((0, 3))).shape == (0,)


@pytest.mark.parametrize(
    "index",
    [
        lambda i: i,
        lambda i: (slice(None), i),
        lambda i: (..., i),
        lambda i: (None, ..., i, slice(1, 3)),
        lambda i: (i, slice(None), [[0], [3]]),
        lambda i: (slice(None), np.array([True, False, True]), i),
        lambda i: (0, ..., i),
        lambda i: (slice(None), i, ..., 1),
    ],
)
@pytest.mark.parametrize("indices", [np.array([1, 0, -1]), np.array([[1, 1], [0, 1], [-1, 0]])])
def test_an_index_that_differs_between_examples(index, indices):
    def f(x, i):
        picked = take(x, index(i))
        gradient = tg.grad(lambda x: np.sum(take(x, index(i)) ** 2))(x)
        return picked, gradient, index_set(x, index(i), 1.0), index_add(x, index(i), picked)

    stack = np.stack([CUBE, CUBE * 2, CUBE * 3])
    for x, axis in ((CUBE, None), (stack, 0)):
        expected = zip(*[f(CUBE if axis is None else x[k], indices[k]) for k in range(3)])
        for ours, rows in zip(tg.vmap(f, (axis, 0))(x, indices), expected):
            assert_allclose(ours, np.stack(rows), strict=True)
    assert tg.gradcheck(lambda x: tg.vmap(lambda i: x[index(i)])(indices), CUBE)


def test_a_function_outside_the_families_runs_once_for_each_example():
    assert_allclose(tg.vmap(lambda x: np.linalg.qr(x).R)(CUBE), np.linalg.qr(CUBE).R)


def test_effects_are_refused_and_leave_no_trace():
    w, norm = Tensor(1.0, requires_grad=True), nn.BatchNorm1d(4)
    with pytest.raises(RuntimeError, match=r"backward\(\) cannot run inside vmap"):
        tg.vmap(lambda x: (x * w).sum().backward())(CUBE)
    with pytest.raises(RuntimeError, match="dropout"):
        tg.vmap(nn.Dropout(0.5))(CUBE)
    with pytest.raises(RuntimeError, match=r"cannot change (running|num_batches)"):
        tg.vmap(norm)(CUBE)
    assert (w.grad, norm.running_mean.tolist()) == (None, [0] * 4)
    assert_array_equal(tg.vmap(nn.Dropout(0.5).eval())(CUBE), CUBE)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        (r"one length, got \[2, 3\]", lambda: tg.vmap(np.add)(np.ones(2), np.ones(3))),
        ("nothing to map over", lambda: tg.vmap(np.sin, None)(CUBE)),
        (r"axis 0 of shape \(\)", lambda: tg.vmap(np.add)(CUBE, 1.0)),
        (r"in_axes \(0, 0\) does not match", lambda: tg.vmap(np.sin, (0, 0))(CUBE)),
        ("out_axes is None", lambda: tg.vmap(np.sin, 0, None)(CUBE)),
        ("cannot steer an `if`", lambda: tg.vmap(lambda x: x if x.sum() > 0 else -x)(CUBE)),
        ("cannot steer an `if`", lambda: tg.vmap(lambda x: x.sum().item())(CUBE)),
        ("shape cannot depend on values", lambda: tg.vmap(lambda x: x[x > 0])(CUBE)),
        ("class label 9", lambda: tg.vmap(nn.CrossEntropyLoss())(CUBE[0], np.array([0, 9, 1]))),
    ],
)
def test_misuse_is_named(message, call):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
