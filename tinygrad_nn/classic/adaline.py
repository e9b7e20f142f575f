"""The delta rule, as SGD on a layer with no activation."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from tinygrad_nn import nn, optim
from tinygrad_nn.arrays import as_array
from tinygrad_nn.classic.coding import Coding, as_labels
from tinygrad_nn.classic.inputs import as_table, check_rate
from tinygrad_nn.classic.layer import OneLayer, longest_squared
from tinygrad_nn.classic.record import Trail
from tinygrad_nn.classic.whitening import Whitening, root_mean_squares
from tinygrad_nn.training import Run


@dataclass(eq=False, repr=False)
class Adaline(OneLayer):
    """w ← w + η(t − w·x)x for one example at a time, which settles near the least-squares weights.

    Labels 0 and 1 are the targets as they are, and are told apart at S = ½. Others become ±1, apart at 0.
    A random start puts every S near that level.

    Args:
        lr: η. Without it the rule runs on whitened inputs with η = 0.05 / examples, which `lr_` then holds.
            It then settles in a few hundred epochs, whatever the units, correlations and order of the data.
            All results are still in the units of X.
        tol: stop once an epoch's mean of (t − o)x is this small for every weight, relative to the sizes
            of t and x. 0 runs all the epochs, unless the weights repeat exactly.
        regression: y holds real targets, one or several for each row, and `predict` returns S.

    The other arguments and the results are as for `Perceptron`. Every step is in `updates_`.

    >>> line = Adaline(lr=0.1, epochs=1000, regression=True).fit([[0], [1], [2]], [1, 3, 5])
    >>> line.converged_, line.weights_.round(2), round(line.bias_, 2)
    (True, array([2.]), 1.0)
    """

    lr: float | None = None
    epochs: int = 1000
    _: KW_ONLY
    weights: Any = None
    bias: Any = None
    learn_bias: bool = True
    tol: float = 1e-5
    regression: bool = False
    shuffle: bool = False

    def fit(self, X: Any, y: Any) -> Self:
        """Train from the starting weights on X, of shape (examples, features), and the labels y."""
        X = as_table(X)
        y = as_labels(y, len(X))
        coding = None if self.regression else Coding.of(y, None)
        targets = as_array(y, np.float64).reshape(len(X), -1) if coding is None else coding.encode(y)
        boundary = 0.0 if coding is None else (coding.low + 1) / 2
        scale = (longest_squared(X, self.learn_bias) or 1) ** -0.5
        layer = self._starting_layer(X.shape[1], targets.shape[1], boundary, scale)
        weights, bias = layer.parameters()
        if self.lr is None:
            whitening = Whitening(X, self.learn_bias, weights.numpy())
            X, lr = whitening.Z, 0.05 / len(X)
            inner = nn.Linear.from_weights(*whitening.apply(weights.numpy(), bias.numpy()))
            list(inner.parameters())[1].requires_grad = self.learn_bias
        else:
            whitening, lr, inner = None, check_rate(self.lr), layer
        model = nn.Sequential(inner, nn.Identity())
        trail = Trail(model, X, targets, lr, whitening)
        # Each weight is measured against the size of its own input, so that units do not matter.
        sizes = np.outer(root_mean_squares(targets), [*root_mean_squares(X), 1])
        allowed = self.tol * lr * len(X) * sizes

        def stop_if_settled(run: Run) -> None:
            before, after = map(np.column_stack, trail.marks[-2:])
            if np.all(np.abs(after - before) <= allowed):
                run.stop("converged")

        optimizer = optim.SGD(model.parameters(), lr)
        self._train(model, trail, nn.SquaredError(), optimizer, [stop_if_settled], self.shuffle)
        weights.data, bias.data = trail.reported(*trail.marks[-1])
        self.model_ = nn.Sequential(layer, nn.Identity())
        self._coding, self._boundary = coding, boundary
        self.classes_ = None if coding is None else coding.classes
        self.lr_, self.updates_ = lr, self.steps_
        return self
