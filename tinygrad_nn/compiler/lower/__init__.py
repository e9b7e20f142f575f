"""Lowering: from NumPy's calls to the compiler's few kinds of node.

A call with no rule, or whose rule declines, stays a call to NumPy.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_nn.arrays import check, map_nested
from tinygrad_nn.compiler.build import Builder
from tinygrad_nn.compiler.ir import Node, Program, View
from tinygrad_nn.compiler.lower import reductions  # noqa: F401 (it registers its rules)
from tinygrad_nn.compiler.lower.elementwise import lower_ufunc
from tinygrad_nn.compiler.lower.indexing import lower_check
from tinygrad_nn.compiler.lower.rules import RULES, Declined, HostCall, Operand, host_call, view_of
from tinygrad_nn.compiler.lower.views import reshaped
from tinygrad_nn.compiler.trace import Call, Constant, Symbol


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
    results = [view_of(builder, operand(item)) for item in outputs]
    return Program(nodes, builder.nodes, results, overwrites)


def has_rule(function: Any) -> bool:
    return function in RULES or function is check or isinstance(function, np.ufunc)


def _lower_call(b: Builder, call: Call, args: Any, kwargs: Any) -> list[View]:
    if call.function is check:
        lower_check(b, call.line, *args, **kwargs)
        return []
    if len(call.results) == 1:
        (result,) = call.results
        if 0 in result.shape:
            return [b.constant(np.zeros(result.shape, result.dtype))]
        rule = RULES.get(call.function)
        if rule is None and isinstance(call.function, np.ufunc):
            rule = functools.partial(lower_ufunc, call.function)
        if rule is not None and (not kwargs or _accepts(rule, (b, result, *args), kwargs)):
            try:
                view = rule(b, result, *args, **kwargs)
            except Declined:
                view = None
            if view is not None:
                return [reshaped(b, view, result.shape)]
    return host_call(b, HostCall(call.function, (args, kwargs), call.results, call.line))


def _accepts(rule: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    try:
        inspect.signature(rule).bind(*args, **kwargs)
    except TypeError:
        return False
    return True
