"""The perceptron rule, as SGD through a threshold that passes its gradient straight through."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from tinygrad_nn import nn, optim
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.classic.coding import Coding, as_labels
from tinygrad_nn.classic.inputs import as_table, check_rate
from tinygrad_nn.classic.layer import OneLayer, longest_squared
from tinygrad_nn.classic.pocket import Pocket
from tinygrad_nn.classic.record import Record, Trail
from tinygrad_nn.training import Run


@dataclass(eq=False, repr=False)
class Perceptron(OneLayer):
    """w ← w + η(t − o)x for one example at a time, until an epoch passes with no mistake.

    Two classes take one unit, and more take one each. A table of 0 and 1 (or ±1) takes one for each column.

    Args:
        lr: η.
        epochs: the most passes through the data.
        weights, bias: where to start: a number, or an array like `weights_` and `bias_`. A threshold T is
            a bias of −T. By default both are uniform in ±0.05; with `weights` alone the bias starts at 0.
        learn_bias: False holds the threshold fixed.
        activation: "step" (o is 0 or 1) or "sign" (±1). By default step for labels 0 and 1, else sign.
        pocket: if training does not converge, keep the weights that made the fewest errors on X.
        shuffle: take the examples in a new order each epoch. By default only with `pocket`, which needs it:
            in a fixed order the rule can go round a short cycle of poor weights.

    After `fit` it has `weights_`, `bias_`, `classes_`, `converged_`, `n_epochs_`, `mistakes_` (a count for
    each epoch), `updates_` (an `Update` for each mistake), `steps_` (one for each example shown),
    `initial_weights_`, `initial_bias_`, `history_` and `model_` (the layers).

    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> unit = Perceptron(lr=0.1, weights=[0.3, -0.1], bias=-0.2).fit(X, [0, 0, 0, 1])
    >>> unit.predict(X), unit.mistakes_
    (array([0, 0, 0, 1]), [2, 2, 1, 0])
    >>> Perceptron().fit(X, [0, 1, 1, 0])
    <Perceptron: did not converge in 100 epochs>
    """

    lr: float = 0.1
    epochs: int = 100
    _: KW_ONLY
    weights: Any = None
    bias: Any = None
    learn_bias: bool = True
    activation: str | None = None
    pocket: bool = False
    shuffle: bool | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Train from the starting weights on X, of shape (examples, features), and the labels y."""
        X, lr = as_table(X), check_rate(self.lr)
        labels = as_labels(y, len(X))
        coding = Coding.of(labels, self.activation)
        targets = coding.encode(labels)
        # With a pencil 0.3 − 0.1 − 0.2 is 0, and in floats −3e-17. So a sum just below the threshold counts
        # as on it: by a billionth of the most that one update moves S, and always far less than η.
        boundary = -lr * min(1e-9 * longest_squared(X, self.learn_bias), 1e-6)
        layer = self._starting_layer(X.shape[1], targets.shape[1])
        model = nn.Sequential(layer, nn.Sign(boundary) if coding.low else nn.Step(boundary))
        trail, loss = Trail(model, X, targets, lr), _Mistakes()
        shuffle = self.pocket if self.shuffle is None else self.shuffle
        if self.pocket:
            pocket = Pocket(layer, lr, X, targets, coding, boundary)
            self._train(model, trail, loss, pocket, [loss.end_epoch, pocket.end_epoch], shuffle)
            if not self.converged_:
                layer.weight.data, model[0].bias.data = pocket.kept
        else:
            self._train(model, trail, loss, optim.SGD(model.parameters(), lr), [loss.end_epoch], shuffle)
        self._coding, self._boundary, self.classes_ = coding, boundary, coding.classes
        self.mistakes_, self.updates_ = loss.counts, Record(trail, loss.counts)
        return self


class _Mistakes(nn.SquaredError):
    """½(t − o)², which also counts the examples that some unit got wrong."""

    def __init__(self) -> None:
        super().__init__()
        self.count = Tensor(0)
        self.counts: list[int] = []

    def forward(self, output: Any, target: Any) -> Tensor:
        self.count.array = self.count.array + np.any(output.array != target.array)
        return super().forward(output, target)

    def end_epoch(self, run: Run) -> None:
        self.counts.append(self.count.item())
        self.count.data = 0
        if not self.counts[-1]:
            run.stop("converged")
