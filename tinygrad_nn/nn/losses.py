"""What all losses share, and the losses for real-valued targets.

No loss broadcasts: output and target must agree, except that (n,) stands for (n, 1).
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tinygrad_nn.autograd.ops.reductions import sum_of_squares
from tinygrad_nn.autograd.tensor import Tensor, as_tensor
from tinygrad_nn.nn.activations import floating
from tinygrad_nn.nn.arguments import plain
from tinygrad_nn.nn.module import Module


def paired(output: Any, target: Any) -> tuple[Tensor, Tensor]:
    """Output and target with one shape and the output's precision."""
    output = floating(output)
    target = as_tensor(target, output.dtype)
    if target.shape != output.shape:
        if (*target.shape, 1) != output.shape and (*output.shape, 1) != target.shape:
            raise ValueError(f"the output has shape {output.shape}, but the target has shape {target.shape}")
        target = target.reshape(output.shape)
    return output, target


def checked(reduction: str) -> str:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'reduction must be "mean", "sum" or "none", got {reduction!r}')
    return reduction


def refuse_empty(output: Tensor) -> int:
    raise ValueError(f"a mean loss needs at least one example, and the output has shape {output.shape}")


def reduced(losses: Tensor, reduction: str) -> Tensor:
    """Each element's loss, their sum or their mean."""
    if checked(reduction) == "none":
        return losses
    return losses.sum() if reduction == "sum" else losses.sum() / (losses.size or refuse_empty(losses))


def _squares(output: Any, target: Any, scale: float, reduction: str) -> Tensor:
    output, target = paired(output, target)
    error = output - target
    if checked(reduction) == "none":
        return error * error * scale
    return sum_of_squares(error, scale if reduction == "sum" else scale / (error.size or refuse_empty(error)))


def squared_error(output: Any, target: Any, reduction: str = "sum") -> Tensor:
    """½ (t − o)², summed unless `reduction` says otherwise."""
    return _squares(output, target, 0.5, reduction)


def mse_loss(output: Any, target: Any, reduction: str = "mean") -> Tensor:
    """(t − o)², averaged unless `reduction` says otherwise."""
    return _squares(output, target, 1.0, reduction)


def l1_loss(output: Any, target: Any, reduction: str = "mean") -> Tensor:
    """|t − o|, averaged unless `reduction` says otherwise."""
    output, target = paired(output, target)
    return reduced((output - target).abs(), reduction)


def _checked_delta(delta: float) -> float:
    if not delta > 0:
        raise ValueError(f"delta must be above 0, got {delta}")
    return plain(delta)


def huber_loss(output: Any, target: Any, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Squared error up to `delta` and absolute error beyond it; see `HuberLoss`."""
    output, target = paired(output, target)
    error, delta = output - target, _checked_delta(delta)
    bounded = np.clip(error, -delta, delta)
    return reduced(bounded * (error - 0.5 * bounded), reduction)


class Loss(Module):
    """A loss with a `reduction` of "mean", "sum" or "none", by which `fit` finds one example's loss."""

    def __init__(self, reduction: str = "mean") -> None:
        self.reduction = checked(reduction)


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
    """The mean of (t − o)² over all elements.

    >>> MSELoss()([[0.0], [4.0]], [0, 2])
    Tensor(2.)
    """

    def forward(self, output: Any, target: Any) -> Tensor:
        return mse_loss(output, target, self.reduction)


class L1Loss(Loss):
    """The mean of |t − o| over all elements.

    >>> L1Loss()([0.0, 4.0], [1, 2])
    Tensor(1.5)
    """

    def forward(self, output: Any, target: Any) -> Tensor:
        return l1_loss(output, target, self.reduction)


class HuberLoss(Loss):
    """The mean of ½ e² where the error e = |t − o| is at most δ, and of δ (e − ½ δ) elsewhere.

    >>> HuberLoss(reduction="none")([0.5, 3.0], [0, 0])
    Tensor([0.125, 2.5  ])
    """

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction)
        self.delta = _checked_delta(delta)

    def forward(self, output: Any, target: Any) -> Tensor:
        return huber_loss(output, target, self.reduction, self.delta)
