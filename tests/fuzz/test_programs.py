"""Random programs: values against NumPy, gradients against finite differences, compiled against eager.

`FUZZ_PROGRAMS=50000 FUZZ_SEED=1 pytest tests/fuzz` runs the long version.
"""

import os
import warnings
from random import Random
from unittest import mock

import numpy as np
from hypothesis import HealthCheck, Phase, given, note, seed, settings, strategies

import tinygrad_nn as tg
from tests.compiler.harness import guarded, targets
from tests.fuzz.programs import generate, weighted_sum, with_gradients
from tinygrad_nn.compiler import run
from tinygrad_nn.compiler.llvm import machine, tiling


def rounding_noise(program, expected):
    """How far each result moves when inexact steps are off by a few ulp; NaN where it jumps to NaN."""
    rng = np.random.default_rng(0)
    narrow = "f4" in repr(program.lines) or any(x.dtype == np.float32 for x in program.inputs)
    eps = 4 * np.finfo(np.float32 if narrow else np.float64).eps

    def disturb(x):
        factor, shift = (rng.choice([-eps, eps], x.shape).astype(x.dtype) for _ in "ab")
        return x * (1 + factor) + shift * scale(tg.as_tensor(x).numpy())

    noise = [np.full(x.shape, 16 * eps * max(map(scale, expected))) for x in expected]
    for _ in range(8):
        for k, x in enumerate(with_gradients(program, disturb)(*program.inputs)):
            alike = (x == expected[k]) | (np.isnan(x) & np.isnan(expected[k]))
            noise[k] = np.maximum(noise[k], np.where(alike, 0, 8 * np.abs(x.astype(float) - expected[k])))
    return noise


def scale(x):
    return max(1.0, float(np.abs(x[np.isfinite(x)].astype(float)).max(initial=0)))


def assert_alike(program, got, expected, eager):
    noise = None
    for k, (a, b) in enumerate(zip(got, expected, strict=True)):
        assert (a.shape, a.dtype) == (b.shape, b.dtype), f"result {k}"
        alike = (a == b) | (np.isnan(a) & np.isnan(b))
        if not alike.all():
            noise = noise or rounding_noise(program, eager)
            close = (np.abs(a.astype(float) - b) <= noise[k]) | ~np.isfinite(noise[k])
            assert (alike | close).all(), f"result {k}: {a[~(alike | close)]} for {b[~(alike | close)]}"


def assert_slopes(program, gradients):
    """Along a random direction, wherever the program is smooth and all in float64."""
    inputs = program.inputs
    if "f4" in repr(program.lines) or any(
        x.dtype == np.float32 or np.isin(x, [0, 1, -1]).any() for x in inputs if x.dtype.kind == "f"
    ):
        return
    rng = np.random.default_rng(0)
    directions = [rng.normal(size=x.shape) if x.dtype.kind == "f" else None for x in inputs]

    def total(step):
        moved = [x if d is None else np.asarray(x + step * d) for x, d in zip(inputs, directions)]
        return float(weighted_sum(program(*moved)))

    every = type(program)(inputs, program.lines, [line.split(" ")[0].split("[")[0] for line in program.lines])
    if not all(np.isfinite(x).all() for x in (*inputs, *every(*inputs), *gradients)):
        return
    middle = total(0)
    slopes = [(total(step) - middle) / step for step in (1e-6, -1e-6, 1e-7, -1e-7)]
    size = 1 + abs(slopes[0]) + 1e-3 * abs(middle)
    if np.ptp(slopes) < 1e-4 * size:
        ours = sum((g * d).sum() for g, d in zip(gradients, directions) if d is not None)
        assert abs(ours - (slopes[0] + slopes[1]) / 2) < 1e-3 * size


def examine(program, random):
    function, count = with_gradients(program), len(program.results)
    eager = function(*program.inputs)
    assert_alike(program, eager[:count], [np.asarray(x) for x in program(*program.inputs)], eager)
    assert_slopes(program, eager[count:])

    target, at_end, compiled = random.choice(targets()), random.random() < 0.7, tg.jit(function)
    with (
        mock.patch.object(machine, "host", lambda: target),
        mock.patch.object(tiling, "_CYCLES_FOR_A_TASK", random.choice([1, 12_000])),  # threads at any size
        mock.patch.object(run, "allocate", lambda shape, dtype: guarded(shape, dtype, at_end)),
    ):
        # It is traced on other numbers than it runs on, so that no value can have been baked in.
        for _ in range(2):
            compiled(*[np.zeros_like(x) for x in program.inputs])
        results = compiled(*program.inputs)
    assert compiled.compiled
    assert_alike(program, [np.asarray(x) for x in results], eager, eager)


@seed(int(os.environ.get("FUZZ_SEED", "0")))
@settings(
    max_examples=int(os.environ.get("FUZZ_PROGRAMS", "250")),
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(strategies.integers(0, 2**64))
def test_random_programs(number):
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        random = Random(number)
        program = generate(random)
        note(repr(program))
        examine(program, random)
