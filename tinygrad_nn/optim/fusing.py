"""Running an optimiser's formula as machine code inside an eager training loop.

In NumPy each sign of the formula is a call and a pass through memory; compiled, all of them are one pass.
The built-in formulas use only operations that the compiler rounds as NumPy does, so no bit changes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tinygrad_nn.arrays import Array
from tinygrad_nn.staging import TraceError
from tinygrad_nn.staging.jit import Jit
from tinygrad_nn.staging.kept import Kept

#: Rough microseconds. They are estimates and not readings of a clock, so that a rerun does the same.
_COMPILING, _TRACING = 50_000, 2_000


def fused(
    kept: Kept,
    number: int,
    formula: Callable[..., Any],
    parts: Sequence[Any],
    arrays: list[Array],
    long: bool,
) -> Any:
    """`formula(*arrays)` for the group of this number, compiled once that would have paid for itself.

    `kept.work[number]` is the time that compiled code would have saved, less what tracing has cost.
    """
    compiled = kept.find(number, parts)
    if compiled is None:
        elements = sum([array.size for array in arrays])
        saving = 8 * len(arrays) + elements // 500 if long else elements // 5000 - 10
        if saving > 0:
            kept.work[number] += saving
            if kept.work[number] > _COMPILING:
                kept.keep(number, parts, Jit(formula, threads=False))  # BLAS's threads have the other cores
                kept.work[number] = 10 * _TRACING
        return formula(*arrays)
    try:
        weights = compiled(*arrays)
    except TraceError:  # a dtype that the compiler lacks
        weights, kept.work[number] = formula(*arrays), -(2**62)
    if not compiled.compiled:
        kept.work[number] -= _TRACING
        if kept.work[number] < 0:  # its settings keep changing
            kept.drop(number)
    return weights
