"""Running the steps of training: in machine code where that is possible, else one by one in Python."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_nn.autograd.tensor import wrap


class Steps:
    """Applies `step(*batch)`, which returns the batch's loss, to batches of rows from `data`.

    `compile` is True, False or "always"; `total` is the number of steps in the whole job, by which True
    decides whether compiling pays. `summed` says that the loss is a sum over the batch and not a mean.
    """

    def __init__(
        self,
        step: Callable[..., Any],
        data: Sequence[np.ndarray],
        batch_size: int,
        *,
        summed: bool,
        compile: bool | str,
        total: int,
    ) -> None:
        self.step, self.data, self.batch_size, self.summed = step, data, batch_size, summed
        #: Whether the latest steps ran as machine code.
        self.compiled = False

    def run(self, orders: np.ndarray, losses: np.ndarray, start: int, seconds: float, target: float) -> int:
        """Go on from step number `start` for about `seconds`, and return the number of the next step.

        Row e of `orders` (int64) lists the rows of the data for epoch e, and the loss of each of those
        examples is added to `losses[e]` (float64). Steps are numbered through all the epochs. The run ends
        early after a step whose loss is not finite, and after an epoch whose total is at most `target`.
        """
        per_epoch = -(-orders.shape[1] // self.batch_size)
        deadline = time.perf_counter() + seconds
        for number in range(start, len(orders) * per_epoch):
            epoch, batch = divmod(number, per_epoch)
            rows = orders[epoch, batch * self.batch_size : (batch + 1) * self.batch_size]
            loss = self.step(*[wrap(array[rows]) for array in self.data]).item()
            losses[epoch] += loss if self.summed else loss * len(rows)
            reached = batch == per_epoch - 1 and losses[epoch] <= target
            if reached or not math.isfinite(loss) or time.perf_counter() > deadline:
                return number + 1
        return len(orders) * per_epoch
