"""Lowering: from NumPy's calls to the compiler's few kinds of node.

Each rule takes the builder, the Symbol of the call's result, and the call's arguments with views in
place of arrays. A call with no rule, or whose rule declines, stays a call to NumPy.
"""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from tinygrad_nn.arrays import check, index_add, index_set, is_basic, leaves, map_nested, take
from tinygrad_nn.compiler.build import Builder
from tinygrad_nn.compiler.ir import Node, Program, View
from tinygrad_nn.compiler.trace import Call, Constant, Symbol, as_number

RULES: dict[Any, Callable[..., View | None]] = {}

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
#: A float32 sum of more terms than this is taken in float64, to be as exact as NumPy's pairwise sum.
_LONG_SUM = 8192


class _Declined(Exception):
    """The rule does not cover this form of the call."""


@dataclass(frozen=True)
class Operand:
    """A traced array among a call's arguments."""

    view: View
    number: bool = False


@dataclass(frozen=True, eq=False)
class HostCall:
    """A call left to NumPy. With `unless`, it is made only if the node's last operand is false."""

    function: Callable[..., Any]
    #: `(args, kwargs)`, with a Symbol for each operand, whose `index` is its position in the node.
    arguments: Any
    results: tuple[Symbol, ...]
    line: str
    unless: bool = False


def lower(
    inputs: Sequence[Symbol], calls: Sequence[Call], outputs: Sequence[Any], overwrites: dict[int, int]
) -> Program:
    """The program for a trace. Each output is a Symbol or a Constant."""
    builder = Builder()
    nodes = [Node("input", (), symbol.dtype, math.prod(symbol.shape), k) for k, symbol in enumerate(inputs)]
    views = {symbol: View.whole(node, symbol.shape) for symbol, node in zip(inputs, nodes)}

    def operand(item: Any) -> Any:
        if isinstance(item, Symbol):
            return Operand(views[item], item.number)
        return item.array if isinstance(item, Constant) else item

    for call in calls:
        args, kwargs = map_nested(operand, (call.args, call.kwargs))
        views.update(zip(call.results, _lower_call(builder, call, args, kwargs)))
    results = [_view(builder, operand(item)) for item in outputs]
    return Program(nodes, builder.nodes, results, overwrites)


def has_rule(function: Any) -> bool:
    return function in RULES or function is check or isinstance(function, np.ufunc)


def _lower_call(b: Builder, call: Call, args: Any, kwargs: Any) -> list[View]:
    if call.function is check:
        _check(b, call.line, *args, **kwargs)
        return []
    if len(call.results) == 1:
        (result,) = call.results
        if 0 in result.shape:
            return [b.constant(np.zeros(result.shape, result.dtype))]
        rule = RULES.get(call.function)
        if rule is None and isinstance(call.function, np.ufunc):
            rule = functools.partial(_ufunc, call.function)
        if rule is not None and (not kwargs or _accepts(rule, (b, result, *args), kwargs)):
            try:
                view = rule(b, result, *args, **kwargs)
            except _Declined:
                view = None
            if view is not None:
                return [_reshaped(b, view, result.shape)]
    return _host_call(b, HostCall(call.function, (args, kwargs), call.results, call.line))


