"""What the perceptron and the Adaline share: one layer of units, trained by SGD on ½(t − o)²."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_nn import nn, optim
from tinygrad_nn.autograd.random import numpy_generator
from tinygrad_nn.classic.coding import Coding, as_labels
from tinygrad_nn.classic.inputs import as_table, as_weights, check_fitted
from tinygrad_nn.classic.record import Record, Trail, of_units
from tinygrad_nn.training import Run, fit


def longest_squared(X: np.ndarray, with_bias: bool) -> float:
    """The largest |x|², with a bias as an input of 1. An update moves S by η(t − o) times at most this."""
    return float(np.max(np.sum(X * X, axis=1))) + with_bias


class OneLayer:
    """The base of `Perceptron` and `Adaline`, which choose the activation and say when to stop."""

    epochs: int
    weights: Any
    bias: Any
    learn_bias: bool
    converged_: bool
    _coding: Coding | None
    #: The value of S from which a unit counts as firing.
    _boundary: float

    def _starting_layer(self, features: int, units: int, boundary: float = 0, scale: float = 1) -> nn.Linear:
        weights, bias = self.weights, self.bias
        if weights is None:
            drawn = numpy_generator().uniform(-0.05, 0.05, (units, features + 1))
            weights = scale * drawn[:, 1:]
            bias = boundary + drawn[:, 0] if bias is None and self.learn_bias else bias
        layer = nn.Linear.from_weights(
            as_weights(weights, (units, features), "weights"),
            as_weights(0 if bias is None else bias, (units,), "bias"),
        )
        assert layer.bias is not None
        layer.bias.requires_grad = self.learn_bias
        return layer

    def _train(
        self,
        model: nn.Sequential,
        trail: Trail,
        loss: nn.Module,
        optimizer: optim.Optimizer,
        callbacks: Sequence[Callable[[Run], object]],
        shuffle: bool,
    ) -> None:
        self.history_ = fit(
            model,
            trail.X,
            trail.targets,
            loss=loss,
            optimizer=optimizer,
            epochs=self.epochs,
            batch_size=1,
            shuffle=shuffle,
            callbacks=[trail, *callbacks],
        )
        self.model_, self.steps_ = model, Record(trail)
        self.initial_weights_, self.initial_bias_ = map(of_units, trail.reported(*trail.marks[0]))
        self.n_epochs_ = self.history_.epochs
        self.converged_ = self.history_.stop_reason == "converged"

    @property
    def weights_(self) -> np.ndarray:
        """Shape (features,) for one unit, else (units, features)."""
        check_fitted(self)
        return of_units(self.model_[0].weight.numpy())

    @property
    def bias_(self) -> Any:
        """Minus the threshold: a number for one unit, else one for each."""
        check_fitted(self)
        return of_units(self.model_[0].bias.numpy())

    def _scores(self, X: Any) -> np.ndarray:
        check_fitted(self)
        layer = self.model_[0]
        return layer.predict(as_table(X, layer.in_features)) - self._boundary

    def decision_function(self, X: Any) -> np.ndarray:
        """How far S is above the level at which a unit fires: shape (examples,), or (examples, units)."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """A label for each row, of the kind that `fit` was given. Of several classes, the highest S wins."""
        check_fitted(self)
        return self.decision_function(X) if self._coding is None else self._coding.decode(self._scores(X))

    def score(self, X: Any, y: Any) -> float:
        """The share of rows that are predicted rightly; for regression, R² (NaN if y is constant)."""
        predicted = self.predict(X)
        y = as_labels(y, len(predicted))
        if y.shape != predicted.shape:
            raise ValueError(f"the predictions have shape {predicted.shape}, but y has shape {y.shape}")
        if self._coding is None:
            spread = np.sum((y - y.mean(axis=0)) ** 2)
            return float(1 - np.sum((y - predicted) ** 2) / spread) if spread else np.nan
        return float((predicted == y).reshape(len(y), -1).all(axis=1).mean())

    def __repr__(self) -> str:
        if not hasattr(self, "model_"):
            return f"<{type(self).__name__}: not fitted>"
        outcome = "converged" if self.converged_ else "did not converge"
        return f"<{type(self).__name__}: {outcome} in {self.n_epochs_} epoch{'s' * (self.n_epochs_ > 1)}>"
