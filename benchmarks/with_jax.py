"""A workload in JAX with optax: buffers donated, data already on the device, weights laid out as in Flax."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax


def build(workload):
    """The step, as `lax.scan` wants it, and its first state."""
    activations = {
        "sigmoid": jax.nn.sigmoid,
        "tanh": jnp.tanh,
        "relu": jax.nn.relu,
        "softsign": jax.nn.soft_sign,
    }
    activation = activations[workload.activation]
    loss = {
        "squared": lambda o, t: 0.5 * jnp.sum((o - t) ** 2),
        "cross_entropy": lambda o, t: optax.softmax_cross_entropy_with_integer_labels(o, t).mean(),
        "pseudo_huber": lambda o, t: jnp.mean(jnp.sqrt(1 + (o - t) ** 2) - 1),
    }[workload.loss]
    if workload.optimizer == "adam":
        optimizer = optax.adam(workload.lr)
    else:
        optimizer = optax.sgd(workload.lr, momentum=0.9 if workload.optimizer == "momentum" else None)

    def error(weights, x, t):
        for k in range(0, len(weights), 2):
            x = x @ weights[k] + weights[k + 1]
            if workload.squashed or k + 2 < len(weights):
                x = activation(x)
        return loss(x, t)

    return stepper(error, optimizer, [array.T for array in workload.weights()])


def stepper(error, optimizer, weights):
    def step(state, batch):
        weights, moments = state
        value, gradients = jax.value_and_grad(error)(weights, *batch)
        updates, moments = optimizer.update(gradients, moments, weights)
        return (optax.apply_updates(weights, updates), moments), value

    weights = [jnp.array(array) for array in weights]
    return step, (weights, optimizer.init(weights))


def scanned(step):
    return jax.jit(functools.partial(jax.lax.scan, step), donate_argnums=0)


def _trainer(workload, prepare):
    precision = functools.partial(jax.enable_x64, workload.dtype == "float64")
    with precision():
        step, state = build(workload)
        function, calls, steps = prepare(step)

    def work(epochs):
        nonlocal state
        with precision():
            for _ in range(epochs):
                for batch in calls:
                    state, _ = function(state, batch)
            jax.block_until_ready(state)
        return epochs * steps

    return work, lambda: [np.array(array).T for array in state[0]]


def jit(workload, steps):
    def prepare(step):
        batches = [tuple(map(jnp.array, batch)) for batch in zip(*workload.batches(min(steps, 500)))]
        return jax.jit(step, donate_argnums=0), batches, len(batches)

    return _trainer(workload, prepare)


def scan(workload, steps):
    def prepare(step):
        epoch = tuple(map(jnp.array, workload.batches(steps)))
        return scanned(step), [epoch], len(epoch[0])

    return _trainer(workload, prepare)
