"""`MLPRegressor`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import neural_network
from sklearn.base import RegressorMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.metaestimators import available_if

from tinygrad_nn.sklearn.base import DTYPES, BaseMLP, is_stochastic
from tinygrad_nn.training.data import Examples


@dataclass(repr=False, eq=False)
class MLPRegressor(RegressorMixin, BaseMLP):
    """A multi-layer perceptron for real-valued targets, with the arguments of scikit-learn's and `dtype`.

    It lowers the mean over the rows of ½ Σ (t − o)², or with `loss="poisson"` of Σ t log(t / o) − t + o for
    outputs o = exp S, plus ½ `alpha` Σ w² / n for a batch of n rows. y has shape (n,) or (n, outputs).
    `early_stopping` goes by the loss on the validation rows. `dtype` is the precision of "adam" and "sgd",
    by default that of X.

    >>> line = MLPRegressor(hidden_layer_sizes=(), solver="lbfgs", alpha=0, random_state=0)
    >>> line.fit([[0], [1], [2]], [1, 3, 5]).predict([[10]]).round(1)
    array([21.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **neural_network.MLPRegressor._parameter_constraints,
        "dtype": DTYPES,
    }

    loss: str = "squared_error"
    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"

    @available_if(is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more epoch on these rows."""
        return self._fit(X, y, sample_weight, partial=True)

    def predict(self, X: Any) -> np.ndarray:
        """The outputs, of shape (n,) or (n, outputs)."""
        sums = self._sums(X)
        outputs = np.exp(sums) if self.out_activation_ == "exp" else sums
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def _examples(self, X: Any, y: Any, weight: Any, fresh: bool, partial: bool, classes: Any) -> Examples:
        if y.dtype.kind not in "biuf" or y.ndim == 2:
            y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        if y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        self.out_activation_ = "exp" if self.loss == "poisson" else "identity"
        if self.out_activation_ == "exp" and y.min() < 0:
            raise ValueError(f'loss="poisson" needs targets of at least 0, and y has {y.min():g}')
        return Examples(X, y.reshape(len(y), -1).astype(X.dtype), weight)
