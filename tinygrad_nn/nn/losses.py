"""Losses. None of them broadcasts: output and target must agree, except that (n,) stands for (n, 1)."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinygrad_nn.arrays import check
from tinygrad_nn.autograd.ops.activations import log_softmax
from tinygrad_nn.autograd.ops.reductions import masked_sum, sum_of_squares
from tinygrad_nn.autograd.tensor import Tensor, as_tensor
from tinygrad_nn.nn.activations import floating
from tinygrad_nn.nn.module import Module


def _paired(output: Any, target: Any) -> tuple[Tensor, Tensor]:
    """Output and target with one shape and the output's precision."""
    output = floating(output)
    target = as_tensor(target, output.dtype)
    if target.shape != output.shape:
        if (*target.shape, 1) != output.shape and (*output.shape, 1) != target.shape:
            raise ValueError(f"the output has shape {output.shape}, but the target has shape {target.shape}")
        target = target.reshape(output.shape)
    return output, target


def _checked(reduction: str) -> str:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'reduction must be "mean", "sum" or "none", got {reduction!r}')
    return reduction


def _squares(output: Any, target: Any, scale: float, reduction: str) -> Tensor:
    output, target = _paired(output, target)
    error = output - target
    if _checked(reduction) == "none":
        return error * error * scale
    return sum_of_squares(error) * (scale if reduction == "sum" else scale / error.size)


def squared_error(output: Any, target: Any, reduction: str = "sum") -> Tensor:
    """½ (t − o)², summed unless `reduction` says otherwise."""
    return _squares(output, target, 0.5, reduction)


def mse_loss(output: Any, target: Any, reduction: str = "mean") -> Tensor:
    """(t − o)², averaged unless `reduction` says otherwise."""
    return _squares(output, target, 1.0, reduction)


def cross_entropy(output: Any, target: Any, reduction: str = "mean") -> Tensor:
    """−log softmax(output) at the target class; see `CrossEntropyLoss`."""
    output, target = floating(output), as_tensor(target)
    if output.ndim == 0:
        raise ValueError("cross-entropy needs a score for each class, got a single number")
    axis = min(1, output.ndim - 1)
    classes = output.shape[axis]
    log_p = log_softmax(output, axis=axis)
    summed = axis if _checked(reduction) == "none" else None
    if target.shape == output.shape and (classes > 1 or target.dtype.kind == "f"):
        target = as_tensor(target, output.dtype)
        total = (target * np.where((target == 0) & (log_p == -np.inf), 0, log_p)).sum(summed)
    else:
        total = masked_sum(log_p, _one_hot(target, output.shape, axis), axis=summed)
    return total * (-classes / output.size if reduction == "mean" else -1.0)


def _one_hot(target: Tensor, shape: tuple[int, ...], axis: int) -> Tensor:
    classes, before, after = shape[axis], shape[:axis], shape[axis + 1 :]
    if target.shape not in ((*before, *after), (*before, 1, *after)):
        raise ValueError(
            f"the output has shape {shape}, so the target must be labels of shape {(*before, *after)} "
            f"or probabilities of shape {shape}, but it has shape {target.shape}"
        )
    labels = target.array
    valid = (labels >= 0) & (labels < classes)
    if labels.dtype.kind == "f":
        valid = valid & (labels == np.floor(labels))
    check(valid, f"class label {{}} is not a whole number from 0 to {classes - 1}", labels)
    return labels.reshape(*before, 1, *after) == np.arange(classes).reshape(classes, *[1] * len(after))


class Loss(Module):
    """A loss with a `reduction` of "mean", "sum" or "none", by which `fit` finds one example's loss."""

    def __init__(self, reduction: str = "mean") -> None:
        self.reduction = _checked(reduction)


class SquaredError(Loss):
    """E = ½ Σ (t − o)², the error of the textbook derivation of backpropagation.

    >>> SquaredError()([0.5, 1.0], [1.5, 3.0])
    Tensor(2.5)
    """

    def __init__(self, reduction: str = "sum") -> None:
        super().__init__(reduction)

    def forward(self, output: Any, target: Any) -> Tensor:
        return squared_error(output, target, self.reduction)


class MSELoss(Loss):
    """The mean of (t − o)² over all elements."""

    def forward(self, output: Any, target: Any) -> Tensor:
        return mse_loss(output, target, self.reduction)


class CrossEntropyLoss(Loss):
    """−Σ tₖ log softmax(o)ₖ, for raw scores o of shape (n, classes, ...) or (classes,).

    The target is a class label for each example, or probabilities in the shape of the scores.

    >>> round(CrossEntropyLoss()([[0.0, 0.0]], [1]).item(), 6)
    0.693147
    """

    def forward(self, output: Any, target: Any) -> Tensor:
        return cross_entropy(output, target, self.reduction)
