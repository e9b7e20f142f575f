"""Stochastic gradient descent."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tinygrad_nn.arrays import Array
from tinygrad_nn.optim.optimizer import Group, Optimizer, flushed


class SGD(Optimizer):
    """w ← w − lr · g. With momentum μ, g is replaced by the velocity v ← μv + (1 − dampening) g.

    >>> from tinygrad_nn import Tensor
    >>> w = Tensor(1.0, requires_grad=True)
    >>> (w * w).backward()
    >>> SGD([w], lr=0.1).step()
    >>> w.item()
    0.8
    """

    moments = ("momentum_buffer",)

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        settings = {"momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        super().__init__(params, {"lr": lr, **settings, "nesterov": nesterov})

    def check(self, group: Group) -> None:
        super().check(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("nesterov=True needs momentum above 0 and no dampening")

    def update(self, weight: Array, gradient: Array, state: dict[str, Array], group: Group) -> Array:
        if group["weight_decay"]:
            gradient = gradient + group["weight_decay"] * weight
        if momentum := group["momentum"]:
            velocity = gradient
            if "momentum_buffer" in state:
                velocity = flushed(momentum * state["momentum_buffer"] + (1 - group["dampening"]) * gradient)
            state["momentum_buffer"] = velocity
            gradient = gradient + momentum * velocity if group["nesterov"] else velocity
        return weight - group["lr"] * gradient
