"""Small jobs for the tests of `fit`."""

import numpy as np
import pytest

import tinygrad_nn as tg
from tinygrad_nn import nn, optim

both_ways = pytest.mark.parametrize("compile", [False, "always"])


def table(rows=22, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, 3))
    return X, np.stack([np.sin(X[:, 0]) + X[:, 1], X[:, 1] * X[:, 2]], axis=1)


def network(seed=0, dropout=0.0):
    tg.manual_seed(seed)
    hidden = [nn.Tanh(), nn.Dropout(dropout)] if dropout else [nn.Tanh()]
    return nn.Sequential(nn.Linear(3, 4), *hidden, nn.Linear(4, 2)).astype(np.float64)


def train(model, X=None, y=None, *, lr=0.05, **options):
    if X is None:
        X, y = table()
    defaults = {"loss": nn.MSELoss(), "epochs": 3, "batch_size": 8, "compile": False}
    if "optimizer" not in options:
        defaults["optimizer"] = optim.SGD(model.parameters(), lr=lr)
    return tg.fit(model, X, y, **defaults | options)


def weights(model):
    return np.concatenate([array.ravel() for array in model.state_dict().values()])


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-12)


class Descent:
    """An optimiser as a user might write it, with no base class and no `state_dict`."""

    def __init__(self, parameters, lr):
        self.parameters, self.lr = list(parameters), lr
        self.steps = tg.Tensor(0.0)

    def zero_grad(self):
        for parameter in self.parameters:
            parameter.grad = None

    def step(self):
        self.steps += 1
        for parameter in self.parameters:
            parameter.data -= self.lr * parameter.grad
