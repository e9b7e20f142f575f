"""Every optimiser and schedule, to be built from `tinygrad_nn.optim` or `torch.optim` alike."""

import numpy as np
import pytest


def warm_up(epoch):
    return min(1, (epoch + 1) / 8)


OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.5, 0.9), "eps": 0.01, "weight_decay": 0.1}),
    ("AdamW", {}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.8, "eps": 0.01, "weight_decay": 0.1, "momentum": 0.5, "centered": True}),
]
SCHEDULES = [
    ("StepLR", (3, 0.5)),
    ("ExponentialLR", (0.9,)),
    ("CosineAnnealingLR", (20,)),
    ("CosineAnnealingLR", (3, 0.005)),
    ("LambdaLR", (warm_up,)),
    ("ReduceLROnPlateau", ("min", 0.5, 1)),
    ("ReduceLROnPlateau", ("max", 0.3, 0, 0.2, "abs", 2, 0.004)),
]

each_optimizer = pytest.mark.parametrize(("kind", "settings"), OPTIMIZERS)
each_schedule = pytest.mark.parametrize(("kind", "args"), SCHEDULES)


def problem(tensor, optim, kind, settings, dtype=np.float64):
    """A matrix, a vector and a scalar in two groups, and their optimiser."""
    rng = np.random.default_rng(0)
    weights = [
        tensor(np.array(rng.normal(size=shape), dtype), requires_grad=True) for shape in [(2, 3), 3, ()]
    ]
    groups = [{"params": weights[:2]}, {"params": weights[2:], "lr": 0.01}]
    return weights, getattr(optim, kind)(groups, lr=0.05, **settings)


def step(weights, optimizer):
    matrix, vector, scalar = weights
    optimizer.zero_grad()
    loss = ((matrix @ vector + scalar).tanh() ** 2).sum()
    loss.backward()
    optimizer.step()
    return loss


def advance(schedule, epoch):
    metric = 2 + np.cos(epoch) - epoch / 20
    schedule.step(*[metric] * (type(schedule).__name__ == "ReduceLROnPlateau"))
