"""The learning rules in plain NumPy, with no use of the engine, against autograd and SGD."""

import numpy as np
import pytest

import tinygrad_nn as tg
from tinygrad_nn import nn, optim

#: Φ(S), and Φ′ written in terms of o = Φ(S).
FORMULAS = {
    "sigmoid": (lambda S: 1 / (1 + np.exp(-S)), lambda o: o * (1 - o)),
    "steep": (lambda S: 1 / (1 + np.exp(-2.5 * S)), lambda o: 2.5 * o * (1 - o)),
    "tanh": (np.tanh, lambda o: 1 - o**2),
    "relu": (lambda S: np.maximum(0, S), lambda o: 1.0 * (o > 0)),
    "identity": (lambda S: S, np.ones_like),
}
LAYERS = {
    "sigmoid": nn.Sigmoid,
    "steep": lambda: nn.Sigmoid(2.5),
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "identity": nn.Identity,
}
WAYS = ["eager", "jit", "eager fit", "compiled fit"]


def backpropagation(layers, x, t):
    """For each layer of (W, b, Φ): its δs and its inputs."""
    outputs = [x]
    for W, b, name in layers:
        outputs.append(FORMULAS[name][0](W @ outputs[-1] + b))
    deltas, blame = [], t - outputs[-1]
    for (W, _, name), o in zip(layers[::-1], outputs[::-1]):
        deltas.insert(0, FORMULAS[name][1](o) * blame)
        blame = W.T @ deltas[0]
    return deltas, outputs[:-1]


def problem(seed):
    """Seed 0 is the 3-4-2 sigmoid network; the others have random depths, widths and activations."""
    generator = np.random.default_rng(seed)
    if seed == 0:
        sizes, names, bound, lr = [3, 4, 2], ["sigmoid"] * 2, 0.05, 0.5
    else:
        sizes = generator.integers(1, 20, 2 + seed % 5)
        names, bound, lr = generator.choice(list(FORMULAS), len(sizes) - 1), 0.5, 0.02
    layers = [
        (generator.uniform(-bound, bound, (n, m)), generator.uniform(-bound, bound, n), name)
        for m, n, name in zip(sizes, sizes[1:], names)
    ]
    model = nn.Sequential()
    for W, b, name in layers:
        model.append(nn.Linear.from_weights(W, b)).append(LAYERS[name]())
    X, T = generator.uniform(-1, 1, (100, sizes[0])), generator.uniform(0, 1, (100, sizes[-1]))
    return layers, model, X, T, lr


def train(way, model, X, T, lr, epochs=1):
    """The first calls of a compiled step are traces. So three epochs with η = 0 come before the real ones."""
    error, optimizer = nn.SquaredError(), optim.SGD(model.parameters(), 0.0)

    def start_after_three(run):
        optimizer.lr = lr if run.epoch >= 3 else 0.0

    def step(x, t):
        optimizer.zero_grad()
        error(model(x), t).backward()
        optimizer.step()

    if way.endswith("fit"):
        compile = way == "compiled fit" and "always"
        settings = {"batch_size": 1, "shuffle": False, "callbacks": [start_after_three], "compile": compile}
        history = tg.fit(model, X, T, loss=error, optimizer=optimizer, epochs=3 + epochs, **settings)
        assert history.compiled == bool(compile)
        return
    step = warmed(tg.jit(step), X[0], T[0]) if way == "jit" else step
    optimizer.lr = lr
    for x, t in [*zip(X, T)] * epochs:
        step(x, t)


def warmed(function, *arguments):
    for _ in range(3):
        function(*arguments)
    assert function.compiled
    return function


def assert_close(got, expected, tolerance=1e-12):
    assert got.dtype == np.float64
    np.testing.assert_allclose(got.numpy(), expected, rtol=0, atol=tolerance)


