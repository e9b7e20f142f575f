"""The pocket algorithm: go on with the perceptron rule, and keep the best weights seen."""

from __future__ import annotations

import numpy as np

from tinygrad_nn import nn, optim
from tinygrad_nn.arrays import Array
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.classic.coding import Coding
from tinygrad_nn.training import Run

#: Judging every step on all the rows would make an epoch quadratic in their number.
_JUDGES = 1000


class Pocket(optim.SGD):
    """SGD that counts the errors after each step, on up to 1,000 of the rows.

    At the end of an epoch its best weights and its last are judged on all the rows. So with up to 1,000
    rows, `kept` is the first of the best weights that training ever had.
    """

    def __init__(
        self, layer: nn.Linear, lr: float, X: np.ndarray, targets: np.ndarray, coding: Coding, boundary: float
    ) -> None:
        super().__init__(layer.parameters(), lr)
        self.coding, self.boundary = coding, boundary
        self.examples = X, coding.choose(targets - 0.5)
        rows = np.random.default_rng(0).permutation(len(X))[:_JUDGES]
        self.judges = [Tensor(array[rows]) for array in self.examples]
        weights, bias = (parameter.numpy() for parameter in self.parameters())
        self.kept, self.kept_errors = [weights, bias], self._errors(weights, bias, *self.examples)
        self.candidate = [Tensor(array) for array in self.kept]
        self.candidate_errors = Tensor(np.inf)

    def _errors(self, weights: Array, bias: Array, X: Array, right: Array) -> Array:
        return np.sum(np.any(self.coding.choose(X @ weights.T + bias - self.boundary) != right, axis=1))

    def step(self) -> None:
        super().step()
        errors = self._errors(*[tensor.array for tensor in (*self.parameters(), *self.judges)])
        better = errors < self.candidate_errors.array
        for held, new in zip(self.candidate, self.parameters()):
            held.array = np.where(better, new.array, held.array)
        self.candidate_errors.array = np.where(better, errors, self.candidate_errors.array)

    def end_epoch(self, run: Run) -> None:
        for tensors in (self.candidate, self.parameters()):
            weights, bias = (tensor.numpy() for tensor in tensors)
            if (errors := self._errors(weights, bias, *self.examples)) < self.kept_errors:
                self.kept, self.kept_errors = [weights, bias], errors
        self.candidate_errors.data = np.inf
