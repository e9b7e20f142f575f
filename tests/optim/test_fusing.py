"""In an eager loop a built-in formula becomes machine code, and no bit changes."""

import pickle
import sys

import numpy as np
import pytest

from tests.optim.cases import each_optimizer, problem
from tinygrad_nn import Tensor, optim
from tinygrad_nn.arrays import leaves
from tinygrad_nn.optim import fusing


@pytest.fixture(autouse=True)
def fuse_at_once(monkeypatch):
    monkeypatch.setattr(fusing, "_COMPILING", 0)


def is_fused(optimizer):
    return any(function.compiled for _, function in optimizer._kept._functions.values())


def assert_same_bits(make, between=lambda turn, optimizer: optimizer, steps=12):
    """Return the optimiser that was allowed to fuse."""
    histories = []
    for fused in (False, True):
        optimizer, rng, history = make(), np.random.default_rng(0), []
        optimizer.fused = fused
        for turn in range(steps):
            for weight in optimizer.parameters():
                weight.grad = rng.normal(size=weight.shape)
            optimizer = between(turn, optimizer) or optimizer
            optimizer.step()
            arrays = [w.numpy() for w in optimizer.parameters()] + leaves(optimizer.state_dict()["state"])
            history.append([(array.dtype, array.tobytes()) for array in arrays])
        histories.append(history)
        assert fused or not is_fused(optimizer)
    assert histories[0] == histories[1]
    return optimizer


def adam(dtype=np.float32, kind=optim.Adam):
    return kind([Tensor(np.linspace(-1, 1, n), True, dtype) for n in (37, 5)], lr=0.1)


@each_optimizer
@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
def test_each_formula_with_groups_and_a_schedule(kind, settings, dtype):
    schedules = []

    def make():
        _, optimizer = problem(Tensor, optim, kind, settings, dtype)
        if (kind, settings) == ("SGD", {}):  # so short a formula only pays on large weights
            optimizer.add_param_group({"params": Tensor(np.ones(40_000, dtype), True)})
        schedules.append(optim.lr_scheduler.CosineAnnealingLR(optimizer, 20))
        return optimizer

    assert is_fused(assert_same_bits(make, lambda *_: schedules[-1].step()))


def test_a_rate_that_numpy_computed():
    def between(turn, optimizer):
        optimizer.param_groups[0]["lr"] = np.cos(turn / 20) / 7
        if turn % 2:
            optimizer.param_groups[0].update(lr=np.float32(0.3) / turn)

    assert is_fused(assert_same_bits(adam, between))


def test_missing_gradients_freezing_loading_and_pickling():
    def between(turn, optimizer):
        first, second = optimizer.parameters()
        if turn in (6, 7, 12):
            first.grad = None
        second.requires_grad = turn != 14
        if turn == 20:
            optimizer.load_state_dict(optimizer.state_dict())
        return pickle.loads(pickle.dumps(optimizer)) if turn == 25 else None

    assert is_fused(assert_same_bits(adam, between, steps=32))


def test_float16_stays_in_numpy():
    assert not is_fused(assert_same_bits(lambda: adam(np.float16, lambda w, lr: optim.Adam(w, lr, eps=0.01))))


def test_a_subclass_stays_in_numpy():
    class Squashed(optim.Adam):
        def _move(self, gradient, state, group):
            return np.tanh(super()._move(gradient, state, group))

    assert not is_fused(assert_same_bits(lambda: adam(kind=Squashed)))


def test_without_llvmlite(monkeypatch):
    monkeypatch.setattr(sys.modules["tinygrad_nn.staging.jit"], "has_compiler", lambda: False)
    assert not is_fused(assert_same_bits(adam, steps=30))
