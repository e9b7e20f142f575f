"""A convolutional, a recurrent and a physics-informed step, each with Adam, beside PyTorch and JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch

import tinygrad_nn as tg
from benchmarks.timing import assert_same_training, header, race, repeated, row, times
from benchmarks.with_jax import scanned, stepper

STEPS = 8


class LeNet:
    name = "LeNet-5, 28×28, batch 64"

    def data(self, rng):
        return rng.random((STEPS, 64, 1, 28, 28), np.float32), rng.integers(10, size=(STEPS, 64))

    def model(self, nn):
        return nn.Sequential(
            *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
            *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
        )

    def error(self, nn, model, x, t):
        return nn.functional.cross_entropy(model(x), t)

    def jax_error(self, weights, x, t):
        x = x.transpose(0, 2, 3, 1)
        for w, b, padding in ((*weights[:2], "SAME"), (*weights[2:4], "VALID")):
            x = jax.lax.conv_general_dilated(
                x, w, (1, 1), padding, dimension_numbers=("NHWC", "OIHW", "NHWC")
            )
            x = jax.lax.reduce_window(
                jax.nn.relu(x + b), -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"
            )
        x = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
        x = jax.nn.relu(jax.nn.relu(x @ weights[4].T + weights[5]) @ weights[6].T + weights[7])
        return optax.softmax_cross_entropy_with_integer_labels(x @ weights[8].T + weights[9], t).mean()


class Recurrent:
    name = "LSTM 16-64, 50 time steps, batch 32"

    def data(self, rng):
        return rng.normal(size=(STEPS, 50, 32, 16)).astype(np.float32), rng.integers(10, size=(STEPS, 32))

    def model(self, nn):
        return nn.ModuleList([nn.LSTM(16, 64), nn.Linear(64, 10)])

    def error(self, nn, model, x, t):
        return nn.functional.cross_entropy(model[1](model[0](x)[0][-1]), t)

    def jax_error(self, weights, x, t):
        w_input, w_hidden, b_input, b_hidden, w, b = weights

        def cell(state, projected):
            i, f, g, o = jnp.split(projected + state[0] @ w_hidden.T, 4, axis=1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

        (h, _), _ = jax.lax.scan(cell, (jnp.zeros((32, 64)),) * 2, x @ w_input.T + (b_input + b_hidden))
        return optax.softmax_cross_entropy_with_integer_labels(h @ w.T + b, t).mean()


class Physics:
    """u″ + u = f."""

    name = "physics-informed 1-32-32-1, 128 points"

    def data(self, rng):
        x = rng.uniform(-3, 3, (STEPS, 128, 1)).astype(np.float32)
        return x, np.sin(2 * x)

    def model(self, nn):
        return nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))

    def error(self, nn, model, x, f):
        if nn is tg.nn:
            curvature = tg.grad(lambda x: tg.grad(lambda x: model(x).sum())(x).sum())(x)
            return ((curvature + model(x) - f) ** 2).mean()
        x = x.detach().requires_grad_()
        u = model(x)
        (slope,) = torch.autograd.grad(u.sum(), x, create_graph=True)
        (curvature,) = torch.autograd.grad(slope.sum(), x, create_graph=True)
        return ((curvature + u - f) ** 2).mean()

    def jax_error(self, weights, x, f):
        def u(x):
            hidden = jnp.tanh(jnp.tanh(x @ weights[0].T + weights[1]) @ weights[2].T + weights[3])
            return hidden @ weights[4].T + weights[5]

        def along(function):  # forward mode is the cheapest for a single input
            return lambda x: jax.jvp(function, (x,), (jnp.ones_like(x),))[1]

        return jnp.mean((along(along(u))(x) + u(x) - f) ** 2)


def _imperative(job, nn, model, optimizer, batches, wrap=lambda step: step):
    @wrap
    def step(x, t):
        optimizer.zero_grad()
        job.error(nn, model, x, t).backward()
        optimizer.step()

    return lambda: [step(*batch) for batch in batches], lambda: [
        p.detach().numpy() for p in model.parameters()
    ]


def _in_jax(job, start, data, scan):
    step, state = stepper(job.jax_error, optax.adam(1e-3), start)
    function = scanned(step) if scan else jax.jit(step, donate_argnums=0)
    calls = [tuple(map(jnp.array, batch)) for batch in ([data] if scan else zip(*data))]

    def epoch():
        nonlocal state
        for batch in calls:
            state, _ = function(state, batch)
        jax.block_until_ready(state)

    return epoch, lambda: state[0]


def _ours(job, data, wrap):
    tg.manual_seed(0)
    model = job.model(tg.nn)
    return _imperative(job, tg.nn, model, tg.optim.Adam(model.parameters()), list(zip(*data)), wrap)


def steps(options):
    names = ["PyTorch", "jax.jit", "lax.scan", "eager", "jit"]
    header("Other kinds of network: µs for one step", "network", *names, "jit against the best peer")
    for job in (LeNet(), Recurrent(), Physics()):
        if options.only and type(job).__name__ not in options.only:
            continue
        data = job.data(np.random.default_rng(0))
        eager, jit = _ours(job, data, lambda step: step), _ours(job, data, tg.jit)
        start, model = eager[1](), job.model(torch.nn)
        for parameter, array in zip(model.parameters(), start, strict=True):
            parameter.data = torch.tensor(array)
        adam, batches = (
            torch.optim.Adam(model.parameters(), fused=True),
            list(zip(*map(torch.from_numpy, data))),
        )
        peers = [
            _imperative(job, torch.nn, model, adam, batches),
            *[_in_jax(job, start, data, s) for s in (0, 1)],
        ]
        trainers = dict(zip(names, [*peers, eager, jit]))
        for epoch, _ in trainers.values():
            epoch()
        assert_same_training(start, {name: weights() for name, (_, weights) in trainers.items()})
        t = {
            name: value / STEPS
            for name, value in race({n: repeated(e) for n, (e, _) in trainers.items()}).items()
        }
        row(job.name, *t.values(), times(min(t[name] for name in names[:3]) / t["jit"]))
