"""Adam, and its variant with decoupled weight decay."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array
from tinygrad_nn.optim.optimizer import Group, Optimizer, flushed


class Adam(Optimizer):
    """w ← w − lr · m̂ / (√v̂ + eps), where m̂ and v̂ are unbiased running means of g and g²."""

    moments = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})

    def check(self, group: Group) -> None:
        super().check(group)
        if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
            raise ValueError(f"betas must be two numbers, at least 0 and below 1, got {group['betas']}")

    def update(self, weight: Array, gradient: Array, state: dict[str, Array], group: Group) -> Array:
        if group["weight_decay"]:
            gradient = gradient + group["weight_decay"] * weight
        return weight - self._move(gradient, state, group)

    def _move(self, gradient: Array, state: dict[str, Array], group: Group) -> Array:
        beta1, beta2 = group["betas"]
        state["step"] = state.get("step", np.float64(0)) + 1
        m = state["exp_avg"] = flushed(beta1 * state.get("exp_avg", 0) + (1 - beta1) * gradient)
        v = state["exp_avg_sq"] = flushed(
            beta2 * state.get("exp_avg_sq", 0) + (1 - beta2) * gradient * gradient
        )
        # Both corrections are folded into two numbers, which leaves one division for each weight.
        t = state["step"].item()
        root = np.sqrt(1 - beta2**t).item()
        return (group["lr"] * root / (1 - beta1**t)) * m / (np.sqrt(v) + group["eps"] * root)


class AdamW(Adam):
    """Adam, except that weight decay shrinks the weights directly: w ← (1 − lr · weight_decay) w."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def update(self, weight: Array, gradient: Array, state: dict[str, Array], group: Group) -> Array:
        return (1 - group["lr"] * group["weight_decay"]) * weight - self._move(gradient, state, group)
