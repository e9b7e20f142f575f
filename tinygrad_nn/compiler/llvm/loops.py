"""One LLVM function for a nest, following its tiling."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinygrad_nn.compiler.ir import dense_strides
from tinygrad_nn.compiler.llvm.machine import Target
from tinygrad_nn.compiler.llvm.text import Function, Value, constant
from tinygrad_nn.compiler.llvm.tiling import Tiling, is_slow
from tinygrad_nn.compiler.llvm.vectors import Vectors, lanes_for
from tinygrad_nn.compiler.nest import Instruction, Nest

#: Code that is repeated up to this many instructions is written out, not looped over.
_UNROLLED = 48
#: An array of more bytes than this is probably not in a near cache.
_FAR = 128 << 10


class Span(NamedTuple):
    """`length` elements along an axis, from `start` plus the loop counters on."""

    counters: tuple[str, ...]
    start: int
    length: int

    def cut(self, step: int) -> list[Span]:
        return [
            Span(self.counters, self.start + k, min(step, self.length - k))
            for k in range(0, self.length, step)
        ]


Box = dict[int, Span]


@dataclass(frozen=True)
class Panel:
    """Where a packed operand lies, and the function that fills it for a tile of each width."""

    strides: tuple[int, ...]
    fill: dict[int, str]


class Loops(Vectors):
    """The function takes the nest's pointers, a panel and, if an axis is `shared`, which tiles to do."""

    def __init__(
        self,
        function: Function,
        target: Target,
        nest: Nest,
        tiling: Tiling,
        panel: Panel | None,
        shared: int | None,
    ) -> None:
        super().__init__(function, target)
        self.nest, self.tiling, self.panel, self.shared = nest, tiling, panel, shared
        self.written = {i.pointer for i in nest.code if i.op in ("store", "accumulate")}
        #: The axes along which each instruction's result changes.
        self.axes: list[set[int]] = []
        for instruction in nest.code:
            own = {axis for axis, stride in enumerate(instruction.strides) if stride}
            self.axes.append(own.union(*[self.axes[arg] for arg in instruction.args]))
        self.panel_start: Box = {}

    def write(self) -> None:
        for box in self._boxes(self.tiling.order, {}, []):
            if self.nest.reduction is not None:
                self._reduce(self.nest.reduction, box)
            elif self.tiling.transposing is not None:
                self._transpose(self.tiling.transposing, box)
            else:
                self._run(range(len(self.nest.code)), box, self.tiling.vector, {})
        self.f.do("ret void")

    # Loops

    def _boxes(self, axes: Sequence[int], box: Box, carried: list[Value]) -> Iterator[Box]:
        """Open loops over the tiles of these axes. Each box yielded stands for all the turns of its loops."""
        if not axes:
            yield box
            return
        self._hoist(box)
        axis = axes[0]
        whole, step = Span((), 0, self.nest.shape[axis]), self.tiling.tile[axis]
        turns = math.prod(-(-self.nest.shape[k] // self.tiling.tile[k]) for k in axes)
        if axis == self.shared:
            spans = self._shared_spans(whole, step)
        else:
            small = self.nest.reduction is None or axis >= self.nest.outer or math.prod(self.nest.shape) <= 16
            unrolled = small and turns * self._size(box) <= _UNROLLED
            spans = self._spans(whole, step, carried, unrolled, self.tiling.backwards and not box)
        for span in spans:
            if self.panel is not None and axis == self.tiling.vector:
                self._pack(self.panel, box | {axis: span})
            yield from self._boxes(axes[1:], box | {axis: span}, carried)

    def _size(self, box: Box) -> int:
        """About how many instructions the innermost loop's body has."""
        if self.nest.reduction is None:
            return len(self.nest.code) * (8 if self.tiling.transposing is not None else 1)
        return (self.nest.reduction + 1) * len(self._points(box, self.tiling.vector, self.tiling.lanes))

    def _spans(
        self, span: Span, step: int, carried: list[Value], unrolled: bool, backwards: bool = False
    ) -> Iterator[Span]:
        full = span.length - span.length % step
        if unrolled or full <= step:
            yield from span.cut(step)
            return
        with self.f.loop(0, full, step, carried) as counter:
            if backwards:
                counter = self.f.name(f"sub nsw i64 {full - step}, {counter}")
            yield Span((*span.counters, counter), span.start, step)
        if full < span.length:
            yield Span(span.counters, span.start + full, span.length - full)

    def _shared_spans(self, span: Span, step: int) -> Iterator[Span]:
        tiles, rest = divmod(span.length, step)
        start = self.f.name(f"mul i64 %begin, {step}")
        last = self.f.call("llvm.umin.i64", "i64", "i64 %end", f"i64 {tiles}")
        stop = self.f.name(f"mul i64 {last}, {step}")
        with (
            self.f.when(self.f.name(f"icmp ult i64 {start}, {stop}")),
            self.f.loop(start, stop, step, []) as counter,
        ):
            yield Span((counter,), 0, step)
        if rest:
            with self.f.when(self.f.name(f"icmp ugt i64 %end, {tiles}")):
                yield Span((), tiles * step, rest)

    @staticmethod
    def _points(box: Box, vector: int, lanes: int) -> list[Box]:
        """The box cut into vectors."""
        axes = sorted(box, key=lambda axis: (axis == vector, axis))
        cuts = [box[axis].cut(lanes if axis == vector else 1) for axis in axes]
        return [dict(zip(axes, spans)) for spans in itertools.product(*cuts)]

    # Instructions

    def _address(self, pointer: str, dtype: np.dtype, strides: Sequence[int], box: Box, origin: Box) -> str:
        """Where the box starts in an array whose first element is at `origin`."""
        offset = 0
        for axis, span in box.items():
            zero = origin.get(axis, Span((), 0, 0))
            offset += (span.start - zero.start) * strides[axis]
            for counter in span.counters[len(zero.counters) :] if strides[axis] else ():
                pointer = self.at(pointer, dtype, self.f.name(f"mul nsw i64 {counter}, {strides[axis]}"))
        return self.at(pointer, dtype, offset)

    def _place(self, instruction: Instruction, box: Box) -> str:
        return self._address(f"%p{instruction.pointer}", instruction.dtype, instruction.strides, box, {})

    def _hoist(self, box: Box) -> None:
        """Compute now what is the same for all that is inside these loops. It will be found again there."""
        fixed = {axis for axis, span in box.items() if span.length == 1 and axis != self.tiling.vector}
        values: dict[int, Value] = {}
        for k, instruction in enumerate(self.nest.code):
            pure = instruction.op != "reduce" and instruction.pointer not in self.written
            if (
                pure
                and k != self.tiling.packed
                and self.axes[k] <= fixed
                and values.keys() >= set(instruction.args)
            ):
                values[k] = self._compute(k, [values[arg] for arg in instruction.args], box, None, 1)

    def _run(
        self, positions: range, box: Box, vector: int, values: dict[int, Value], lanes: int | None = None
    ) -> dict[int, Value]:
        """Run these instructions, and the earlier ones that they need, for one vector."""
        lanes = lanes or lanes_for(box[vector].length)

        def value(k: int) -> Value:
            if k not in values:
                values[k] = self._compute(
                    k, [value(arg) for arg in self.nest.code[k].args], box, vector, lanes
                )
            return values[k]

        for k in positions:
            value(k)
        return values

    def _compute(self, position: int, args: list[Value], box: Box, vector: int | None, lanes: int) -> Value:
        instruction = self.nest.code[position]
        op, dtype = instruction.op, instruction.dtype
        if op == "constant":
            assert isinstance(instruction.attr, bytes)
            return constant(np.frombuffer(instruction.attr, dtype)[0], dtype)
        if instruction.pointer is None:
            return self.cast(args[0], dtype) if op == "cast" else self(op, *args)
        stride, count = (0, 1) if vector is None else (instruction.strides[vector], box[vector].length)
        if position == self.tiling.packed:
            assert self.panel is not None
            return self.load(
                self._address("%panel", dtype, self.panel.strides, box, self.panel_start),
                dtype,
                1,
                count,
                lanes,
            )
        place, reuse = self._place(instruction, box), instruction.pointer not in self.written
        offsets = args if op == "load" else args[1:]
        if offsets and offsets[0].lanes > 1:
            return self.load_each(place, dtype, stride, offsets[0], count, reuse)
        if offsets:
            place = self.at(place, dtype, offsets[0].name)
        if op == "load":
            return self.load(place, dtype, stride, count, lanes, reuse)
        value = (
            args[0]
            if op == "store"
            else self("add", self.load(place, dtype, stride, count, lanes, reuse), args[0])
        )
        self.store(value, place, stride, count)
        return value

    def _transpose(self, down: int, box: Box) -> None:
        (source, destination), along, side = self.nest.code, self.tiling.vector, self.tiling.lanes
        rows = [
            self.load(self._place(source, box | {along: span}), source.dtype, 1, box[down].length, side)
            for span in box[along].cut(1)
        ]
        columns = self.transposed(rows + [constant(0, source.dtype, side)] * (side - len(rows)))
        for span, column in zip(box[down].cut(1), columns):
            self.store(column, self._place(destination, box | {down: span}), 1, len(rows))

    # Reductions

    def _pack(self, panel: Panel, box: Box) -> None:
        assert self.tiling.packed is not None
        source = self._place(self.nest.code[self.tiling.packed], box)
        self.f.do(
            f"call void @{panel.fill[box[self.tiling.vector].length]}(ptr {source}, ptr %panel, ptr null)"
        )
        self.panel_start = box

    def _reduce(self, at: int, box: Box) -> None:
        reduction, vector, lanes = self.nest.code[at], self.tiling.vector, self.tiling.lanes
        combine, along = str(reduction.attr), vector >= self.nest.outer
        results = self._points(box, vector, lanes)
        # Along a reduced axis, each result has one accumulator for each vector of the tile.
        parts = -(-self.tiling.tile[vector] // lanes) if along else 1
        widths = [lanes if along else lanes_for(point[vector].length) for point in results]
        start = _identity(combine, reduction.dtype)
        sums = [constant(start, reduction.dtype, width) for width in widths for _ in range(parts)]
        self._prefetch(at, box)
        for inner in self._boxes(range(self.nest.outer, len(self.nest.shape)), box, sums):
            steps = self._points(
                {axis: span for axis, span in inner.items() if axis not in box}, vector, lanes
            )
            for (part, step), (k, result) in itertools.product(enumerate(steps), enumerate(results)):
                point, old = result | step, sums[k * parts + part]
                values = self._run(range(at), point, vector, {}, old.lanes)
                terms = [values[arg] for arg in reduction.args]
                if len(terms) == 2 and reduction.dtype.kind == "f":
                    new = self("fmuladd", *terms, old)
                else:
                    new = self(combine, terms[0] if len(terms) == 1 else self("multiply", *terms), old)
                # Lanes past the end were loaded as zeros, and the product of two such adds nothing.
                harmless = len(terms) == 2 and all(term.lanes == lanes for term in terms)
                if along and point[vector].length < lanes and not harmless:
                    new = self.keep_first(point[vector].length, new, old)
                sums[k * parts + part] = new
        if along:
            for part in range(1, parts):
                sums[::parts] = [self(combine, a, b) for a, b in zip(sums[::parts], sums[part::parts])]
            sums = self._added_up(box, sums[::parts], combine)
        self._finish(at, box, sums)

    def _prefetch(self, at: int, box: Box) -> None:
        """Ask now for the tile's part of the large arrays that are read or written after the reduction."""
        across, outer = self.tiling.across, self.nest.shape[: self.nest.outer]
        arrays = {
            i.pointer: i for i in self.nest.code[at + 1 :] if i.pointer is not None and i.op != "accumulate"
        }
        for array in arrays.values():
            size = math.prod(n for n, stride in zip(outer, array.strides) if stride) * array.dtype.itemsize
            if size > _FAR and array.strides[across] == 1 and not array.args[1:]:
                for point in self._points(box, across, 64 // array.dtype.itemsize):
                    self.f.call(
                        "llvm.prefetch.p0",
                        "void",
                        f"ptr {self._place(array, point)}",
                        "i32 0",
                        "i32 2",
                        "i32 1",
                    )

    def _added_up(self, box: Box, sums: list[Value], combine: str) -> list[Value]:
        """From one vector for each result to vectors of results."""
        count = box[self.tiling.across].length
        return [
            self.totals(sums[k : k + count], lambda a, b: self(combine, a, b))
            for k in range(0, len(sums), count)
        ]

    def _finish(self, at: int, box: Box, sums: list[Value]) -> None:
        """Run the code after the reduction. If that is long, the sums wait on the stack while it loops."""
        after, across, lanes = range(at + 1, len(self.nest.code)), self.tiling.across, self.tiling.lanes
        points = self._points(box, across, lanes)
        heavy = sum(12 if self.nest.code[k].op in _LONG else 1 for k in after)
        if len(points) == 1 or len(points) * heavy <= 2 * _UNROLLED:
            for point, total in zip(points, sums):
                self._run(after, point, across, {at: total})
            return
        dtype, axes = self.nest.code[at].dtype, list(points[0])
        shape = [lanes_for(box[axis].length) if axis == across else box[axis].length for axis in axes]
        stack = self.f.stack(math.prod(shape) * dtype.itemsize)
        strides = [stride for _, stride in sorted(zip(axes, dense_strides(tuple(shape))))]
        for point, total in zip(points, sums):
            self.store(total, self._address(stack, dtype, strides, point, box), 1, total.lanes)

        step = lanes * (self.target.registers // 8 if is_slow(self.nest.code[at:]) else 1)

        def walk(axes: Sequence[int], point: Box) -> None:
            if axes:
                for span in self._spans(box[axes[0]], step if axes[0] == across else 1, [], False):
                    walk(axes[1:], point | {axes[0]: span})
            else:
                width = lanes_for(point[across].length)
                total = self.load(
                    self._address(stack, dtype, strides, point, box), dtype, 1, width, width, False
                )
                self._run(after, point, across, {at: total})

        walk(axes, box)


_LONG = ("exp", "expm1", "log", "log1p", "tanh", "power", "sin", "cos")


def _identity(combine: str, dtype: np.dtype) -> float:
    """What a reduction starts from."""
    if combine not in ("maximum", "minimum"):
        return int(combine in ("multiply", "bitwise_and"))
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if combine == "maximum" else np.iinfo(dtype).max
    if dtype.kind == "b":
        return combine == "minimum"
    return -np.inf if combine == "maximum" else np.inf
