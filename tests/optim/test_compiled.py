"""Compiled, each optimiser takes the steps that it takes eagerly."""

import numpy as np
import pytest

import tinygrad_nn as tg
from tests.optim.cases import each_optimizer, problem, step
from tinygrad_nn import Tensor, nn, optim
from tinygrad_nn.arrays import leaves


def assert_same(run, dtype):
    tolerance = 1e-4 if dtype == "float32" else 1e-11
    for compiled, eager in zip(run(tg.jit), run(lambda f: f), strict=True):
        np.testing.assert_allclose(compiled, eager, rtol=tolerance, atol=tolerance, strict=True)


@each_optimizer
@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
def test_weights_and_state_under_a_schedule(kind, settings, dtype):
    def run(wrapper):
        weights, optimizer = problem(Tensor, optim, kind, settings, dtype)
        schedule, losses = optim.lr_scheduler.ExponentialLR(optimizer, 0.9), []
        once = wrapper(lambda: step(weights, optimizer))
        for _ in range(10):
            losses.append(once().numpy())
            schedule.step()
        assert getattr(once, "compiled", True)
        return [*losses, *[w.numpy() for w in weights], *leaves(optimizer.state_dict()["state"])]

    assert_same(run, dtype)


@pytest.mark.parametrize(
    "clip",
    [
        lambda weights: nn.utils.clip_grad_norm_(weights, 2.0),
        lambda weights: nn.utils.clip_grad_norm_(weights, 1.0, np.inf),
        lambda weights: nn.utils.clip_grad_value_(weights, 1.0),
    ],
)
def test_clipping_acts_on_some_steps_and_not_on_others(clip):
    def run(wrapper):
        weights, optimizer = problem(Tensor, optim, "SGD", {}, np.float32)

        @wrapper
        def once(scale):
            optimizer.zero_grad()
            sum((w * w * scale).sum() for w in weights).backward()
            clip(weights)
            optimizer.step()

        for scale in [5, 0.01] * 4:
            once(np.array(scale, np.float32))
        assert getattr(once, "compiled", True)
        return [x.numpy() for w in weights for x in (w, w.grad)]

    assert_same(run, "float32")