SEEDS = [*range(5), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(5, 25))]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("way", ["eager", "jit"])
def test_every_delta_and_gradient(seed, way):
    layers, model, X, T, _ = problem(seed)

    def gradients(x, t):
        model.zero_grad()
        sums = []
        for layer in model:
            x = layer(x)
            if isinstance(layer, nn.Linear):
                x.retain_grad()
                sums.append(x)
        nn.SquaredError()(x, t).backward()
        return [(S.grad, layer.weight.grad, layer.bias.grad) for S, layer in zip(sums, list(model)[::2])]

    gradients = warmed(tg.jit(gradients), X[0], T[0]) if way == "jit" else gradients
    for x, t in zip(X[:10], T):
        for got, delta, inputs in zip(gradients(x, t), *backpropagation(layers, x, t), strict=True):
            for gradient, expected in zip(got, (-delta, -np.outer(delta, inputs), -delta), strict=True):
                assert_close(gradient, expected)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("way", WAYS)
def test_the_weights_after_100_online_updates(seed, way):
    layers, model, X, T, lr = problem(seed)
    start = layers[-1][1].copy()
    for x, t in zip(X, T):
        for (W, b, _), delta, inputs in zip(layers, *backpropagation(layers, x, t)):
            W += lr * np.outer(delta, inputs)
            b += lr * delta
    assert np.abs(layers[-1][1] - start).max() > 1e-3
    train(way, model, X, T, lr)
    for layer, (W, b, _) in zip(list(model)[::2], layers, strict=True):
        assert_close(layer.weight, W)
        assert_close(layer.bias, b)


@pytest.mark.parametrize("way", WAYS)
def test_mazurs_figures(way):
    hidden = nn.Linear.from_weights([[0.15, 0.20], [0.25, 0.30]], 0.35)
    output = nn.Linear.from_weights([[0.40, 0.45], [0.50, 0.55]], 0.60)
    hidden.bias.requires_grad = output.bias.requires_grad = False
    model = nn.Sequential(hidden, nn.Sigmoid(), output, nn.Sigmoid())
    X, T = np.array([[0.05, 0.10]]), np.array([[0.01, 0.99]])
    assert_close(model(X), [[0.75136507, 0.772928465]], 1e-8)
    assert_close(nn.SquaredError()(model(X), T), 0.298371109, 1e-8)
    train(way, model, X, T, 0.5)
    assert_close(hidden.weight, [[0.149780716, 0.19956143], [0.24975114, 0.29950229]], 1e-8)
    assert_close(output.weight, [[0.35891648, 0.408666186], [0.511301270, 0.561370121]], 1e-8)
    assert (hidden.bias.tolist(), output.bias.tolist()) == ([0.35, 0.35], [0.6, 0.6])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(
    ("layer", "activation", "low"),
    [
        (nn.Sign, lambda S: np.where(S >= 0, 1, -1), -1),
        (nn.Step, lambda S: np.where(S >= 0, 1, 0), 0),
        (nn.Identity, lambda S: S, -1),
    ],
    ids=["perceptron with sign", "perceptron with step", "delta"],
)
def test_sgd_is_the_one_layer_rules(way, exact, layer, activation, low):
    """With whole inputs and η = ⅛ no operation rounds, so the weights must be equal bit for bit, ties too."""
    generator = np.random.default_rng(0)
    if exact:
        X, W, b, lr = generator.integers(-1, 2, (7, 3)) * 1.0, np.zeros((2, 3)), np.zeros(2), 0.125
    else:
        X, W, b, lr = generator.normal(size=(50, 3)), generator.normal(size=(2, 3)), np.ones(2), 0.1
    T = generator.choice([low, 1.0], (len(X), 2))
    model = nn.Sequential(nn.Linear.from_weights(W, b), layer())
    for x, t in [*zip(X, T)] * 2:
        error = t - activation(W @ x + b)
        W, b = W + lr * np.outer(error, x), b + lr * error
    train(way, model, X, T, lr, epochs=2)
    assert_close(model[0].weight, W, 0 if exact else 1e-12)
    assert_close(model[0].bias, b, 0 if exact else 1e-12)
