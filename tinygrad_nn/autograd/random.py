"""Random numbers from a seed and a counter.

The whole state is one small Tensor, and a draw is integer arithmetic on it (SplitMix64). So compiled
code draws the same numbers as eager code, and a checkpoint can hold the state.
"""

from __future__ import annotations

import math
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array, Shape
from tinygrad_nn.autograd.tensor import Tensor

__all__ = ["manual_seed", "normal", "numpy_generator", "seeded", "uniform"]

_STRIDE = np.uint64(0x9E3779B97F4A7C15)


def _scramble(z: Array) -> Array:
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)


def _start(seed: int) -> np.ndarray:
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)


#: The counter of the generator in use. Threads share one, unless they are inside `seeded`.
COUNTER: ContextVar[Tensor] = ContextVar("counter", default=Tensor(_start(secrets.randbits(64))))  # noqa: B039


def manual_seed(seed: int) -> None:
    """Fix all that is random from here on: initial weights, shuffling and dropout."""
    COUNTER.get().array = _start(seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw from a generator of its own inside this block, and leave the shared one as it is."""
    token = COUNTER.set(Tensor(_start(seed)))
    try:
        yield
    finally:
        COUNTER.reset(token)


def _next_key() -> Array:
    counter = COUNTER.get()
    counter.array = advanced = counter.array + _STRIDE
    return _scramble(advanced)


def uniform(shape: Shape, dtype: Any = np.float64) -> Array:
    """Numbers spread evenly over [0, 1). Unlike `np.random`, this works in compiled code."""
    digits = min(np.finfo(dtype).nmant + 1, 53)
    bits = _scramble(_next_key() + np.arange(math.prod(shape), dtype=np.uint64) * _STRIDE) >> (64 - digits)
    return (bits.astype(np.int32 if digits < 32 else np.int64).astype(dtype) * 2.0**-digits).reshape(shape)


def normal(shape: Shape, dtype: Any = np.float64) -> Array:
    """Standard normal numbers, by the Box-Muller transform. This too works in compiled code."""
    return np.sqrt(-2 * np.log(1 - uniform(shape, dtype))) * np.cos(2 * np.pi * uniform(shape, dtype))


def numpy_generator() -> np.random.Generator:
    """A new NumPy generator that follows from the seed, for work outside compiled code."""
    return np.random.default_rng(int(_next_key()[0]))
