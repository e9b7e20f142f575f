"""NumPy's elementwise functions on scalars and vectors, with NumPy's answers at NaN and ±∞.

Nothing here is reordered or contracted, so + − × ÷ and √ give the very bits that NumPy gives.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tinygrad_nn.compiler.llvm.text import BOOL, Function, Value, constant, type_name
from tinygrad_nn.compiler.lower.elementwise import SCALAR_MATHS

#: The instruction for floats, for integers and for booleans.
_BINARY = {
    "add": ("fadd", "add", "or"),
    "subtract": ("fsub", "sub", None),
    "multiply": ("fmul", "mul", "and"),
    "divide": ("fdiv", None, None),
    "bitwise_and": (None, "and", "and"),
    "bitwise_or": (None, "or", "or"),
    "bitwise_xor": (None, "xor", "xor"),
}
_ORDER = {"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"}
_INTRINSICS = ("sqrt", "floor", "ceil", "rint", "trunc", "copysign", "fmuladd")


class Arithmetic:
    """Writes elementwise ops into a function. Python numbers take the dtype of the values beside them."""

    def __init__(self, function: Function) -> None:
        self.f = function

    def __call__(self, op: str, *operands: Any) -> Value:
        given = [x for x in operands if isinstance(x, Value)]
        lanes, dtype = max(x.lanes for x in given), given[-1].dtype
        args = [
            self.f.spread(x, lanes) if isinstance(x, Value) else constant(x, dtype, lanes) for x in operands
        ]
        a, b = args[0], args[-1]
        if op in _BINARY:
            instruction = _BINARY[op]["fib".index(dtype.kind.replace("u", "i"))]
            return self.f.value(f"{instruction} {a}, {b.name}", dtype, lanes)
        if op in _ORDER:
            test = {"f": "fcmp o", "i": "icmp s"}.get(dtype.kind, "icmp u") + _ORDER[op]
            return self.f.value(f"{test} {a}, {b.name}", BOOL, lanes)
        if op in ("equal", "not_equal"):
            test = (("icmp eq", "icmp ne"), ("fcmp oeq", "fcmp une"))[dtype.kind == "f"][op != "equal"]
            return self.f.value(f"{test} {a}, {b.name}", BOOL, lanes)
        if op in _INTRINSICS:
            return self.f.intrinsic(op, *args)
        if op in SCALAR_MATHS:
            return self._each_lane(SCALAR_MATHS[op] + "f" * (dtype.itemsize == 4), args)
        return getattr(self, op)(*args)

    def _each_lane(self, function: str, args: list[Value]) -> Value:
        dtype, lanes = args[0].dtype, args[0].lanes
        scalars = ([self.f.shuffle(arg, None, [lane]) for arg in args] for lane in range(lanes))
        return self.f.gathered(
            [Value(self.f.call(function, type_name(dtype), *xs), dtype) for xs in scalars], lanes
        )

    def convert(self, instruction: str, x: Value, dtype: Any) -> Value:
        dtype = np.dtype(dtype)
        return self.f.value(f"{instruction} {x} to {type_name(dtype, x.lanes)}", dtype, x.lanes)

    def cast(self, x: Value, dtype: np.dtype) -> Value:
        source, widens = x.dtype.kind, dtype.itemsize > x.dtype.itemsize
        if dtype.kind == "b":
            return self("not_equal", x, 0)
        if dtype.kind == "f":
            between_floats = "fpext" if widens else "fptrunc"
            return self.convert({"f": between_floats, "i": "sitofp"}.get(source, "uitofp"), x, dtype)
        if source == "f":  # through a signed integer, so that small negative numbers wrap as in NumPy
            wide = np.int32 if dtype.itemsize < 4 or dtype == np.int32 else np.int64
            whole = self.f.value(f"freeze {self.convert('fptosi', x, wide)}", np.dtype(wide), x.lanes)
            if dtype == np.uint64:
                large = self.f.value(f"freeze {self.convert('fptoui', x, wide)}", whole.dtype, x.lanes)
                whole = self("where", self("less", x, 0), whole, large)
            return self.cast(whole, dtype)
        if source == "b" or widens:
            return self.convert("sext" if source == "i" else "zext", x, dtype)
        return (
            Value(x.name, dtype, x.lanes)
            if dtype.itemsize == x.dtype.itemsize
            else self.convert("trunc", x, dtype)
        )

    def where(self, condition: Value, a: Value, b: Value) -> Value:
        return self.f.value(f"select {condition}, {a}, {b}", a.dtype, a.lanes)

    def _extreme(self, beats: str, a: Value, b: Value) -> Value:
        """Of two equal values NumPy gives the second, which matters if they are 0 and −0."""
        if b.known is not None and b.known == b.known:
            if b.known == 0:
                return self("where", self(f"{beats}_equal", b, a), b, a)
            a, b = b, a
        winner = self("where", self(beats, a, b), a, b)  # this is b if either is NaN
        if a.dtype.kind != "f" or (a.known is not None and a.known == a.known):
            return winner
        return self("where", self.isnan(a), a, winner)

    def maximum(self, a: Value, b: Value) -> Value:
        return self._extreme("greater", a, b)

    def minimum(self, a: Value, b: Value) -> Value:
        return self._extreme("less", a, b)

    def negative(self, x: Value) -> Value:
        return self.f.value(f"fneg {x}", x.dtype, x.lanes) if x.dtype.kind == "f" else self("subtract", 0, x)

    def absolute(self, x: Value) -> Value:
        if x.dtype.kind == "f":
            return self.f.intrinsic("fabs", x)
        return self.maximum(x, self.negative(x)) if x.dtype.kind == "i" else x

    def sign(self, x: Value) -> Value:
        rest = self("where", self("equal", x, 0), 0, x)
        return self("where", self("greater", x, 0), 1, self("where", self("less", x, 0), -1, rest))

    def invert(self, x: Value) -> Value:
        return self("bitwise_xor", x, -1)

    def isnan(self, x: Value) -> Value:
        return self("not_equal", x, x)

    def isinf(self, x: Value) -> Value:
        return self("equal", self.absolute(x), np.inf)

    def isfinite(self, x: Value) -> Value:
        return self("less", self.absolute(x), np.inf)

    def _shift(self, instruction: str, x: Value, count: Value) -> Value:
        shifted = self.f.value(f"{instruction} {x}, {count.name}", x.dtype, x.lanes)
        bits = 8 * x.dtype.itemsize
        if count.known is not None and 0 <= count.known < bits:
            return shifted
        inside = self.f.value(f"icmp ult {count}, {constant(bits, x.dtype, x.lanes).name}", BOOL, x.lanes)
        return self(
            "where", inside, shifted, self("right_shift", x, bits - 1) if instruction == "ashr" else 0
        )

    def left_shift(self, x: Value, count: Value) -> Value:
        return self._shift("shl", x, count)

    def right_shift(self, x: Value, count: Value) -> Value:
        return self._shift("ashr" if x.dtype.kind == "i" else "lshr", x, count)
