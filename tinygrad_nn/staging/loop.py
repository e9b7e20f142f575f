"""Running a step on batch after batch without coming back to Python."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from tinygrad_nn.autograd.tensor import wrap
from tinygrad_nn.compiler.blas import undisturbed
from tinygrad_nn.compiler.llvm.driver import Stage, Stream, driver
from tinygrad_nn.compiler.trace import TraceError
from tinygrad_nn.staging.jit import Jit
from tinygrad_nn.staging.variant import Variant


class Loop:
    """Runs `step(*batch)`, which returns a float64 scalar, on rows of C-contiguous `data`."""

    def __init__(self, step: Jit, data: Sequence[np.ndarray], batch_size: int) -> None:
        self._step, self._data, self._batch_size = step, data, batch_size
        self._samples: dict[int, list[Any]] = {}
        self._variants: list[Variant] = []
        self._stages: Any = None

    def setting_up(self) -> AbstractContextManager[Any]:
        """For the traces, and any step in Python, that come before the first native one."""
        if self._variants or sum(array[: self._batch_size].size for array in self._data) < 2000:
            return nullcontext()
        return undisturbed()

    def prepare(self, order: np.ndarray) -> bool:
        """Get ready for epochs as long as this one. False means that one step must be made in Python first.

        The traces are dry runs, so that machine code makes all the steps however a job is cut up.
        """
        full, rest = divmod(len(order), self._batch_size)
        variants = []
        for size in [self._batch_size] * bool(full) + [rest] * bool(rest):
            if size not in self._samples:
                self._samples[size] = [wrap(array[order[:size]]) for array in self._data]
            variant = self._step.prepare(*self._samples[size])
            if variant is None:
                return False
            if not variant.repeatable:
                raise TraceError("cannot compile the step: its Python code takes another path each time")
            variants.append(variant)
        with self._step.lock:
            self._runners = [variant.settle() for variant in variants]
        if variants != self._variants:
            self._variants = variants
            self._stages = (Stage * len(variants))(*map(self._stage, variants))
        self._full, self._batches = full or 1, full + bool(rest)
        return True

    def _stage(self, variant: Variant) -> Stage:
        assert variant.runner is not None
        streams = [
            Stream(
                source.ctypes.data, batch.ctypes.data, source[:1].nbytes, variant.runner.entry_address(batch)
            )
            for source, batch in zip(self._data, variant.arguments)
        ]
        runner, (loss,), rows = variant.runner, variant.results, len(variant.arguments[0])
        listed = (Stream * len(streams))(*streams)
        tasks = (
            1 if runner.pace is None else min(rows, sum(batch.nbytes for batch in variant.arguments) >> 14)
        )
        addresses = (runner.executable.address, runner.table_address, loss.ctypes.data)
        return Stage(*addresses, rows, listed, len(streams), tasks)

    def run(self, orders: np.ndarray, losses: np.ndarray, start: int, steps: int, target: float) -> int:
        """Make up to so many steps, as `Steps.run` describes, and return how many were made."""
        assert orders.dtype == np.int64 and orders[0].flags.c_contiguous and losses.flags.c_contiguous
        pace, began = self._runners[0].pace, time.perf_counter()
        for runner in self._runners:
            if pace is not None and runner.pace is not None:
                runner.follow(pace.plan)
        where = (orders.ctypes.data, orders.strides[0], losses.ctypes.data)
        with self._step.lock:
            try:
                made = driver()(
                    ctypes.addressof(self._stages), self._full, self._batches, *where, start, steps, target
                )
            finally:
                for variant in self._variants:
                    variant.store()
        if made < 0:
            self._runners[(start + ~made) % self._batches >= self._full].raise_error()
        if pace is not None:
            pace.record(time.perf_counter() - began, made)
        return made
