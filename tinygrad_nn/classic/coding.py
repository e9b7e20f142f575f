"""Between the labels that a user holds and the targets of a layer of units."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array
from tinygrad_nn.classic.logic import false_value


@dataclass(frozen=True)
class Coding:
    """Two classes take one unit, and more take one each. A table of yes and no takes one for each column."""

    #: The labels in sorted order. Of two, the second is the one for which a unit fires.
    classes: np.ndarray
    #: The target of a unit that should not fire: 0 or −1.
    low: float
    multilabel: bool

    @classmethod
    def of(cls, y: np.ndarray, activation: str | None) -> Coding:
        """Labels that are 0 and 1 stay so, and others become ±1, unless `activation` says otherwise."""
        classes = np.unique(y)
        if classes.dtype.kind == "f" and np.any(classes % 1):
            raise ValueError(
                f"y must hold class labels, and has {classes[classes % 1 != 0][0]}; "
                "for real-valued targets use Adaline(regression=True)"
            )
        found = set(classes.tolist())
        if activation is None:
            activation = "step" if found <= {0, 1} else "sign"
        low = false_value(activation)
        if len(found) == 1:  # a constant function of logic is a fair thing to learn
            if not found <= {-1, 0, 1}:
                raise ValueError(f"y needs at least two classes, and every label is {found.pop()!r}")
            other = min(found) if found != {1} else low if y.dtype.kind in "if" else 0
            classes = np.array([other, 1]).astype(y.dtype)
        if y.ndim == 2 and len(classes) > 2:
            raise ValueError(f"a table of targets must hold two values (no and yes), got {len(classes)}")
        return cls(classes, low, y.ndim == 2)

    def encode(self, y: np.ndarray) -> np.ndarray:
        """Targets of shape (examples, units)."""
        own = self.classes if len(self.classes) > 2 else self.classes[1]
        return np.where(y.reshape(len(y), -1) == own, 1.0, self.low)

    def choose(self, scores: Array) -> Array:
        """Positions in `classes`, one row for each example. The highest of several classes' scores wins."""
        return np.argmax(scores, axis=1)[:, None] if len(self.classes) > 2 else scores >= 0

    def decode(self, scores: np.ndarray) -> np.ndarray:
        labels = self.classes[self.choose(scores).astype(int)]
        return labels if self.multilabel else labels[:, 0]


def as_labels(y: Any, rows: int) -> np.ndarray:
    """One label for each of `rows` examples, or one row of labels. A single column counts as the former."""
    labels = np.array(y, dtype=None if hasattr(y, "dtype") else object)
    if labels.ndim not in (1, 2) or len(labels) != rows or labels.size == 0:
        raise ValueError(f"X has {rows} rows, so y must have as many labels; it has shape {labels.shape}")
    if isinstance(y, np.ma.MaskedArray):
        _refuse(y, np.ma.getmaskarray(y))
    if labels.dtype == object:
        text = np.array([isinstance(label, str) for label in labels.flat])
        number = np.array([isinstance(label, int | float | np.number | np.bool_) for label in labels.flat])
        _refuse(labels, ~text if text.any() else ~number)
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "f":
        _refuse(labels, ~np.isfinite(labels))
    return labels[:, 0] if labels.shape[1:] == (1,) else labels


def _refuse(labels: np.ndarray, bad: np.ndarray) -> None:
    if bad.any():
        place = int(bad.argmax())
        raise ValueError(
            f"y has {labels.flat[place]} in row {place // (labels.size // len(labels))}; "
            "labels must be all text or all finite numbers"
        )
