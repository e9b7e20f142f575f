"""Interleaved timings, and tables of them."""

import statistics
import time

import numpy as np


def race(contenders, rounds=5, seconds=0.3):
    """Median microseconds for one unit of work. A contender is `work(n)`, which does n rounds of its job
    and returns how many units that was. Each first runs until it is warm and takes about `seconds`."""
    sizes = {}
    for name, work in contenders.items():
        work(1)
        size = 1
        while (taken := _timed(work, size)[0]) < seconds / 2:
            size = max(size + 1, int(size * min(20, seconds / taken)))
        sizes[name] = size
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            time.sleep(0.15)  # the last library's idle threads spin for a while
            taken, units = _timed(work, sizes[name])
            times[name].append(1e6 * taken / units)
    return {name: statistics.median(values) for name, values in times.items()}


def _timed(work, size):
    start = time.perf_counter()
    units = work(size)
    return time.perf_counter() - start, units


def repeated(function):
    """A contender whose unit of work is one call."""

    def work(n):
        for _ in range(n):
            function()
        return n

    return work


def assert_same_training(start, results, tolerance=0.02):
    """Each contender must have moved the weights as the first one did, to this share of the move."""
    moves = {
        name: np.concatenate(
            [np.ravel(np.asarray(new) - old) for new, old in zip(weights, start, strict=True)]
        )
        for name, weights in results.items()
    }
    first = next(iter(moves.values()))
    for name, move in moves.items():
        error = np.linalg.norm(move - first) / np.linalg.norm(first)
        assert error < tolerance, f"{name} ended at other weights (off by {error:.2g} of the move)"


def figure(value):
    """Three significant digits, without an exponent."""
    return f"{float(f'{value:.3g}'):,g}" if value < 1000 else f"{round(value, 2 - int(np.log10(value))):,.0f}"


def header(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print(
        "| " + " | ".join(cell if isinstance(cell, str) else figure(cell) for cell in cells) + " |",
        flush=True,
    )


def times(ratio):
    return f"{ratio:.2f}×" if ratio < 10 else f"{figure(ratio)}×"