def _accepts(rule: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    try:
        inspect.signature(rule).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _host_call(b: Builder, call: HostCall, unless: View | None = None) -> list[View]:
    operands: list[View] = []

    def numbered(item: Any) -> Any:
        if not isinstance(item, Operand):
            return item
        operands.append(item.view)
        return Symbol(len(operands) - 1, item.view.shape, item.view.dtype, item.number)

    call = replace(call, arguments=map_nested(numbered, call.arguments), unless=unless is not None)
    node = b.node("call", operands if unless is None else [*operands, unless], bool, 0, call)
    return [
        View.whole(
            b.node("result", [View(node, (), ())], result.dtype, math.prod(result.shape), k), result.shape
        )
        for k, result in enumerate(call.results)
    ]


def _rule(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(rule: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


def _view(b: Builder, item: Any, dtype: Any = None) -> View:
    """An argument that stands for an array."""
    if isinstance(item, Operand):
        return item.view if dtype is None else b.cast(item.view, dtype)
    _static(item)
    if isinstance(item, np.ndarray):
        return b.constant(item) if dtype is None else b.cast(b.constant(item), dtype)
    try:
        with np.errstate(over="ignore"):
            return b.constant(item, dtype)
    except OverflowError:
        raise _Declined from None


def _static(arguments: Any) -> None:
    """Decline unless these arguments are known now."""
    if any(isinstance(item, Operand) for item in leaves(arguments)):
        raise _Declined


# Elementwise functions


def _ufunc(ufunc: np.ufunc, b: Builder, result: Symbol, *args: Any) -> View | None:
    name = ufunc.__name__
    if name in _LOGICAL:
        return b.apply(_LOGICAL[name], *[_view(b, arg, bool) for arg in args])
    *dtypes, _ = ufunc.resolve_dtypes((*[_promotes_as(b, arg) for arg in args], None))
    if len(set(dtypes)) > 1 or dtypes[0] == np.float16 or ufunc.signature:
        return None
    if (
        dtypes[0].kind in "iu"
        and dtypes[0] != np.int64
        and any(getattr(arg, "number", False) for arg in args)
    ):
        return None  # the number may not fit
    views = [_view(b, arg, dtypes[0]) for arg in args]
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
    dtype = _view(b, arg).dtype
    return {"i": int, "f": float}.get(dtype.kind, dtype) if getattr(arg, "number", False) else dtype


def _on_numbers(ufunc: np.ufunc, b: Builder, result: Symbol, *args: Any) -> View | None:
    """Python's arithmetic, in which booleans count as integers."""
    dtype = np.result_type(np.int64, result.dtype, *[_view(b, arg).dtype for arg in args])
    return _ufunc(ufunc, b, result, *[Operand(_view(b, arg, dtype)) for arg in args])


_OPERATORS = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"}
_OPERATORS |= {
    "neg": "negative",
    "abs": "absolute",
    **dict(zip(["eq", "ne", "lt", "le", "gt", "ge"], _COMPARISONS)),
}
for _operator, _name in _OPERATORS.items():
    RULES[getattr(operator, _operator)] = functools.partial(_on_numbers, getattr(np, _name))


@_rule(np.where)
def _where(b: Builder, result: Symbol, condition: Any, *choices: Any) -> View:
    return b.apply(
        "where", _view(b, condition, bool), *[_view(b, choice, result.dtype) for choice in choices]
    )


@_rule(np.astype, np.copy, np.positive, as_number)
def _convert(b: Builder, result: Symbol, x: Any, *_: Any, copy: bool = True) -> View:
    return _view(b, x, result.dtype)


def _filled(b: Builder, result: Symbol, x: Any, value: Any, *_: Any, **options: Any) -> View:
    return _view(b, value, result.dtype).broadcast(result.shape)


RULES[np.full_like] = _filled
RULES[np.zeros_like] = RULES[np.empty_like] = lambda b, result, x, *_, **options: _filled(b, result, x, 0)
RULES[np.ones_like] = lambda b, result, x, *_, **options: _filled(b, result, x, 1)


# Views


def _viewed(view: View, function: Callable[[np.ndarray], np.ndarray]) -> View:
    """Let NumPy work out a view's strides, on a stand-in with one-byte elements that is never read."""
    stand_in = as_strided(np.zeros(1, np.int8), view.shape, view.strides)
    result = function(stand_in)
    moved = result.__array_interface__["data"][0] - stand_in.__array_interface__["data"][0]
    return View(view.node, result.shape, result.strides, view.offset + moved)


def _reshaped(b: Builder, view: View, shape: tuple[int, ...]) -> View:
    if view.shape == shape:
        return view
    try:
        return _viewed(view, lambda x: np.reshape(x, shape, copy=False))
    except ValueError:
        return View.whole(b.dense(view).node, shape)


@_rule(np.reshape, np.squeeze, np.expand_dims)
def _reshape(
    b: Builder, result: Symbol, x: Any, shape: Any = None, order: str = "C", axis: Any = None
) -> Any:
    _static((shape, axis))
    return _view(b, x) if order == "C" else None


def _strided(
    function: Callable[..., Any], b: Builder, result: Symbol, x: Any, *args: Any, **kwargs: Any
) -> View:
    _static((args, kwargs))
    view = _view(b, x)
    return (
        _viewed(view, lambda stand_in: function(stand_in, *args, **kwargs))
        if view.shape
        else view.broadcast(result.shape)
    )


_STRIDED = (np.transpose, np.swapaxes, np.moveaxis, np.flip, np.broadcast_to, np.diagonal)
RULES.update(
    {function: functools.partial(_strided, function) for function in (*_STRIDED, sliding_window_view)}
)


# Reductions and products


def _axes(view: View, axis: Any) -> Sequence[int]:
    _static(axis)
    rank = len(view.shape)
    return range(rank) if axis is None or not rank else normalize_axis_tuple(axis, rank)


def _reduction(
    combine: str,
    b: Builder,
    result: Symbol,
    x: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
) -> View | None:
    view = _view(b, x, result.dtype)
    if not view.size:
        return None
    axes = _axes(view, axis)
    long = combine == "add" and result.dtype == np.float32 and view.size > _LONG_SUM * math.prod(result.shape)
    total = b.cast(b.reduce(combine, [view], axes, np.float64 if long else result.dtype), result.dtype)
    return total if initial is None else b.apply(combine, total, _view(b, initial, result.dtype))


_REDUCTIONS = {np.sum: "add", np.prod: "multiply", np.any: "bitwise_or", np.all: "bitwise_and"}
_REDUCTIONS |= {np.max: "maximum", np.amax: "maximum", np.min: "minimum", np.amin: "minimum"}
RULES.update({function: functools.partial(_reduction, combine) for function, combine in _REDUCTIONS.items()})


def _first_extreme(
    combine: str, b: Builder, result: Symbol, x: Any, axis: Any = None, *, keepdims: bool = False
) -> View:
    view = _view(b, x)
    if axis is None or not view.shape:
        view, axis = _reshaped(b, view, (view.size,)), 0
    (axis,) = _axes(view, axis)
    view = view.permuted([axis, *[k for k in range(len(view.shape)) if k != axis]])
    extreme = b.reduce(combine, [view], [0], view.dtype)
    is_nan = b.apply("not_equal", view, view, dtype=bool)
    found = b.apply("bitwise_or", b.apply("equal", view, extreme, dtype=bool), is_nan)
    positions = b.constant(np.arange(view.shape[0]).reshape(-1, *[1] * len(extreme.shape)), result.dtype)
    candidates = b.apply("where", found, positions, b.constant(view.shape[0], result.dtype))
    return b.reduce("minimum", [candidates], [0], result.dtype)


RULES[np.argmax] = functools.partial(_first_extreme, "maximum")
RULES[np.argmin] = functools.partial(_first_extreme, "minimum")


@_rule(np.matmul)
def _matmul(b: Builder, result: Symbol, left: Any, right: Any) -> View | None:
    """A product is a sum over the last axis of left[..., i, None, k] * right[..., None, j, k]."""
    left, right = _view(b, left, result.dtype), _view(b, right, result.dtype)
    if not left.size:
        return None
    left = _viewed(left, lambda x: np.atleast_2d(x)[..., None, :])
    right = _viewed(right, lambda x: (x[None] if x.ndim == 1 else x.mT)[..., None, :, :])
    return b.reduce("add", [left, right], [max(len(left.shape), len(right.shape)) - 1], result.dtype)


@_rule(np.dot)
def _dot(b: Builder, result: Symbol, left: Any, right: Any) -> View | None:
    is_matmul = _view(b, left).shape and len(_view(b, right).shape) in (1, 2)
    return _matmul(b, result, left, right) if is_matmul else None


# Indexing


def _check(
    b: Builder, line: str, ok: Any, message: str, values: Any = None, error: type[Exception] = ValueError
) -> None:
    flags = _view(b, ok, bool)
    if flags.size:
        passed = b.reduce("bitwise_and", [flags], range(len(flags.shape)), bool)
        _host_call(b, HostCall(check, ((Operand(flags), message, values, error), {}), (), line), passed)


def _located(b: Builder, array: View, index: Any) -> tuple[View, ...]:
    """The view that `array[index]` starts from and, if arrays index it, the offsets that they add."""
    parts = list(index) if isinstance(index, tuple) else [index]
    if is_basic(tuple(parts)):
        return (_viewed(array, lambda x: x[(*parts, *[...] * (not any(part is ... for part in parts)))]),)
    expanded: list[Any] = []
    for part in parts:
        if part is None or part is ... or isinstance(part, slice):
            expanded.append(part)
        elif _view(b, part).dtype != bool:
            expanded.append(_view(b, part, np.int64))
        elif isinstance(part, Operand) or not np.ndim(part):
            raise _Declined
        else:
            expanded.extend(b.constant(rows) for rows in np.nonzero(part))
    places = [k for k, part in enumerate(expanded) if isinstance(part, View)]
    # First slice, leaving the indexed axes whole. Then find where those axes have ended up.
    (sliced,) = _located(
        b, array, tuple(slice(None) if isinstance(part, View) else part for part in expanded)
    )
    dots = next((k for k, part in enumerate(expanded) if part is ...), len(expanded))
    axes = [k if k < dots else k - len(expanded) + len(sliced.shape) for k in places]
    offsets = b.constant(0, np.int64)
    for place, axis in zip(places, axes):
        rows = _in_range(b, expanded[place], sliced.shape[axis])
        offsets = b.apply(
            "add", offsets, b.apply("multiply", rows, b.constant(sliced.strides[axis], np.int64))
        )
    # NumPy puts the indices' axes where the indices stood if they stood together, else first.
    at = axes[0] if places[-1] - places[0] == len(places) - 1 else 0
    rest = sliced.permuted([axis for axis in range(len(sliced.shape)) if axis not in axes])
    shape = (*rest.shape[:at], *offsets.shape, *rest.shape[at:])
    strides = (*rest.strides[:at], *[0] * len(offsets.shape), *rest.strides[at:])
    offsets = _reshaped(b, offsets, (*offsets.shape, *[1] * (len(rest.shape) - at)))
    return View(array.node, shape, strides, sliced.offset), offsets


def _in_range(b: Builder, index: View, length: int) -> View:
    """The index counted from the start, after a check that it is inside an axis of this length."""
    if not index.size:
        raise _Declined
    if index.node.op == "constant":  # NumPy checked it during the trace
        return index._replace(node=b.constant(np.frombuffer(index.node.attr, np.int64) % length).node)
    zero, end = b.constant(0, np.int64), b.constant(length, np.int64)
    wrapped = b.apply("where", b.apply("less", index, zero, dtype=bool), b.apply("add", index, end), index)
    ok = b.apply("less", b.cast(wrapped, np.uint64), b.constant(length, np.uint64), dtype=bool)
    _check(
        b,
        "",
        Operand(ok),
        f"index {{}} is out of bounds for an axis of size {length}",
        Operand(index),
        IndexError,
    )
    return b.apply("where", ok, wrapped, zero)


@_rule(take)
def _take(b: Builder, result: Symbol, array: Any, index: Any) -> View:
    source, *offsets = _located(b, _view(b, array), index)
    if source.scalar is not None or not offsets:
        return source
    return b.apply("gather", source, *offsets, dtype=source.dtype)


def _write(mode: str, b: Builder, result: Symbol, array: Any, index: Any, values: Any) -> View | None:
    if mode == "add" and np.result_type(_view(b, values).dtype, result.dtype) != result.dtype:
        return None  # NumPy adds before it rounds
    array, values = _view(b, array), _view(b, values, result.dtype)
    mask = index[0] if isinstance(index, tuple) and len(index) == 1 else index
    if isinstance(mask, Operand) and mask.view.dtype == bool and not values.shape:
        mask = _reshaped(b, mask.view, (*mask.view.shape, *[1] * (len(array.shape) - len(mask.view.shape))))
        return b.apply("where", mask, values if mode == "set" else b.apply("add", array, values), array)
    target, *offsets = _located(b, b.dense(array), index)
    return View.whole(b.scatter(mode, target, values, *offsets), result.shape)


RULES[index_set] = functools.partial(_write, "set")
RULES[index_add] = functools.partial(_write, "add")


@_rule(np.concatenate)
def _concatenate(b: Builder, result: Symbol, arrays: Any, axis: Any = 0) -> View | None:
    if type(axis) is not int or not isinstance(arrays, list | tuple):
        return None
    axis = normalize_axis_index(axis, len(result.shape))
    joined, start = b.empty(result.shape, result.dtype), 0
    for array in arrays:
        piece = _view(b, array, result.dtype)
        target = View(joined.node, piece.shape, joined.strides, start * joined.strides[axis])
        joined = joined._replace(node=b.scatter("set", target, piece))
        start += piece.shape[axis]
    return joined
