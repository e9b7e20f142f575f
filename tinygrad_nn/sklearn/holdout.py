"""Early stopping: which rows to hold out, and how the network does on them."""

from __future__ import annotations

import math

import numpy as np

from tinygrad_nn.autograd.tensor import wrap
from tinygrad_nn.sklearn.network import ACTIVATIONS, OUTPUTS, Weights, output_sums
from tinygrad_nn.training.data import Examples


def held_out_rows(strata: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """A mask of `fraction` of the rows, with each stratum's share rounded in favour of the rare ones.

    Every stratum keeps a row to train on.

    >>> strata = np.repeat([0, 1, 2], [96, 3, 1])
    >>> np.bincount(strata[held_out_rows(strata, 0.1, seed=0)], minlength=3)
    array([9, 1, 0])
    """
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    rows = shuffled[np.argsort(strata[shuffled], kind="stable")]
    sizes = np.bincount(strata)
    size = np.repeat(sizes, sizes)
    rank = np.arange(len(rows)) - np.repeat(sizes.cumsum() - sizes, sizes)
    spare = rank < size - 1
    chosen = rows[spare][np.argsort((rank / size)[spare], kind="stable")[: math.ceil(fraction * len(rows))]]
    if len(chosen) < 2:
        raise ValueError(
            f"The validation set is too small: validation_fraction={fraction} holds out {len(chosen)} of "
            f"n_samples={len(rows)}, and early stopping needs 2"
        )
    return np.isin(np.arange(len(rows)), chosen)


class Holdout:
    """Judges weights on the held-out examples, and keeps those with the lowest loss."""

    def __init__(self, examples: Examples, activation: str, output: str) -> None:
        assert examples.y is not None
        self.X, self.target, self.activation, self.output = examples.X, examples.y, activation, output
        weight = np.ones(len(examples)) if examples.weight is None else examples.weight.astype(np.float64)
        self.shares = weight / weight.sum()
        self.losses: list[float] = []
        self.scores: list[float] = []
        #: The lowest loss so far, with the score and the weights that went with it.
        self.best: tuple[float, float, Weights] | None = None
        mean = self.shares @ self.target
        self._variance = self.shares @ (self.target - mean) ** 2
        #: The loss of always predicting the mean. As the unit of `tol`, it makes stopping free of y's scale.
        self.baseline = self._loss(np.broadcast_to(OUTPUTS[output].link(mean), self.target.shape))

    def judge(self, weights: Weights) -> float:
        """Record the loss and the score of these weights, and return the loss."""
        sums = output_sums(self.X, weights, self.activation)
        loss, score = self._loss(sums), self._score(sums)
        self.losses.append(loss)
        self.scores.append(score)
        if self.best is None or loss < self.best[0]:
            self.best = loss, score, weights
        return loss

    def _loss(self, sums: np.ndarray) -> float:
        return float(self.shares @ OUTPUTS[self.output].loss(wrap(sums), wrap(self.target)).array)

    def _score(self, sums: np.ndarray) -> float:
        """Accuracy or R². scikit-learn's metrics spend a small epoch's time on checking their input."""
        if self.output == "softmax":
            return float(self.shares @ self.target[np.arange(len(sums)), sums.argmax(axis=1)])
        if self.output == "logistic":
            return float(self.shares @ ((sums > 0) == self.target).all(axis=1))
        error = self.shares @ (ACTIVATIONS[self.output]()(wrap(sums)).array - self.target) ** 2
        return float(np.where(self._variance > 0, 1 - error / self._variance, error == 0).mean())
