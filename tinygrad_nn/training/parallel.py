"""Data parallelism: the training step cut in two, with one all-reduce between the halves.

Every rank finds the gradients of its own batch, and puts them into one flat vector with a few more numbers:

    gradients × count | loss × count | 1 for each parameter that has a gradient | count, rows, late, failed

The sum of those vectors is all that a rank needs to take the step of the joined batch. `count` is what
a mean loss divides by, usually the batch's rows. A rank whose rows have run out sends zeros.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_nn.autograd.tensor import Tensor, wrap
from tinygrad_nn.nn import CrossEntropyLoss, NLLLoss
from tinygrad_nn.nn.utils import gradients_to_vector
from tinygrad_nn.staging import jit
from tinygrad_nn.training.epochs import pays_to_compile, warn_not_compiled
from tinygrad_nn.training.job import Job
from tinygrad_nn.training.objective import Objective


class ParallelSteps:
    """Does what `Steps` does, for the batches of all the ranks joined. An epoch has `per_epoch` steps."""

    def __init__(self, job: Job, batch_loss: Objective, per_epoch: int) -> None:
        self.job, self.batch_loss, self.per_epoch = job, batch_loss, per_epoch
        self.tensors, self.buffers = job.tensors(), list(job.model.buffers())
        self.counts = _counts(job)
        self.trained: list[Tensor] = []
        # All ranks or none, since their updates must round alike.
        elements = sum(array.size for array in job.training[: job.batch_size].arrays())
        self.compile = all(job.team.gather(pays_to_compile(job.compile, job.epochs * per_epoch, elements)))
        self.compiled = False

    def run(self, orders: np.ndarray, losses: np.ndarray, start: int, seconds: float, target: float) -> int:
        """As `Steps.run`, but never past the end of an epoch."""
        from mpi4py import MPI

        job, deadline = self.job, time.perf_counter() + seconds
        self._prepare()
        job.team.require_same({"the trained parameters": [parameter.shape for parameter in self.trained]})
        epoch, batch = divmod(start, self.per_epoch)
        tail, error = len(self.trained) + 5, None
        # Inside this loop the others wait in Allreduce, so an error here has to reach them through it.
        while batch < self.per_epoch:
            rows = orders[epoch, batch * job.batch_size : (batch + 1) * job.batch_size]
            vector = None
            if len(rows) and error is None:
                try:
                    vector = self._local(rows)
                except BaseException as raised:
                    error = raised
            if vector is None:
                vector = np.zeros(self.size + tail, self.dtype)
            vector[-2:] = time.perf_counter() > deadline, error is not None
            job.team.comm.Allreduce(MPI.IN_PLACE, vector)
            loss, *present, count, joined, late, failed = vector[-tail:].tolist()
            if failed:
                break
            divisor = 1 if job.summed else count or 1
            try:
                self.update(
                    wrap(vector), wrap(np.asarray(1 / divisor, self.dtype)), tuple(map(bool, present))
                )
            except BaseException as raised:
                error = raised
            losses[epoch] += loss if job.summed else loss / divisor * joined
            batch += 1
            if late or not math.isfinite(loss):
                break
        if error is not None:
            raise error
        self.compiled = all(job.team.gather(self.gradients.compiled and self.update.compiled))
        if batch == self.per_epoch and self.buffers:
            self._average_buffers()
        return epoch * self.per_epoch + batch

    def _prepare(self) -> None:
        """Lay out the vector, again if a callback has frozen or thawed something."""
        trained = [tensor for tensor in self.tensors if tensor.requires_grad]
        if not trained:
            raise ValueError("every parameter is frozen, so there is nothing to train")
        if list(map(id, trained)) != list(map(id, self.trained)):
            self.trained, self.size = trained, sum(parameter.size for parameter in trained)
            self.dtype = np.result_type(np.float32, *{parameter.dtype for parameter in trained})
            halves = _halves(self.batch_loss, self.job.optimizer, trained, self.dtype)
            self.gradients, self.update = (_Half(half, self.compile) for half in halves)

    def _local(self, rows: np.ndarray) -> np.ndarray:
        count = 1 if self.job.summed else len(rows) if self.counts is None else self.counts[rows].sum()
        batch = [np.asarray(count, self.dtype), *self.job.training[rows].arrays()]
        vector = np.require(self.gradients(*map(wrap, batch)).array, requirements=["C", "W"])
        vector[-4:-2] = count, len(rows)
        return vector

    def _average_buffers(self) -> None:
        """Running statistics follow each rank's own rows, and the ranks must end with one model."""
        rows, held = zip(*self.job.team.gather((len(self.job.training), [b.numpy() for b in self.buffers])))
        for buffer, arrays in zip(self.buffers, zip(*held)):
            if not all(np.array_equal(array, arrays[0]) for array in arrays):
                shared = np.average(arrays, axis=0, weights=rows) if buffer.dtype.kind == "f" else arrays[0]
                buffer.array = np.array(shared, buffer.dtype)


def _halves(
    batch_loss: Objective, optimizer: Any, trained: list[Tensor], dtype: np.dtype
) -> tuple[Callable[..., Tensor], Callable[..., None]]:
    def gradients(count: Tensor, *batch: Tensor) -> Any:
        optimizer.zero_grad()
        value = batch_loss(*batch) * count
        value.backward()
        tail = [parameter.grad is not None for parameter in trained] + [0] * 4
        vector = np.concatenate(
            [gradients_to_vector(trained), value.detach().reshape(1), np.array(tail, dtype)]
        )
        for parameter in trained:
            parameter.grad = None
        return vector

    def update(vector: Tensor, scale: Tensor, present: tuple[bool, ...]) -> None:
        start = 0
        for parameter, has_gradient in zip(trained, present):
            if has_gradient:  # an optimiser leaves the others alone, weight decay included
                parameter.grad = vector[start : start + parameter.size].reshape(parameter.shape) * scale
            start += parameter.size
        optimizer.step()
        for parameter in trained:
            parameter.grad = None

    return gradients, update


def _counts(job: Job) -> np.ndarray | None:
    """What each row adds to the divisor of a mean over class labels, where rows do not all add the same."""
    loss, examples = job.loss, job.training
    if not isinstance(loss, CrossEntropyLoss | NLLLoss) or loss.reduction != "mean":
        return None
    if (
        examples.y is None
        or examples.weight is not None
        or (loss.weight is None and loss.ignore_index is None)
    ):
        return None
    if examples.y[:1].shape == job.model.predict(examples[:1].arrays()[0]).shape:  # probabilities
        return None
    labels = examples.y.reshape(len(examples), -1).astype(np.int64)
    weights = 1 if loss.weight is None else loss.weight.numpy().take(labels, mode="clip")
    return np.sum(weights * (labels != loss.ignore_index), axis=1)


class _Half:
    """One half of the step, compiled if that is wanted and possible."""

    def __init__(self, function: Callable[..., Any], compile: bool) -> None:
        self.function, self.jitted = function, jit(function) if compile else None
        self.compiled = False

    def __call__(self, *arguments: Any) -> Any:
        self.compiled = False
        if self.jitted is None:
            return self.function(*arguments)
        try:
            # With the traces as dry runs, a resumed job rounds as an unbroken one does.
            self.compiled = self.jitted.prepare(*arguments) is not None
        except Exception as obstacle:
            self.jitted = None
            result = self.function(*arguments)  # if this goes through, the fault is not in the data
            warn_not_compiled(obstacle)
            return result
        return (self.jitted if self.compiled else self.function)(*arguments)
