"""Running an optimiser's formula as machine code inside an eager training loop.

In NumPy each sign of the formula is a call and a pass through memory; compiled, all of them are one pass.
The built-in formulas use only operations that the compiler rounds as NumPy does, so the switch cannot be seen.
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
    kept: Kept, formula: Callable[..., Any], parts: Sequence[Any], arrays: list[Array], has_moments: bool
) -> Any:
    """`formula(*arrays)`, compiled once that would have saved as much time as it costs."""
    purpose = id(parts[0])
    compiled = kept.find(purpose, parts)
    if compiled is not None:
        try:
            weights = compiled(*arrays)
        except TraceError:  # a dtype that the compiler lacks
            kept.clear()
            kept.work[purpose] = -(2**62)
            return formula(*arrays)
        if not compiled.compiled:
            kept.work[purpose] -= _TRACING
            if kept.work[purpose] < 0:  # its settings keep changing
                kept.clear()
        return weights
    elements = sum([array.size for array in arrays])
    saving = 8 * len(arrays) + elements // 500 if has_moments else elements // 5000 - 10
    if saving > 0:
        kept.work[purpose] += saving
        if kept.work[purpose] > _COMPILING:
            kept.keep(purpose, parts, Jit(formula, threads=False))  # BLAS's threads have the other cores
            kept.work[purpose] = _COMPILING
    return formula(*arrays)
