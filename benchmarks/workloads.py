"""The dense networks that are timed, with their data and starting weights."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass
class Workload:
    name: str
    sizes: tuple
    activation: str  # sigmoid, tanh, relu, or a user's own softsign
    batch: int
    loss: str  # squared, cross_entropy, or a user's own pseudo_huber
    optimizer: str  # sgd, momentum or adam
    dtype: str = "float32"

    def __str__(self):
        network = "-".join(map(str, self.sizes))
        words = f"{network} {self.activation}, batch {self.batch}, {self.loss}, {self.optimizer}"
        return words.replace("_", "-") + (", float64" if self.dtype == "float64" else "")

    @property
    def lr(self):
        return 1e-3 if self.optimizer == "adam" else (0.05 if self.squashed else 0.002) / self.batch

    @property
    def squashed(self):
        """Whether the output layer has an activation too, as in a classic network of sigmoid units."""
        return self.activation == "sigmoid" and self.loss == "squared"

    @property
    def flops(self):
        """For one step: three products for each layer, but two for the first."""
        products = [a * b for a, b in itertools.pairwise(self.sizes)]
        return 2 * self.batch * (3 * sum(products) - products[0])

    @cached_property
    def data(self):
        """An epoch long enough that starting it costs nothing, with targets that can be learned."""
        rng = np.random.default_rng(0)
        steps = int(np.clip(2e9 / self.flops, 20, min(100_000, 4e6 / self.batch / self.sizes[0] + 40)))
        X = rng.normal(size=(steps * self.batch, self.sizes[0])).astype(self.dtype)
        scores = X @ rng.normal(size=(self.sizes[0], self.sizes[-1])) / np.sqrt(self.sizes[0])
        scores += rng.normal(size=scores.shape)
        return X, scores.argmax(1) if self.loss == "cross_entropy" else (scores > 0).astype(self.dtype)

    def batches(self, steps):
        """The first so many batches, as arrays of shape (steps, batch, ...)."""
        return [a.reshape(-1, self.batch, *a.shape[1:])[:steps] for a in self.data]

    def weights(self):
        rng = np.random.default_rng(1)
        return [
            rng.uniform(-(inputs**-0.5), inputs**-0.5, shape).astype(self.dtype)
            for inputs, outputs in itertools.pairwise(self.sizes)
            for shape in ((outputs, inputs), (outputs,))
        ]


SEVEN = [
    Workload("xor", (2, 2, 1), "sigmoid", 1, "squared", "sgd"),
    Workload("alvinn", (960, 4, 30), "sigmoid", 1, "squared", "sgd"),
    Workload("nettalk", (203, 80, 26), "sigmoid", 1, "squared", "sgd"),
    Workload("regression", (8, 32, 32, 1), "tanh", 32, "squared", "adam"),
    Workload("digits", (64, 64, 10), "relu", 32, "cross_entropy", "adam"),
    Workload("mnist", (784, 128, 10), "relu", 64, "cross_entropy", "adam"),
    Workload("wide", (784, 1024, 1024, 10), "relu", 256, "cross_entropy", "adam"),
]
SMALL = SEVEN[:5]


def drawn(seed, count=7):
    """Networks that nothing was tuned to. Every third is in float64."""
    rng = np.random.default_rng(seed)

    def size(low, high):
        return int(np.exp(rng.uniform(np.log(low), np.log(high))))

    def pick(*options):
        return options[rng.integers(len(options))]

    return [
        Workload(
            f"drawn {k + 1}",
            (size(3, 600), *[size(8, 400) for _ in range(pick(1, 2, 3))], size(2, 40)),
            pick("sigmoid", "tanh", "relu", "softsign"),
            size(1, 200),
            pick("squared", "cross_entropy", "pseudo_huber"),
            pick("sgd", "momentum", "adam"),
            "float64" if k % 3 == 2 else "float32",
        )
        for k in range(count)
    ]
