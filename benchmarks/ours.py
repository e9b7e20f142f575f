"""A workload through each of our interfaces.

Here and for the peers, `trainer(workload, steps)` gives `(work, weights)`: `work(n)` trains for n epochs of
at most so many steps and returns the number of steps, and `weights()` gives the present weights.
"""

import numpy as np

import tinygrad_nn as tg
from tinygrad_nn import nn, optim


class Softsign(nn.Module):
    def forward(self, x):
        return x / (1 + abs(x))


def pseudo_huber(output, target):
    return np.mean(np.sqrt(1 + (output - target) ** 2) - 1)


def build(workload):
    activation = {"sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "relu": nn.ReLU, "softsign": Softsign}[
        workload.activation
    ]
    weights, layers = workload.weights(), []
    for weight, bias in zip(weights[::2], weights[1::2]):
        layers += [nn.Linear.from_weights(weight, bias), activation()]
    model = nn.Sequential(*(layers if workload.squashed else layers[:-1]))
    losses = {
        "squared": nn.SquaredError(),
        "cross_entropy": nn.CrossEntropyLoss(),
        "pseudo_huber": pseudo_huber,
    }
    if workload.optimizer == "adam":
        optimizer = optim.Adam(model.parameters(), workload.lr)
    else:
        optimizer = optim.SGD(
            model.parameters(), workload.lr, momentum=0.9 * (workload.optimizer == "momentum")
        )
    return model, losses[workload.loss], optimizer


def _weights(model):
    return lambda: [parameter.numpy().copy() for parameter in model.parameters()]


def eager(workload, steps, wrap=lambda step: step):
    model, loss, optimizer = build(workload)
    batches = list(zip(*workload.batches(min(steps, 500))))

    @wrap
    def step(x, t):
        optimizer.zero_grad()
        error = loss(model(x), t)
        error.backward()
        optimizer.step()
        return error

    def work(epochs):
        for _ in range(epochs):
            for x, t in batches:
                step(x, t)
        return epochs * len(batches)

    return work, _weights(model)


def jit(workload, steps):
    return eager(workload, steps, tg.jit)


def fit(workload, steps):
    """The whole call is timed, with its checks of the data and its tracing."""
    model, loss, optimizer = build(workload)
    X, y = (array[: steps * workload.batch] for array in workload.data)
    settings = {"batch_size": workload.batch, "shuffle": False, "compile": "always", "progress": False}

    def work(epochs):
        assert tg.fit(model, X, y, loss=loss, optimizer=optimizer, epochs=epochs, **settings).compiled
        return epochs * len(X) // workload.batch

    return work, _weights(model)
