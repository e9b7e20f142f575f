"""RMSprop."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array
from tinygrad_nn.optim.optimizer import Group, Optimizer, flushed


class RMSprop(Optimizer):
    """w ← w − lr · g / (√v + eps), where v ← αv + (1 − α) g².

    `centered` takes the square of g's running mean off v. With `momentum`, the quotient feeds a velocity.
    """

    moments = ("square_avg", "grad_avg", "momentum_buffer")

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
    ) -> None:
        settings = {"alpha": alpha, "eps": eps, "weight_decay": weight_decay, "momentum": momentum}
        super().__init__(params, {"lr": lr, **settings, "centered": centered})

    def check(self, group: Group) -> None:
        super().check(group)
        if not 0 <= group["alpha"] < 1:
            raise ValueError(f"alpha must be at least 0 and below 1, got {group['alpha']}")

    def update(self, weight: Array, gradient: Array, state: dict[str, Array], group: Group) -> Array:
        alpha = group["alpha"]
        g = gradient + group["weight_decay"] * weight if group["weight_decay"] else gradient
        state["step"] = state.get("step", np.float64(0)) + 1  # unused here, but PyTorch's state has it
        v = state["square_avg"] = flushed(alpha * state.get("square_avg", 0) + (1 - alpha) * g * g)
        if group["centered"]:
            m = state["grad_avg"] = flushed(alpha * state.get("grad_avg", 0) + (1 - alpha) * g)
            v = np.maximum(v - m * m, 0)  # under a steady gradient, rounding can take it below 0
        move = g / (np.sqrt(v) + group["eps"])
        if momentum := group["momentum"]:
            move = state["momentum_buffer"] = flushed(momentum * state.get("momentum_buffer", 0) + move)
        return weight - group["lr"] * move
