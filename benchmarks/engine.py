"""The engine's own overhead, uncompiled: single ops, backward passes and the transforms."""

import functools

import autograd
import autograd.numpy as anp
import numpy as np
import torch

import tinygrad_nn as tg
from benchmarks.timing import header, race, repeated, row, times


def _chain(x, length):
    for _ in range(length // 2):
        x = x * 1.0001 + 0.5
    return x


def ops(options):
    header("Eager overhead: µs for one op", "", "PyTorch", "ours", "gain")

    def compare(label, job, count=1):
        makers = {"PyTorch": torch.tensor, "ours": tg.Tensor}
        t = race(
            {
                name: repeated(job(lambda x, make=make: make(x, requires_grad=True)))
                for name, make in makers.items()
            }
        )
        row(label, t["PyTorch"] / count, t["ours"] / count, times(t["PyTorch"] / t["ours"]))

    square = np.ones((8, 8), np.float32)
    for label, op in (
        ("a * a", lambda a: a * a),
        ("a @ a", lambda a: a @ a),
        ("a.tanh()", lambda a: a.tanh()),
    ):
        compare(f"record `{label}`, 8×8", lambda leaf, op=op: functools.partial(op, leaf(square)))
    compare(
        "a chain of 1,000 scalars, forward and backward",
        lambda leaf: lambda: _chain(leaf(1.0), 1000).backward(),
        1000,
    )
    for length in (10, 1000, 100_000):

        def backward(leaf, length=length):
            y = _chain(leaf(1.0), length)
            return lambda: y.backward(retain_graph=True)

        compare(f"backward alone through {length:,} ops", backward, length)


def _rosenbrock(np, x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def transforms(options):
    header("Transforms, not compiled: µs for one call", "", "HIPS autograd", "ours", "gain")
    rng = np.random.default_rng(0)
    for n in (10, 100):
        x, A = rng.normal(size=n), rng.normal(size=(n, n)) / n

        def layer(np, x, A=A):
            return np.tanh(np.dot(A, x)) * np.exp(-(x**2))

        for name, function, label in (
            ("grad", _rosenbrock, "Rosenbrock's function"),
            ("jacobian", layer, "a tanh layer"),
            ("hessian", _rosenbrock, "Rosenbrock's function"),
        ):
            theirs = getattr(autograd, name)(lambda x, function=function: function(anp, x))
            mine = getattr(tg, name)(lambda x, function=function: function(np, x))
            np.testing.assert_allclose(mine(x), theirs(x), atol=1e-9)
            t = race({k: repeated(lambda f=f, x=x: f(x)) for k, f in (("theirs", theirs), ("ours", mine))})
            row(f"`{name}` of {label}, n = {n}", *t.values(), times(t["theirs"] / t["ours"]))
