"""exp, log and tanh as short runs of vector instructions. LLVM would call the C library for each lane.

Each reduces its argument to a narrow range and sums a Taylor series there. They stay within 4 ulp.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygrad_nn.compiler.llvm.elementwise import Arithmetic
from tinygrad_nn.compiler.llvm.text import Value, constant

#: ln 2 in two parts, the first so short that multiplying it by an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094172321e-6


class Maths(Arithmetic):
    def _polynomial(self, x: Value, coefficients: Sequence[float]) -> Value:
        """Estrin's scheme, whose chain of dependent steps is shorter than Horner's."""
        terms: list[Any] = list(coefficients)
        while len(terms) > 1:
            pairs = [self("fmuladd", x, high, low) for low, high in zip(terms[::2], terms[1::2])]
            terms, x = pairs + terms[2 * len(pairs) :], self("multiply", x, x)
        return terms[0]

    def _bits(self, x: Value) -> Value:
        return self.convert("bitcast", x, f"i{x.dtype.itemsize}")

    def _power_of_two(self, n: Value, dtype: np.dtype) -> Value:
        info = np.finfo(dtype)
        return self.convert("bitcast", self("left_shift", self("add", n, info.maxexp - 1), info.nmant), dtype)

    def _reduced(self, x: Value, lowest: float) -> tuple[Value, Value, Value]:
        """Whole n, small r and s with exp(x) = 2ⁿ (1 + r + r²s)."""
        info = np.finfo(x.dtype)
        x = self("minimum", self("maximum", x, lowest), (info.maxexp + 0.3) * math.log(2))
        rounder = constant(1.5 * 2.0**info.nmant, x.dtype)  # a sum of this size has no fraction
        rounded = self("fmuladd", x, 1 / math.log(2), rounder)
        n = self("subtract", rounded, rounder)
        r = self("fmuladd", n, -_LN2_LOW, self("fmuladd", n, -_LN2_HIGH, x))
        series = self._polynomial(r, [1 / math.factorial(k) for k in range(2, 8 if info.bits == 32 else 14)])
        whole = self("subtract", self._bits(rounded), self._bits(rounder))
        return whole, r, series

    def exp(self, x: Value) -> Value:
        info = np.finfo(x.dtype)
        n, r, s = self._reduced(x, (info.minexp - info.nmant - 2) * math.log(2))
        half = self("right_shift", n, 1)  # 2ⁿ itself may be out of range when the result is not
        first, second = (self._power_of_two(k, x.dtype) for k in (half, self("subtract", n, half)))
        square = self("multiply", self("multiply", r, r), first)
        return self("multiply", self("fmuladd", square, s, self("fmuladd", first, r, first)), second)

    def _less_one(self, x: Value, lowest: float) -> tuple[Value, Value]:
        """Whole n and small p with exp(x) = 2ⁿ (1 + p)."""
        n, r, s = self._reduced(x, lowest)
        return n, self("fmuladd", self("multiply", r, r), s, r)

    def expm1(self, x: Value) -> Value:
        n, p = self._less_one(x, -40)
        half = self._power_of_two(self("subtract", n, 1), x.dtype)
        result = self("multiply", self("fmuladd", half, p, self("subtract", half, 0.5)), 2)
        return self("where", self("less", self.absolute(x), 1e-20), x, result)

    def tanh(self, x: Value) -> Value:
        n, p = self._less_one(self("minimum", self("multiply", self.absolute(x), 2), 40), 0)
        scale = self._power_of_two(n, x.dtype)
        e = self("fmuladd", scale, p, self("subtract", scale, 1))  # exp(2|x|) − 1
        return self("copysign", self("divide", e, self("add", e, 2)), x)

    def log(self, x: Value) -> Value:
        info = np.finfo(x.dtype)
        denormal = self("less", x, info.tiny)
        bits = self._bits(self("where", denormal, self("multiply", x, 2.0**info.nmant), x))
        # x = 2ⁿ (1 + f), with 1 + f between √½ and √2
        n = self("right_shift", self("subtract", bits, self._bits(constant(0.5**0.5, x.dtype))), info.nmant)
        mantissa = self.convert("bitcast", self("subtract", bits, self("left_shift", n, info.nmant)), x.dtype)
        f = self("subtract", mantissa, 1)
        n = self.cast(
            self.cast(self("where", denormal, self("subtract", n, info.nmant), n), np.dtype("i4")), x.dtype
        )
        # log(1 + f) = 2 atanh(s), with s = f / (2 + f)
        s = self("divide", f, self("add", f, 2))
        z = self("multiply", s, s)
        series = self._polynomial(z, [2 / k for k in range(3, 11 if info.bits == 32 else 23, 2)])
        small = self(
            "fmuladd", s, self("fmuladd", z, series, self.negative(f)), self("multiply", n, _LN2_LOW)
        )
        result = self("fmuladd", n, _LN2_HIGH, self("add", f, small))
        special = self("where", self("equal", x, 0), -np.inf, self("where", self("less", x, 0), np.nan, x))
        return self(
            "where", self("bitwise_and", self("greater", x, 0), self("less", x, np.inf)), result, special
        )

    def log1p(self, x: Value) -> Value:
        total = self("add", x, 1)
        lost = self("divide", self("subtract", x, self("subtract", total, 1)), total)  # what rounding took
        result = self("add", self.log(total), self("where", self.isnan(lost), 0, lost))
        return self("where", self("equal", total, 1), x, result)
