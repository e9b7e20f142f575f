"""Rules for ufuncs, `where` and conversions."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from tinygrad_nn.compiler.build import Builder
from tinygrad_nn.compiler.ir import View
from tinygrad_nn.compiler.lower.indexing import lower_check
from tinygrad_nn.compiler.lower.rules import (
    RULES,
    Operand,
    rule_for,
    view_of,
)
from tinygrad_nn.compiler.trace import Symbol, as_number

_COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
#: Functions that the C library computes one element at a time. On large arrays NumPy's are faster.
SCALAR_MATHS = {"sin": "sin", "cos": "cos", "tan": "tan", "sinh": "sinh", "cosh": "cosh", "power": "pow"}
SCALAR_MATHS |= {"arcsin": "asin", "arccos": "acos", "arctan": "atan", "arctan2": "atan2", "hypot": "hypot"}
_SCALAR_MATHS_LIMIT = 1024
#: The ufuncs that become machine code, each with the kinds of dtype for which it does.
_NATIVE = {
    **dict.fromkeys([*_COMPARISONS, "add", "multiply", "maximum", "minimum", "absolute"], "biuf"),
    **dict.fromkeys(["subtract", "negative", "sign"], "iuf"),
    **dict.fromkeys(["bitwise_and", "bitwise_or", "bitwise_xor", "invert"], "biu"),
    **dict.fromkeys(["left_shift", "right_shift"], "iu"),
    **dict.fromkeys(
        ["divide", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "copysign", *SCALAR_MATHS], "f"
    ),
    **dict.fromkeys(["floor", "ceil", "rint", "trunc", "isnan", "isinf", "isfinite"], "f"),
}
_LOGICAL = {"logical_and": "bitwise_and", "logical_or": "bitwise_or", "logical_xor": "bitwise_xor"}
_LOGICAL |= {"logical_not": "invert"}


def lower_ufunc(ufunc: np.ufunc, b: Builder, result: Symbol, *args: Any) -> View | None:
    name = ufunc.__name__
    if name in _LOGICAL:
        return b.apply(_LOGICAL[name], *[view_of(b, arg, bool) for arg in args])
    *dtypes, _ = ufunc.resolve_dtypes((*[_promotes_as(b, arg) for arg in args], None))
    if len(set(dtypes)) > 1 or dtypes[0] == np.float16 or ufunc.signature:
        return None
    if (
        dtypes[0].kind in "iu"
        and dtypes[0] != np.int64
        and any(getattr(arg, "number", False) for arg in args)
    ):
        return None  # the number may not fit
    views = [view_of(b, arg, dtypes[0]) for arg in args]
    if name in ("square", "reciprocal") and (name == "square" or result.dtype.kind == "f"):
        name, views = "power", [*views, b.constant(2 if name == "square" else -1, result.dtype)]
    if name == "power" and views[1].scalar in (1, 2, 3, 4, 0.5, -1):
        return b.apply(name, *views)
    too_large = name in SCALAR_MATHS and math.prod(result.shape) > _SCALAR_MATHS_LIMIT
    if dtypes[0].kind not in _NATIVE.get(name, "") or too_large:
        return None
    return b.apply(name, *views, dtype=result.dtype)


def _promotes_as(b: Builder, arg: Any) -> Any:
    """The dtype of an array, or the type of a Python number, which gives way to an array's dtype."""
    if type(arg) in (int, float):
        return type(arg)
    dtype = view_of(b, arg).dtype
    return {"i": int, "f": float}.get(dtype.kind, dtype) if getattr(arg, "number", False) else dtype


def _on_numbers(ufunc: np.ufunc, b: Builder, result: Symbol, *args: Any) -> View | None:
    """Python's arithmetic, in which booleans count as integers."""
    dtype = np.result_type(np.int64, result.dtype, *[view_of(b, arg).dtype for arg in args])
    if result.dtype.kind == "i" and ufunc in (np.add, np.subtract, np.multiply, np.power):
        rough = b.apply(ufunc.__name__, *[view_of(b, arg, np.float64) for arg in args])
        fits = b.apply("less", b.apply("absolute", rough), b.constant(9.2e18), dtype=bool)
        lower_check(
            b, "", Operand(fits), "a Python int in compiled code has outgrown 64 bits", None, OverflowError
        )
    return lower_ufunc(ufunc, b, result, *[Operand(view_of(b, arg, dtype)) for arg in args])


_OPERATORS = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"}
_OPERATORS |= {
    "neg": "negative",
    "abs": "absolute",
    **dict(zip(["eq", "ne", "lt", "le", "gt", "ge"], _COMPARISONS)),
}
for _operator, _name in _OPERATORS.items():
    RULES[getattr(operator, _operator)] = functools.partial(_on_numbers, getattr(np, _name))


@rule_for(np.where)
def _where(b: Builder, result: Symbol, condition: Any, *choices: Any) -> View:
    return b.apply(
        "where", view_of(b, condition, bool), *[view_of(b, choice, result.dtype) for choice in choices]
    )


@rule_for(np.astype, np.copy, np.positive, as_number)
def _convert(b: Builder, result: Symbol, x: Any, *_: Any, copy: bool = True) -> View:
    return view_of(b, x, result.dtype)


def _filled(b: Builder, result: Symbol, x: Any, value: Any, *_: Any, **options: Any) -> View:
    return view_of(b, value, result.dtype).broadcast(result.shape)


RULES[np.full_like] = _filled
RULES[np.zeros_like] = RULES[np.empty_like] = lambda b, result, x, *_, **options: _filled(b, result, x, 0)
RULES[np.ones_like] = lambda b, result, x, *_, **options: _filled(b, result, x, 1)
