"""Steps on a sparse matrix, of which only a few batches are dense at any time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_nn.training.data import Examples, is_sparse
from tinygrad_nn.training.epochs import Steps

#: The most bytes of a sparse matrix that are dense at once, unless one batch is larger.
WINDOW = 2**24


def steps_over(step: Callable[..., Any], examples: Examples, batch_size: int, **options: Any) -> Any:
    """`Steps` for these examples, be they dense or sparse."""
    if is_sparse(examples.X):
        batches = max(1, WINDOW // max(1, batch_size * examples.X.shape[1] * examples.X.dtype.itemsize))
        if batches * batch_size < len(examples):
            return SparseSteps(step, examples, batch_size, batches, **options)
    return Steps(step, examples.arrays(), batch_size, **options)


class SparseSteps:
    """Runs `Steps` on a dense window of some `batches`, and refills the window as the epoch goes on."""

    def __init__(
        self, step: Callable[..., Any], examples: Examples, batch_size: int, batches: int, **options: Any
    ) -> None:
        self.examples, self.batch_size, self.batches = examples, batch_size, batches
        self.rows = np.arange(batches * batch_size)
        self.window = examples[self.rows].arrays()
        self.steps = Steps(step, self.window, batch_size, **options)

    @property
    def compiled(self) -> bool:
        return self.steps.compiled

    def run(self, orders: np.ndarray, losses: np.ndarray, start: int, seconds: float, target: float) -> int:
        """As `Steps.run`, but never past the end of the window, and so never past the end of an epoch."""
        epoch, batch = divmod(start, -(-orders.shape[1] // self.batch_size))
        done = batch % self.batches
        rows = orders[epoch, (batch - done) * self.batch_size :][: self.batches * self.batch_size]
        if not np.array_equal(rows, self.rows):
            self.rows = rows
            for window, array in zip(self.window, self.examples[rows].arrays()):
                window[: len(rows)] = array
        in_order = np.arange(len(rows), dtype=np.int64)[None]
        return start - done + self.steps.run(in_order, losses[epoch : epoch + 1], done, seconds, -math.inf)
