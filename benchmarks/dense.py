"""Training steps of dense networks, through each interface, beside PyTorch and JAX."""

import json
from dataclasses import replace
from statistics import geometric_mean

import numpy as np

from benchmarks import ours, with_jax, with_torch
from benchmarks.timing import assert_same_training, header, race, repeated, row, times
from benchmarks.workloads import SEVEN, drawn

TRAINERS = {
    "PyTorch": with_torch.eager,
    "jax.jit": with_jax.jit,
    "lax.scan": with_jax.scan,
    "eager": ours.eager,
    "jit": ours.jit,
    "fit": ours.fit,
}
PEERS = list(TRAINERS)[:3]


def check(workload, tolerance):
    ended = {}
    for name, trainer in TRAINERS.items():
        work, weights = trainer(workload, 6)
        work(1)
        ended[name] = weights()
    assert_same_training(workload.weights(), ended, tolerance)


def measure(workload):
    # Adam moves a weight by the sign of its gradient, however small, so in float32 even the two peers part
    # by 5% on `wide`. The strict check is therefore made in float64.
    check(replace(workload, dtype="float64"), 1e-6)
    check(workload, 0.1)
    return race({name: trainer(workload, 10**6)[0] for name, trainer in TRAINERS.items()}, seconds=0.6)


def _table(title, workloads, label):
    ratios = [
        "fit against the best peer",
        "fit against PyTorch",
        "jit against jax.jit",
        "eager against PyTorch",
    ]
    header(f"{title}: µs for one step", "network", *TRAINERS, *ratios)
    results, gains = {}, []
    for workload in workloads:
        t = results[workload.name] = measure(workload)
        best = min(t[peer] for peer in PEERS)
        gains.append(
            [best / t["fit"], t["PyTorch"] / t["fit"], t["jax.jit"] / t["jit"], t["PyTorch"] / t["eager"]]
        )
        row(label(workload), *t.values(), *map(times, gains[-1]))
    row("geometric mean", *[""] * len(TRAINERS), *[times(geometric_mean(column)) for column in zip(*gains)])
    return results, gains


def seven(options):
    workloads = [workload for workload in SEVEN if workload.name in (options.only or workload.name)]
    results, gains = _table("The seven workloads", workloads, lambda workload: workload.name)
    if not options.only:
        small = [times(geometric_mean(column)) for column in zip(*gains[:5])]
        row("the same of the first five", *[""] * len(TRAINERS), *small)
    if options.save:
        options.save.write_text(json.dumps(results))


def random(options):
    _table(f"Networks drawn from seed {options.seed}", drawn(options.seed), str)


def ceiling(options):
    wide, square = SEVEN[-1], np.random.default_rng(0).random((2048, 2048), np.float32)
    other, out = square.copy(), square.copy()
    t = race(
        {"fit": ours.fit(wide, 10**6)[0], "sgemm": repeated(lambda: np.dot(square, other, out=out))},
        seconds=1,
    )
    rate, peak = wide.flops / t["fit"] / 1e3, 2 * 2048**3 / t["sgemm"] / 1e3
    header("Against the arithmetic ceiling: GFLOP/s", "fit on wide", "NumPy's sgemm, 2048³", "share")
    row(rate, peak, f"{rate / peak:.0%}")
