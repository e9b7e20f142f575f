"""What the two estimators share: their settings, their fitted attributes and the course of a fit."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Options, StrOptions
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from tinygrad_nn import nn
from tinygrad_nn.sklearn import descent, lbfgs
from tinygrad_nn.sklearn.holdout import Holdout, held_out_rows
from tinygrad_nn.sklearn.network import ACTIVATIONS, Weights, build, initial_weights, output_sums
from tinygrad_nn.training.data import Examples

DTYPES = [
    None,
    StrOptions({"float32", "float64"}),
    Options(type, {np.float32, np.float64}),
    Options(np.dtype, {np.dtype(np.float32), np.dtype(np.float64)}),
]
_FORMATS: dict[str, Any] = {"accept_sparse": "csr", "dtype": (np.float64, np.float32)}


def is_stochastic(mlp: BaseMLP) -> bool:
    if mlp.solver == "lbfgs":
        raise AttributeError('partial_fit needs solver="adam" or "sgd", not "lbfgs"')
    return True


class _Fitted:
    """Attributes that the subclasses' constructors or a fit will set. They are no fields of `BaseMLP`."""

    hidden_layer_sizes: Any
    activation: str
    coefs_: list[np.ndarray]
    intercepts_: list[np.ndarray]
    out_activation_: str
    n_outputs_: int
    loss_curve_: list[float]
    t_: int


@dataclass(repr=False, eq=False, kw_only=True)
class BaseMLP(_Fitted, BaseEstimator):
    """A multi-layer perceptron with scikit-learn's settings. `coefs_` and `intercepts_` are the model."""

    _parameter_constraints: ClassVar[dict[str, Any]]

    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: int | float = 10
    max_fun: int = 15000
    dtype: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on `X` of shape (n, features), from new weights unless `warm_start` is set."""
        return self._fit(X, y, sample_weight, partial=False)

    def to_module(self) -> nn.Sequential:
        """A copy of the trained network, output activation included, to draw, explain, save or train on."""
        check_is_fitted(self)
        network = build((self.coefs_, self.intercepts_), self.activation)
        if self.out_activation_ != "identity":
            network.append(ACTIVATIONS[self.out_activation_]())
        return network

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    # What a subclass supplies

    def _examples(self, X: Any, y: Any, weight: Any, fresh: bool, partial: bool, classes: Any) -> Examples:
        """The examples, with a column of y for each output unit. A `fresh` fit sets `out_activation_`."""
        raise NotImplementedError

    def _strata(self, target: Any) -> np.ndarray:
        """A number for each row, whose frequencies the validation rows should share."""
        return np.zeros(len(target), np.intp)

    # Predicting and training

    def _sums(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse=("csr", "csc"))
        return output_sums(X, (self.coefs_, self.intercepts_), self.activation)

    def _fit(self, X: Any, y: Any, sample_weight: Any, partial: bool, classes: Any = None) -> Self:
        fresh = not (self.__sklearn_is_fitted__() and (partial or self.warm_start))
        if fresh or not partial:  # this takes as long as a small batch does
            self._validate_params()
        if partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        with _undone_on_error(self):
            X, y = validate_data(self, X, y, reset=fresh, multi_output=True, **_FORMATS)
            if sample_weight is not None:
                sample_weight = _check_sample_weight(
                    sample_weight, X, dtype=np.float64, ensure_non_negative=True
                )
            examples = _with_weight(self._examples(X, y, sample_weight, fresh, partial, classes))
            assert examples.y is not None
            widths = [X.shape[1], *self._hidden_widths(), examples.y.shape[1]]
            if fresh:
                self._start(widths, X.dtype)
            elif widths != (held := [X.shape[1], *map(len, self.intercepts_)]):
                raise ValueError(
                    f"cannot go on training layers of {held} units: y and hidden_layer_sizes ask for {widths}"
                )
            try:
                self._solve(examples, partial)
            except FloatingPointError as error:
                raise ValueError(
                    "Solver produced non-finite parameter weights or loss. Scale X and y to about ±1, "
                    "or lower learning_rate_init"
                ) from error
        return self

    def _hidden_widths(self) -> list[int]:
        sizes = self.hidden_layer_sizes
        widths = list(sizes) if np.iterable(sizes) else [sizes]
        if not all(isinstance(width, numbers.Integral) and int(width) > 0 for width in widths):
            raise ValueError(f"hidden_layer_sizes must be > 0 and whole, got {sizes!r}")
        return [int(width) for width in widths]

    def _start(self, widths: list[int], dtype: np.dtype) -> None:
        rng = check_random_state(self.random_state)
        self.coefs_, self.intercepts_ = initial_weights(widths, self.activation, rng, dtype)
        self._seed = int(rng.randint(2**62, dtype=np.int64))
        self.n_layers_, self.n_outputs_ = len(widths), widths[-1]
        self.loss_curve_, self.t_ = [], 0
        self.best_loss_: float | None = None
        self._descent: descent.Descent | None = None

    def _solve(self, examples: Examples, partial: bool) -> None:
        holdout = None
        if self.solver == "lbfgs":
            self._descent = None
            weights, losses, self.loss_ = lbfgs.minimise(self, examples)
        else:
            if self.early_stopping:  # the seed stays, so a warm start never validates on rows it has seen
                held = held_out_rows(self._strata(examples.y), self.validation_fraction, self._seed)
                holdout = Holdout(examples[held], self.activation, self.out_activation_)
                examples = examples[~held]
            if not partial or self._descent is None or self._descent.settings != descent.settings(self):
                self._descent = descent.Descent(self)
            weights, losses = self._descent.train(self, examples, holdout, partial, self._seed + self.t_ + 1)
            self.t_ += len(losses) * len(examples)
            self.loss_ = losses[-1] if losses else np.nan
        self._record(weights, losses, holdout)

    def _record(self, weights: Weights, losses: list[float], holdout: Holdout | None) -> None:
        dtype = self.coefs_[0].dtype
        self.coefs_, self.intercepts_ = ([np.array(a, dtype, order="C") for a in part] for part in weights)
        self.n_iter_ = len(losses)
        self.loss_curve_ += losses
        earlier = np.inf if self.best_loss_ is None else self.best_loss_
        self.best_loss_ = None if holdout else min(earlier, self.loss_, *losses)
        self.validation_scores_ = holdout.scores if holdout else None
        self.validation_loss_curve_ = holdout.losses if holdout else None
        self.best_validation_score_ = holdout.best[1] if holdout and holdout.best else None


def _with_weight(examples: Examples) -> Examples:
    """A row of weight 0 counts as absent, so it takes no place in a batch or among the validation rows."""
    if examples.weight is None or examples.weight.all():
        return examples
    if not examples.weight.any():
        raise ValueError("the weight of every row is zero, so there is nothing to train on")
    return examples[examples.weight > 0]


@contextmanager
def _undone_on_error(estimator: BaseEstimator) -> Iterator[None]:
    """A fit that fails leaves the model as it was, and never new classes beside old weights."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise
