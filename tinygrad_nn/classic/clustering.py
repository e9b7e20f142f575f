"""Learning without targets: units compete for each example, and only the winner learns."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from tinygrad_nn import nn, optim
from tinygrad_nn.autograd.random import numpy_generator
from tinygrad_nn.autograd.tensor import Tensor, as_tensor
from tinygrad_nn.classic.inputs import as_table, as_weights, check_fitted, check_rate
from tinygrad_nn.training import Run, fit


class _Distances(nn.Module):
    """½|x − w|² for each unit."""

    def __init__(self, weights: np.ndarray) -> None:
        self.weight = nn.Parameter(weights)

    def forward(self, x: Any) -> Tensor:
        offsets = as_tensor(x, self.weight.dtype)[:, None, :] - self.weight
        return 0.5 * (offsets * offsets).sum(axis=2)


def _of_the_winner(distances: Tensor) -> Tensor:
    """The least distance. Of equal units the first wins; `min` would move them all alike, for ever."""
    won = np.argmax(-distances.array, axis=1)[:, None] == np.arange(distances.shape[1])
    return (distances * won).sum(axis=1)


@dataclass(eq=False, repr=False)
class CompetitiveLearning:
    """For each example, the nearest unit alone moves: w ← w + η(x − w). That is SGD on ½ min |x − w|².

    Args:
        n_units: the number of clusters.
        lr: η in the first epoch, at most 1.
        epochs: passes through the data.
        decay: η is multiplied by this after each epoch, so that the units come to rest. 1 keeps it.
        weights: where to start, of shape (n_units, features). By default at examples that lie far apart
            (greedy k-means++), so that no unit is left without examples to win.
        shuffle: take the examples in a new order each epoch.

    After `fit` it has `weights_` (the centres), `labels_`, `initial_weights_`, `history_` and `model_`.

    >>> clusters = CompetitiveLearning(2, weights=[[0], [1]]).fit([[0], [1], [10], [11]])
    >>> clusters.labels_, clusters.predict([[9]])
    (array([0, 0, 1, 1]), array([1]))
    """

    n_units: int
    lr: float = 0.1
    epochs: int = 50
    _: KW_ONLY
    decay: float = 0.9
    weights: Any = None
    shuffle: bool = True

    def fit(self, X: Any) -> Self:
        """Train from the starting weights on X, of shape (examples, features)."""
        X = as_table(X)
        if not isinstance(self.n_units, int | np.integer) or self.n_units < 1:
            raise ValueError(f"n_units must be a whole number of at least 1, got {self.n_units!r}")
        if check_rate(self.lr) > 1 or not 0 < self.decay <= 1:
            raise ValueError(f"lr and decay must be above 0 and at most 1, got {self.lr} and {self.decay}")
        weights = _far_apart(X, self.n_units) if self.weights is None else self.weights
        start = as_weights(weights, (self.n_units, X.shape[1]), "weights").copy()
        model = _Distances(start)

        def slow_down(run: Run) -> None:
            run.optimizer.lr *= self.decay

        self.history_ = fit(
            model,
            X,
            loss=_of_the_winner,
            optimizer=optim.SGD(model.parameters(), self.lr),
            epochs=self.epochs,
            batch_size=1,
            shuffle=self.shuffle,
            callbacks=[slow_down],
        )
        self.model_, self.initial_weights_, self.weights_ = model, start, model.weight.numpy().copy()
        self.labels_ = self.predict(X)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The number of the winning unit, from 0, for each row."""
        check_fitted(self)
        X = as_table(X, self.weights_.shape[1])
        return np.argmin([_squared_distances(X, unit) for unit in self.weights_], axis=0)


def _squared_distances(X: np.ndarray, point: np.ndarray) -> np.ndarray:
    return np.sum((X - point) ** 2, axis=1)


def _far_apart(X: np.ndarray, count: int) -> np.ndarray:
    """Draw a few rows in proportion to their squared distance from those chosen, and add the most useful."""
    generator = numpy_generator()
    chosen = [generator.integers(len(X))]
    nearest = _squared_distances(X, X[chosen[0]])
    while len(chosen) < count:
        if not nearest.any():
            raise ValueError(f"{count} units need as many different examples, and X has {len(chosen)}")
        rows = generator.choice(len(X), 8, p=nearest / nearest.sum())
        outcomes = np.minimum(nearest, [_squared_distances(X, X[row]) for row in rows])
        best = outcomes.sum(axis=1).argmin()
        chosen.append(rows[best])
        nearest = outcomes[best]
    return X[chosen]
