"""A checked request for training."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.nn.module import Module
from tinygrad_nn.training.data import Examples
from tinygrad_nn.training.team import Team


@dataclass(frozen=True)
class Job:
    """The arguments of `fit`, as a run needs them."""

    model: Module
    loss: Any
    optimizer: Any
    callbacks: tuple[Callable[[Any], object], ...]
    training: Examples
    validation: Examples | None
    summed: bool
    epochs: int
    batch_size: int
    shuffle: bool
    patience: int | None
    target_loss: float | None
    compile: bool | str
    progress: bool | None
    team: Team

    def tensors(self) -> list[Tensor]:
        """All that training may change: the model's, the loss's, and any others that the optimiser holds."""
        modules = [module for module in (self.model, self.loss) if isinstance(module, Module)]
        held = [tensor for module in modules for tensor in (*module.parameters(), *module.buffers())]
        return list(dict.fromkeys([*held, *optimised(self.optimizer)]))

    def stateful_callbacks(self) -> list[Any]:
        return [callback for callback in self.callbacks if has_state(callback)]


def optimised(optimizer: Any) -> list[Tensor]:
    """The Tensors that an optimiser trains, as far as they can be seen in a user's own class."""
    if hasattr(optimizer, "param_groups"):
        return [parameter for group in optimizer.param_groups for parameter in group["params"]]
    lists = (held for held in getattr(optimizer, "__dict__", {}).values() if isinstance(held, list | tuple))
    return [item for held in lists for item in held if isinstance(item, Tensor) and item.requires_grad]


def has_state(thing: Any) -> bool:
    return hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict")
