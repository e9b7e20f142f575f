"""Running machine code on buffers."""

from __future__ import annotations

import ctypes
import itertools
import math
import time
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Shape, leaves, map_nested
from tinygrad_nn.compiler.blas import allowed_threads
from tinygrad_nn.compiler.ir import View
from tinygrad_nn.compiler.llvm import threads
from tinygrad_nn.compiler.llvm.module import Header
from tinygrad_nn.compiler.memory import ALIGNMENT
from tinygrad_nn.compiler.pace import Pace, Plan
from tinygrad_nn.compiler.pipeline import Executable
from tinygrad_nn.compiler.trace import Symbol, TraceError

_Step = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)
_Callback = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int64)
_staggers = itertools.cycle(range(0, 4096, 5 * ALIGNMENT))


class _Memory(np.ndarray):
    """Owns a buffer's bytes. Being of another type, it makes views refer to the buffer and not to it."""


def allocate(shape: Shape, dtype: Any) -> np.ndarray:
    """An aligned array, whose reference count also counts its views."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    # Large arrays that are read side by side should not share cache sets.
    stagger = next(_staggers) if size > 4096 else 0
    memory = _Memory((size + stagger + ALIGNMENT,), np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % ALIGNMENT + stagger)


class Buffer:
    """A contiguous array that programs read or write, and that can be swapped for another between runs."""

    __slots__ = ("_entries", "array")

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self._entries: list[tuple[weakref.ref[np.ndarray], int]] = []

    @classmethod
    def new(cls, shape: Shape, dtype: Any) -> Buffer:
        return cls(allocate(shape, dtype))

    def renew(self, shape: Shape, dtype: Any) -> None:
        self.swap(allocate(shape, dtype))

    def enter(self, table: np.ndarray, index: int) -> None:
        self._entries = [entry for entry in self._entries if entry[0]() is not None]
        self._entries.append((weakref.ref(table), index))
        table[index] = self.array.ctypes.data

    def swap(self, array: np.ndarray) -> None:
        self.array, address = array, array.ctypes.data
        for reference, index in self._entries:
            if (table := reference()) is not None:
                table[index] = address


class Runner:
    """An executable with a buffer for each input, then one for each output that overwrites none."""

    def __init__(self, executable: Executable, buffers: Sequence[Buffer], threaded: bool = True) -> None:
        self.executable, layout = executable, executable.layout
        constants = [np.frombuffer(data, np.uint8) for data in layout.constants.values()]
        self._buffers = [Buffer.new((layout.arena_bytes,), np.uint8), *buffers, *map(Buffer, constants)]
        self._table = np.zeros(Header.BUFFERS + len(self._buffers), np.uintp)
        for index, buffer in enumerate(self._buffers, Header.BUFFERS):
            buffer.enter(self._table, index)
        self._panels = allocate(
            (executable.panel_bytes * (threads.MOST_THREADS if executable.threaded else 1),), np.uint8
        )
        self._table[Header.PANELS], self._table[Header.PANEL_BYTES] = (
            self._panels.ctypes.data,
            executable.panel_bytes,
        )
        self._error: BaseException | None = None
        if executable.calls:
            method = weakref.WeakMethod(self._call_numpy)
            self._callback = _Callback(lambda number: method()(number))  # type: ignore[misc]
            self._table[Header.CALL_NUMPY] = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        if executable.threaded:
            self._table[Header.SHARE] = threads.pool().share
        self.table_address: int = self._table.ctypes.data
        self._step, self._argument = _Step(executable.address), ctypes.c_void_p(self.table_address)
        self.pace = Pace() if threaded and executable.threaded else None
        self._allowed, self._allowed_until = 1, 0.0

    def __call__(self) -> None:
        if self.pace is None:
            status = self._step(self._argument)
        else:
            began = self.follow(self.pace.plan)
            status = self._step(self._argument)
            self.pace.record(time.perf_counter() - began, 1)
        if status != 1:
            self.raise_error()

    def follow(self, plan: Plan) -> float:
        """Get the threads ready for a run under this plan, and return the time."""
        now = time.perf_counter()
        if now > self._allowed_until:  # asking takes longer than a small step
            self._allowed, self._allowed_until = min(allowed_threads(), threads.MOST_THREADS), now + 0.001
        count = 1 if plan is Plan.ALONE else self._allowed
        self._table[Header.THREADS_FOR_LARGE] = count
        self._table[Header.THREADS_FOR_SMALL] = count if plan is Plan.SHARE_ALL else 1
        threads.pool().wake(count)
        return now

    def entry_address(self, array: np.ndarray) -> int:
        """Where in the table the machine code looks for this buffer's address."""
        index = next(k for k, buffer in enumerate(self._buffers, Header.BUFFERS) if buffer.array is array)
        return self.table_address + index * self._table.itemsize

    def raise_error(self) -> None:
        """Raise what a call to NumPy raised."""
        error, self._error = self._error, None
        raise error or KeyboardInterrupt  # a signal can strike before the callback's `try`

    def _array(self, view: View) -> np.ndarray:
        if view.scalar is not None:
            return np.broadcast_to(view.scalar, view.shape)
        if not view.size:
            return np.empty(view.shape, view.dtype)
        buffer, start = self.executable.layout.addresses[view.node]
        # The table says where the buffer is now: `fit` points it at rows of the data without telling us.
        length, size = self._buffers[buffer].array.nbytes, view.dtype.itemsize
        memory = (ctypes.c_char * length).from_address(int(self._table[Header.BUFFERS + buffer]))
        strides = [stride * size for stride in view.strides]
        return np.ndarray(view.shape, view.dtype, memoryview(memory), start + view.offset * size, strides)

    def _call_numpy(self, number: int) -> int:
        kernel = self.executable.calls[number]
        call, operands = kernel.nodes[0].attr, kernel.nodes[0].operands

        def argument(item: Any) -> Any:
            if not isinstance(item, Symbol):
                return item
            array = self._array(operands[item.index])
            return array.item() if item.number else array

        try:
            args, kwargs = map_nested(argument, call.arguments)
            with np.errstate(all="ignore"):
                results = [x for x in leaves(call.function(*args, **kwargs)) if x is not None]
            if [np.shape(result) for result in results] != [symbol.shape for symbol in call.results]:
                raise TraceError(f"cannot compile {call.line}: this result's shape depends on values")
            for node in kernel.stored:
                self._array(View.whole(node, call.results[node.attr].shape))[...] = results[node.attr]
        except BaseException as error:
            self._error = error
            return 0
        return 1
