"""Running the steps of training: in machine code where that is possible, else one by one in Python."""

from __future__ import annotations

import itertools
import math
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from tinygrad_nn.autograd.modes import MODE
from tinygrad_nn.autograd.tensor import wrap
from tinygrad_nn.staging import TraceError
from tinygrad_nn.staging.jit import Jit, has_compiler
from tinygrad_nn.staging.kept import Kept
from tinygrad_nn.staging.loop import Loop

#: Compiling takes about as long as this many eager steps of a small network.
_WORTH_COMPILING = 300
#: Seconds for one native call. Between two of them the threads may be shared out anew.
_STRETCH = 0.005


def pays_to_compile(compile: bool | str, steps: int, batch_elements: int) -> bool:
    """Whether to compile a job. This goes by sizes, not by a clock, so that a rerun does the same."""
    large = steps * (1 + batch_elements / 2000) >= _WORTH_COMPILING
    return bool(compile) and (compile == "always" or large) and has_compiler() and not MODE.get().inline


def warn_not_compiled(obstacle: Exception) -> None:
    """Say why training is eager, at the line that called this package."""
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    ours = len(list(itertools.takewhile(lambda name: name.startswith("tinygrad_nn."), callers)))
    warnings.warn(f"training without compiling, which is slower: {obstacle}", stacklevel=ours + 1)


class Steps:
    """Applies `step(*batch)`, which returns the batch's loss, to batches of rows from `data`.

    `compile` is True, False or "always"; `total` is the number of steps in the whole job, by which True
    decides whether compiling pays. `summed` says that the loss is a sum over the batch and not a mean.
    `reuse` names where to keep the compiled step for the next job, its purpose, and all that it is made of.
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
        reuse: tuple[Kept, str, Sequence[Any]] | None = None,
    ) -> None:
        self.step, self.data, self.batch_size, self.summed = step, data, batch_size, summed
        #: Whether the latest steps ran as machine code.
        self.compiled = False
        self._loop, self._has_failed = None, False
        self._stretch = 1  # how many steps the next native call makes

        def total_loss(*batch: Any) -> Any:
            return step(*batch).reshape(()).astype(np.float64) * (1 if summed else len(batch[0]))

        kept, purpose, parts = reuse or (Kept(), "", ())
        # Many tiny jobs with the same step and the same batches add up to one that is worth compiling.
        so_far = kept.add_work(purpose, parts, (batch_size, len(data[0]) % batch_size), total)
        if pays_to_compile(compile, so_far, sum(array[:batch_size].size for array in data)):
            assert all(array.flags.c_contiguous for array in data)
            parts = (summed, *parts)
            compiled = kept.find(purpose, parts) or kept.keep(purpose, parts, Jit(total_loss))
            self._loop = Loop(compiled, data, batch_size)

    def run(self, orders: np.ndarray, losses: np.ndarray, start: int, seconds: float, target: float) -> int:
        """Go on from step number `start` for about `seconds`, and return the number of the next step.

        Row e of `orders` (int64) lists the rows of the data for epoch e, and the loss of each of those
        examples is added to `losses[e]` (float64). Steps are numbered through all the epochs. The run ends
        early after a step whose loss is not finite, and after an epoch whose total is at most `target`.
        """
        per_epoch = -(-orders.shape[1] // self.batch_size)
        number, end, deadline = start, len(orders) * per_epoch, time.perf_counter() + seconds
        while number < end:
            with nullcontext() if self._loop is None else self._loop.setting_up():
                obstacle = self._prepare(orders[number // per_epoch])
                if not self.compiled:
                    self._eager(orders, losses, *divmod(number, per_epoch))
            number += (
                self._native(orders, losses, number, end - number, seconds, target) if self.compiled else 1
            )
            if obstacle is not None:  # the eager step went through, so the fault is not in the data
                warn_not_compiled(obstacle)
            total = losses[(number - 1) // per_epoch]
            reached = number % per_epoch == 0 and total <= target
            if reached or not math.isfinite(total) or time.perf_counter() > deadline:
                break
        return number

    def _prepare(self, order: np.ndarray) -> Exception | None:
        """Decide how the next steps run. If compiling has to be given up, return why."""
        self.compiled = False
        if self._loop is not None:
            try:
                with np.errstate(all="ignore"):
                    self.compiled = self._loop.prepare(order)
            except Exception as obstacle:
                # The shorter last batch is traced ahead of its turn, and may need a real step to come first.
                if self._has_failed or isinstance(obstacle, TraceError):
                    self._loop = None
                    return obstacle
                self._has_failed = True
        return None

    def _native(
        self, orders: np.ndarray, losses: np.ndarray, start: int, left: int, seconds: float, target: float
    ) -> int:
        assert self._loop is not None
        began = time.perf_counter()
        made = self._loop.run(orders, losses, start, min(left, self._stretch), target)
        fit_in = made * min(seconds, _STRETCH) / (time.perf_counter() - began + 1e-9)
        self._stretch = max(1, math.ceil(min(fit_in, 64 * self._stretch)))
        return made

    def _eager(self, orders: np.ndarray, losses: np.ndarray, epoch: int, batch: int) -> None:
        rows = orders[epoch, batch * self.batch_size : (batch + 1) * self.batch_size]
        loss = self.step(*[wrap(array[rows]) for array in self.data]).item()
        losses[epoch] += loss if self.summed else loss * len(rows)
