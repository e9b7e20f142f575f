"""Recover the stiffness k of a damped spring, u″ + u′ + k u = 0, from 15 noisy measurements of u.

A network stands for u(t). It learns to fit the measurements and to obey the equation, and k learns with it.
"""

import numpy as np

import tinygrad_nn as tg
from tinygrad_nn import nn, optim

TRUE_K, STEPS = 20.0, 6000
times = np.linspace(0, 2, 15)[:, None]
measured = np.exp(-times / 2) * np.cos(np.sqrt(TRUE_K - 1 / 4) * times)
measured += np.random.default_rng(0).normal(0, 0.01, times.shape)
grid = np.linspace(0, 2, 64)[:, None]  # where the equation must hold

tg.manual_seed(0)
u = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
k = nn.Parameter(1.0)
optimizer = optim.Adam([{"params": u.parameters()}, {"params": [k], "lr": 0.05}], lr=0.005)
schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)

# Each output depends on its own time alone, so the gradient of the sum holds all their derivatives.
velocity = tg.grad(lambda t: u(t).sum())
acceleration = tg.grad(lambda t: velocity(t).sum())


@tg.jit
def step():
    optimizer.zero_grad()
    residual = acceleration(grid) + velocity(grid) + k * u(grid)
    loss = np.mean((u(times) - measured) ** 2) + 1e-3 * np.mean(residual**2)
    loss.backward()
    optimizer.step()
    return loss


for number in range(1, STEPS + 1):
    loss = step()
    schedule.step()
    if number % 1000 == 0:
        print(f"step {number}: loss {loss:.2e}, k = {k:.3f}")
print(f"k is {abs(k.item() / TRUE_K - 1):.2%} from its true value of {TRUE_K}; compiled: {step.compiled}")
