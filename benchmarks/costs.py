"""What is paid once: starting, compiling and memory. Each figure comes from new processes."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.timing import header, row, times
from benchmarks.workloads import SEVEN

_XOR = """
import numpy as np
X, t = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], "f"), np.array([[0], [1], [1], [0]], "f")
start = [np.random.default_rng(k).uniform(-1, 1, s).astype("f") for k, s in enumerate([(3, 2), 3, (1, 3), 1])]
"""
_XOR_OURS = """
import tinygrad_nn as tg
from tinygrad_nn import nn
hidden, output = nn.Linear.from_weights(*start[:2]), nn.Linear.from_weights(*start[2:])
model = nn.Sequential(hidden, nn.Sigmoid(), output, nn.Sigmoid())
optimizer = tg.optim.SGD(model.parameters(), lr=0.5)
settings = {"epochs": 5000, "batch_size": 1, "shuffle": False}
assert tg.fit(model, X, t, loss=nn.SquaredError(), optimizer=optimizer, **settings).compiled
assert (model.predict(X).round() == t).all()
"""
_XOR_JAX = """
import jax
output = lambda w, x: jax.nn.sigmoid(jax.nn.sigmoid(x @ w[0].T + w[1]) @ w[2].T + w[3])
def step(w, batch):
    gradient = jax.grad(lambda w: 0.5 * ((output(w, batch[0]) - batch[1]) ** 2).sum())(w)
    return [a - 0.5 * g for a, g in zip(w, gradient)], None
train = lambda w: output(jax.lax.fori_loop(0, 5000, lambda _, w: jax.lax.scan(step, w, (X, t))[0], w), X)
assert (np.round(np.asarray(jax.jit(train)(start))) == t).all()
"""
_FIRST_CALL = """
import time
from benchmarks import {module} as side
from benchmarks.workloads import SEVEN, Workload
side.{trainer}(Workload("warm-up", (3, 5, 2), "tanh", 3, "squared", "adam"), 4)[0](1)
work, taken = side.{trainer}({workload}, 4)[0], []
for _ in range(2):
    start = time.perf_counter(); work(1); taken.append(time.perf_counter() - start)
print(1000 * (taken[0] - taken[1]))
"""
_RECURRENT = """
import time, numpy as np, tinygrad_nn as tg
def first_calls(length, width):
    model = tg.nn.LSTM(8, width)
    optimizer, x = tg.optim.Adam(model.parameters()), np.ones((length, 16, 8), "f")
    step = tg.jit(lambda x: (optimizer.zero_grad(), model(x)[0][-1].sum().backward(), optimizer.step()))
    start = time.perf_counter()
    while not step.compiled:
        step(x)
    return time.perf_counter() - start
first_calls(2, 3)
print(1000 * first_calls({length}, 32))
"""
_MEMORY = """
from benchmarks import {module} as side
from benchmarks.workloads import SEVEN
work, _ = side.{trainer}(SEVEN[5], 100)
work({steps} // work(1))
print(next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM")) / 1024)
"""


def _run(code):
    root = Path(__file__).parents[1]
    return subprocess.run(
        [sys.executable, "-c", code], cwd=root, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def _seconds(code):
    start = time.perf_counter()
    _run(code)
    return time.perf_counter() - start


def _medians(measure, *codes, rounds=3):
    return [
        statistics.median(column)
        for column in zip(*[[measure(code) for code in codes] for _ in range(rounds)])
    ]


def _printed(*codes):
    return _medians(lambda code: float(_run(code)), *codes)


def start(options):
    header("From a new process to a trained XOR: seconds", "JAX", "ours", "gain")
    theirs, mine = _medians(_seconds, _XOR + _XOR_JAX, _XOR + _XOR_OURS, rounds=7)
    row(theirs, mine, times(theirs / mine))


def compiling(options):
    header(
        "Compiling: ms by which the first call is slower than the second",
        "network",
        "lax.scan",
        "fit",
        "gain",
    )
    for k, workload in enumerate(SEVEN):
        sides = (("with_jax", "scan"), ("ours", "fit"))
        theirs, mine = _printed(
            *[_FIRST_CALL.format(module=m, trainer=t, workload=f"SEVEN[{k}]") for m, t in sides]
        )
        row(workload.name, theirs, mine, times(theirs / mine))
    header("Compiling ten times as much: ms", "", "first", "second", "growth")
    layers = 'Workload("", tuple(range(20, 21 + {})), "tanh", 16, "squared", "adam")'
    few, many = _printed(
        *[_FIRST_CALL.format(module="ours", trainer="fit", workload=layers.format(n)) for n in (5, 50)]
    )
    row("5 and 50 layers, all of different widths", few, many, times(many / few))
    few, many = _printed(*[_RECURRENT.format(length=n) for n in (30, 300)])
    row("an LSTM over 30 and 300 time steps", few, many, times(many / few))


def memory(options):
    header(
        "Peak memory of the process on mnist: MB",
        "PyTorch, 1,000 steps",
        "fit, 1,000 steps",
        "fit, 1,000,000 steps",
    )
    runs = (("with_torch", "eager", 1000), ("ours", "fit", 1000), ("ours", "fit", 1_000_000))
    row(*[float(_run(_MEMORY.format(module=m, trainer=t, steps=n))) for m, t, n in runs])
