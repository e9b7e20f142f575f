"""`MLPClassifier`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn import neural_network
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import unique_labels

from tinygrad_nn.sklearn.base import DTYPES, BaseMLP, is_stochastic
from tinygrad_nn.training.data import Examples, is_sparse


@dataclass(repr=False, eq=False)
class MLPClassifier(ClassifierMixin, BaseMLP):
    """A multi-layer perceptron for classes, with the arguments of scikit-learn's and two more.

    It lowers the mean cross-entropy plus ½ `alpha` Σ w² / n for a batch of n rows. y has a label for each
    row, or shape (n, labels) with 0s and 1s where a row may have several. `early_stopping` goes by the loss
    on validation rows that are drawn from each class.

    `class_weight` multiplies the weight of each row: a dict from class to weight, or "balanced", which gives
    every class the same total. With several labels it is "balanced" or a list with a dict for each column.
    `dtype` is the precision of "adam" and "sgd", by default that of X.

    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> MLPClassifier(8, "tanh", solver="lbfgs", random_state=0).fit(X, y).predict([[1, 0], [1, 1]]).tolist()
    ['differ', 'same']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **neural_network.MLPClassifier._parameter_constraints,
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
        "dtype": DTYPES,
    }

    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    class_weight: Any = field(default=None, kw_only=True)

    @available_if(is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one more epoch on these rows. The first call needs `classes`: all that will ever come."""
        return self._fit(X, y, sample_weight, partial=True, classes=classes)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row, or for several labels 0s and 1s of shape (n, labels)."""
        sums = self._sums(X)
        if self._multilabel:
            return (sums > 0).astype(int)
        if self.out_activation_ == "softmax":
            return self.classes_[sums.argmax(axis=1)]
        return self.classes_[(sums[:, 0] > 0).astype(np.intp)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (n, classes), in the order of `classes_`."""
        sums = self._sums(X)
        if self.out_activation_ == "softmax":
            return softmax(sums, axis=1)
        # 1 − p would round a small probability of the first class to 0.
        return expit(sums if self._multilabel else np.hstack([-sums, sums]))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def _strata(self, target: Any) -> np.ndarray:
        if self._multilabel:
            return super()._strata(target)
        return target.argmax(axis=1) if self.out_activation_ == "softmax" else target[:, 0].astype(np.intp)

    def _examples(self, X: Any, y: Any, weight: Any, fresh: bool, partial: bool, classes: Any) -> Examples:
        y = y.toarray() if is_sparse(y) else y
        if y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        if y.ndim == 2 and not np.isin(y, (0, 1)).all():
            raise ValueError("a y with several columns must hold only 0 and 1, in a column for each label")
        self._settle_classes(y, fresh, partial, classes)
        if self._multilabel:
            target = y.astype(bool)
        else:
            target = y[:, None] == self.classes_
            if not (known := target.any(axis=1)).all():
                raise ValueError(f"y has classes not in classes_ {self.classes_}: {np.unique(y[~known])}")
            target = target if self.out_activation_ == "softmax" else target[:, 1:]
        if self.class_weight is not None:
            weight = self._class_weights(y, weight, partial) * (1 if weight is None else weight)
        return Examples(X, target, weight)

    def _settle_classes(self, y: np.ndarray, fresh: bool, partial: bool, classes: Any) -> None:
        several = y.ndim == 2
        if fresh:
            if partial and classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit")
            self.classes_ = np.arange(y.shape[1]) if several else unique_labels(classes if partial else y)
            binary = not several and len(self.classes_) == 2
            self.out_activation_ = "logistic" if several or binary else "softmax"
            self.n_outputs_ = 1 if binary else len(self.classes_)
        elif several != self._multilabel:
            before = "a column for each label" if self._multilabel else "one class for each row"
            raise ValueError(f"y had {before} in the earlier fit, and now has shape {y.shape}")
        elif not several and (classes is not None or not partial):
            given = np.unique(classes if partial else y)
            if not np.array_equal(given, self.classes_):
                who = "partial_fit" if partial else "warm_start"
                raise ValueError(f"{who} needs the same classes as before, {self.classes_}, and got {given}")

    def _class_weights(self, y: np.ndarray, weight: Any, partial: bool) -> np.ndarray:
        """The factor that `class_weight` gives each row."""
        if partial and self.class_weight == "balanced":
            raise ValueError(
                'partial_fit cannot work out class_weight="balanced" from a part of the data; pass a dict. '
                "sklearn.utils.compute_class_weight finds its numbers from a larger sample"
            )
        if self._multilabel:
            factors = compute_sample_weight(self.class_weight, y)
        elif isinstance(self.class_weight, list):
            raise ValueError("class_weight is a list, which is for a y with several columns; pass a dict")
        else:
            with np.errstate(divide="ignore"):  # a class may have only rows of weight 0
                table = compute_class_weight(
                    self.class_weight, classes=self.classes_, y=y, sample_weight=weight
                )
            factors = np.where(weight is None or weight > 0, table[np.searchsorted(self.classes_, y)], 0)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"class_weight must be finite and at least 0, got {self.class_weight}")
        return factors
