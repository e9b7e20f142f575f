"""Moving vectors: loads and stores at any stride and length, and shuffles across registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tinygrad_nn.compiler.llvm.machine import Target
from tinygrad_nn.compiler.llvm.maths import Maths
from tinygrad_nn.compiler.llvm.text import (
    BOOL,
    INDEX,
    Function,
    Value,
    constant,
    suffix,
    type_name,
    vector_of,
)

_BYTE = np.dtype(np.uint8)
#: Up to this stride, loading all that lies between the elements is quicker than picking them one by one.
NEAR = 4


def lanes_for(count: int) -> int:
    """Registers hold a power of two elements."""
    return 1 << (count - 1).bit_length()


class Vectors(Maths):
    """No access touches memory beyond its `count` elements. Lanes past them hold zeros or are ignored."""

    def __init__(self, function: Function, target: Target) -> None:
        super().__init__(function)
        self.target = target

    def at(self, pointer: str, dtype: np.dtype, offset: int | str) -> str:
        if offset == 0:
            return pointer
        return self.f.name(f"getelementptr [{dtype.itemsize} x i8], ptr {pointer}, i64 {offset}")

    def first(self, count: int, lanes: int) -> Value:
        """True in the first `count` lanes."""
        text = vector_of(BOOL, [lane < count for lane in range(lanes)])
        return Value(text[text.index(">") + 2 :], BOOL, lanes)

    def keep_first(self, count: int, new: Value, old: Value) -> Value:
        """The first `count` lanes of `new`, and the others of `old`.

        The mask is read from a variable. Given a constant one, LLVM 22 moves the choice between a / b and 0
        to before the division, which makes NaN.
        """
        dtype, name = np.dtype(np.int32), f"@first.{count}.of.{new.lanes}"
        flags = vector_of(dtype, [-(lane < count) for lane in range(new.lanes)])
        self.f.declarations.add(f"{name} = internal global {flags}")
        return self("where", self("less", self.load(name, dtype, 1, new.lanes, new.lanes), 0), new, old)

    def load(
        self, pointer: str, dtype: np.dtype, stride: int, count: int, lanes: int, reuse: bool = True
    ) -> Value:
        """`count` elements, `stride` apart. With a stride of 0 the result is a scalar."""
        if dtype == BOOL:
            return self.convert("trunc", self.load(pointer, _BYTE, stride, count, lanes, reuse), BOOL)
        if stride == 0 or lanes == 1:
            return self.f.value(f"load {type_name(dtype)}, ptr {pointer}", dtype, reuse=reuse)
        if abs(stride) > NEAR or count == 1:
            places = [self.at(pointer, dtype, lane * stride) for lane in range(count)]
            return self.f.gathered([self.load(place, dtype, 0, 1, 1, reuse) for place in places], lanes)
        if stride != 1:
            span, start = (count - 1) * abs(stride) + 1, min(0, (count - 1) * stride)
            wide = self.load(self.at(pointer, dtype, start), dtype, 1, span, lanes_for(span), reuse)
            return self.f.shuffle(
                wide, None, [k * stride - start if k < count else wide.lanes for k in range(lanes)]
            )
        if self.target.masks and count != lanes_for(count):
            zeros = constant(0, dtype, lanes)
            arguments = (f"ptr {pointer}", "i32 1", self.first(count, lanes), zeros)
            return Value(
                self.f.call(f"llvm.masked.load.{suffix(zeros)}.p0", zeros.type, *arguments, reuse=reuse),
                dtype,
                lanes,
            )
        exact = self.f.value(
            f"load {type_name(dtype, count)}, ptr {pointer}, align {dtype.itemsize}", dtype, count, reuse
        )
        return self.f.shuffle(exact, None, [min(lane, count) for lane in range(lanes)])

    def load_each(
        self, pointer: str, dtype: np.dtype, stride: int, offsets: Value, count: int, reuse: bool
    ) -> Value:
        """`count` elements, each moved on by its own offset."""
        places = (self.at(pointer, dtype, lane * stride) for lane in range(count))
        moved = (
            self.at(place, dtype, self.f.shuffle(offsets, None, [lane]).name)
            for lane, place in enumerate(places)
        )
        assert offsets.dtype == INDEX
        return self.f.gathered([self.load(place, dtype, 0, 1, 1, reuse) for place in moved], offsets.lanes)

    def store(self, value: Value, pointer: str, stride: int, count: int) -> None:
        if value.dtype == BOOL:
            value = self.cast(value, _BYTE)
        if value.lanes == 1:
            value = self.f.spread(value, lanes_for(count))
        if stride != 1 or count == 1:
            for lane in range(count):
                place = self.at(pointer, value.dtype, lane * stride)
                self.f.do(f"store {self.f.shuffle(value, None, [lane])}, ptr {place}")
        elif self.target.masks and count != lanes_for(count):
            mask = self.first(count, value.lanes)
            self.f.call(
                f"llvm.masked.store.{suffix(value)}.p0", "void", value, f"ptr {pointer}", "i32 1", mask
            )
        else:
            exact = self.f.shuffle(value, None, range(count))
            self.f.do(f"store {exact}, ptr {pointer}, align {value.dtype.itemsize}")

    def _unzip(self, a: Value, b: Value | None) -> tuple[Value, Value]:
        """The even lanes and the odd lanes of `a` followed by `b`."""
        total = a.lanes if b is None else 2 * a.lanes
        return self.f.shuffle(a, b, range(0, total, 2)), self.f.shuffle(a, b, range(1, total, 2))

    def transposed(self, rows: Sequence[Value]) -> list[Value]:
        """The columns of a square of vectors."""
        vectors = list(rows)
        for _ in range(len(rows).bit_length() - 1):
            evens, odds = zip(*map(self._unzip, vectors[::2], vectors[1::2]))
            vectors = [*evens, *odds]
        return vectors

    def totals(self, vectors: Sequence[Value], combine: Callable[[Value, Value], Value]) -> Value:
        """One vector whose lane k combines all the lanes of `vectors[k]`."""
        lanes = lanes_for(len(vectors))
        level = [*vectors, *[vectors[-1]] * (lanes - len(vectors))]
        while len(level) > 1:
            level = [combine(*self._unzip(a, b)) for a, b in zip(level[::2], level[1::2])]
        (total,) = level
        while total.lanes > lanes:
            total = combine(*self._unzip(total, None))
        return total
