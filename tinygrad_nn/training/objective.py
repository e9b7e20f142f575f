"""The loss of a batch, and the step that lowers it. These closures are all that gets compiled."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_nn.autograd.random import seeded
from tinygrad_nn.autograd.tensor import Tensor, wrap
from tinygrad_nn.nn.module import Module
from tinygrad_nn.training.data import Examples

Objective = Callable[..., Tensor]


def objective(model: Module, loss: Any, weighted: bool) -> Objective:
    """A function from a batch (x, then t and the rows' weights if there are any) to one number."""
    total: Objective = np.sum if getattr(loss, "reduction", None) == "sum" else np.mean

    def plain(x: Tensor, *target: Tensor) -> Tensor:
        value = _tensor(loss(model(x), *target))
        return total(value) if value.shape else value

    def with_weights(x: Tensor, *rest: Tensor) -> Tensor:
        *target, weight = rest
        values = _tensor(_unreduced(loss)(model(x), *target))
        if values.shape[:1] != weight.shape:
            raise ValueError(
                f"sample_weight needs a loss for each of the batch's {len(weight)} rows, got shape "
                f"{values.shape}: have the loss function return them, and fit will take the weighted mean"
            )
        return total(values * weight.reshape(-1, *[1] * (values.ndim - 1)))

    return with_weights if weighted else plain


def _unreduced(loss: Any) -> Any:
    if isinstance(loss, Module) and hasattr(loss, "reduction"):
        loss = copy.copy(loss)
        loss.reduction = "none"
    return loss


def _tensor(value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"the loss must return a Tensor, got {type(value).__name__}")
    return value


def training_step(batch_loss: Objective, optimizer: Any, tensors: Sequence[Tensor]) -> Objective:
    def step(*batch: Tensor) -> Tensor:
        optimizer.zero_grad()
        value = batch_loss(*batch)
        value.backward()
        optimizer.step()
        for tensor in tensors:  # a gradient that does not outlive the step need never be stored
            tensor.grad = None
        return value

    return step


def probe(model: Module, loss: Any, examples: Examples) -> float:
    """The loss of some examples, found with no effect on the model or on the random numbers."""
    batch_loss = objective(model, loss, examples.weight is not None)
    with model.evaluating(), seeded(0), np.errstate(all="ignore"):
        return batch_loss(*map(wrap, examples.arrays())).item()


def is_summed(model: Module, loss: Any, examples: Examples, batch_size: int) -> bool:
    """Whether the loss adds up a batch's rows. If it does not say, see what giving each row twice does."""
    if hasattr(loss, "reduction") or examples.weight is not None:
        return getattr(loss, "reduction", None) == "sum"
    for start in range(0, len(examples), batch_size):
        rows = np.arange(start, min(start + batch_size, len(examples)))
        if once := probe(model, loss, examples[rows]):
            try:
                twice = probe(model, loss, examples[np.tile(rows, 2)])
            except ValueError:  # it is tied to one number of rows, so report it as it comes
                return False
            return not math.isclose(once, twice, rel_tol=1e-4)
    return False
