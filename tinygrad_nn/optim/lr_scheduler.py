"""Schedules for the learning rate. Call `step()` after each epoch, or give one to `fit` as a callback."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

from tinygrad_nn.optim.optimizer import Optimizer

__all__ = ["CosineAnnealingLR", "ExponentialLR", "LRScheduler", "LambdaLR", "ReduceLROnPlateau", "StepLR"]


def _require(ok: bool, name: str, expected: str, given: Any) -> None:
    if not ok:
        raise ValueError(f"{name} must be {expected}, got {given!r}")


class LRScheduler:
    """Subclass this and write `rate`. `last_epoch` counts the calls of `step`.

    >>> from tinygrad_nn import Tensor, optim
    >>> class Harmonic(LRScheduler):
    ...     def rate(self, lr, base_lr):
    ...         return base_lr / (1 + self.last_epoch)
    >>> schedule = Harmonic(optim.SGD([Tensor(0.0)], lr=0.5))
    >>> schedule.step()
    >>> schedule.get_last_lr()
    [0.25]
    """

    #: The attributes that change as training goes, and so make up `state_dict`.
    progress: tuple[str, ...] = ("last_epoch", "base_lrs")

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a schedule takes an optimiser first, got {type(optimizer).__name__}")
        self.optimizer = optimizer
        self.last_epoch = 0
        self.base_lrs = self.get_last_lr()

    def rate(self, lr: float, base_lr: float) -> float:
        """A group's learning rate after `last_epoch` epochs, from its rate so far and its first one."""
        raise NotImplementedError(f"{type(self).__name__} needs a rate method")

    def get_last_lr(self) -> list[float]:
        """Each group's learning rate."""
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def _apply(self) -> None:
        self.base_lrs += self.get_last_lr()[len(self.base_lrs) :]  # groups that were added since
        for group, base_lr in zip(self.optimizer.param_groups, self.base_lrs):
            group["lr"] = float(self.rate(group["lr"], base_lr))

    def step(self) -> None:
        """Go on to the next epoch."""
        self.last_epoch += 1
        self._apply()

    def __call__(self, run: Any) -> None:
        """What `fit` calls after each epoch."""
        if run.optimizer is not self.optimizer:
            raise ValueError(f"this {type(self).__name__} was made for another optimiser than the one in fit")
        self._after_epoch(run.history)

    def _after_epoch(self, history: Any) -> None:
        self.step()

    def state_dict(self) -> dict[str, Any]:
        """How far the schedule has come, fit for JSON. The rates themselves are in the optimiser's state."""
        return {name: copy.copy(getattr(self, name)) for name in self.progress}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a `state_dict`. If it does not fit, nothing changes."""
        if missing := [name for name in self.progress if name not in state]:
            raise ValueError(f"the saved schedule is no {type(self).__name__}: it has no {missing}")
        for name in self.progress:
            setattr(self, name, copy.copy(state[name]))


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        _require(
            step_size >= 1 and step_size % 1 == 0, "step_size", "a whole number of at least 1", step_size
        )
        _require(0 <= gamma < math.inf, "gamma", "a finite number of at least 0", gamma)
        super().__init__(optimizer)
        self.step_size, self.gamma = step_size, gamma

    def rate(self, lr: float, base_lr: float) -> float:
        return lr if self.last_epoch % self.step_size else lr * self.gamma


class ExponentialLR(StepLR):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float) -> None:
        super().__init__(optimizer, 1, gamma)


class CosineAnnealingLR(LRScheduler):
    """After t epochs the rate is eta_min + ½ (first rate − eta_min)(1 + cos(π t / T_max)).

    Past `T_max` it rises again.
    """

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        _require(T_max > 0, "T_max", "above 0", T_max)
        _require(eta_min >= 0, "eta_min", "at least 0", eta_min)
        super().__init__(optimizer)
        self.T_max, self.eta_min = T_max, eta_min

    def rate(self, lr: float, base_lr: float) -> float:
        before, now = (
            (1 + math.cos(math.pi * t / self.T_max)) / 2 for t in (self.last_epoch - 1, self.last_epoch)
        )
        # As a change to the rate so far, so that it combines with what another schedule has done.
        if before == 0:
            return lr + (base_lr - self.eta_min) * now
        return self.eta_min + (lr - self.eta_min) * now / before


class LambdaLR(LRScheduler):
    """After t epochs, from t = 0 on, the rate is the first rate times `lr_lambda(t)`."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Callable[[int], float]) -> None:
        super().__init__(optimizer)
        self.lr_lambda = lr_lambda
        self._apply()

    def rate(self, lr: float, base_lr: float) -> float:
        return base_lr * self.lr_lambda(self.last_epoch)


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for more than `patience` epochs.

    To count, an improvement must exceed `threshold`, as a share of the best value ("rel") or in itself
    ("abs"). `cooldown` epochs after a cut are not counted. No cut goes below `min_lr` or is under `eps`.
    In `fit` the metric is the validation loss or, without validation, the training loss.
    """

    progress = (*LRScheduler.progress, "best", "num_bad_epochs", "cooldown_counter")

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        eps: float = 1e-8,
    ) -> None:
        _require(mode in ("min", "max"), "mode", '"min" or "max"', mode)
        _require(0 <= factor < 1, "factor", "at least 0 and below 1", factor)
        _require(threshold_mode in ("rel", "abs"), "threshold_mode", '"rel" or "abs"', threshold_mode)
        _require(min_lr >= 0, "min_lr", "at least 0", min_lr)
        super().__init__(optimizer)
        self.mode, self.factor, self.patience, self.cooldown = mode, factor, patience, cooldown
        self.threshold, self.threshold_mode, self.min_lr, self.eps = threshold, threshold_mode, min_lr, eps
        self.best: float | None = None
        self.num_bad_epochs = self.cooldown_counter = 0

    def _improves(self, metric: float) -> bool:
        if self.best is None:
            return math.isfinite(metric)
        gain = self.best - metric if self.mode == "min" else metric - self.best
        return gain > self.threshold * (abs(self.best) if self.threshold_mode == "rel" else 1)

    def rate(self, lr: float, base_lr: float) -> float:
        lower = max(lr * self.factor, self.min_lr)
        return lower if lr - lower > self.eps else lr

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        """Go on to the next epoch, given this one's metric as a number or a Tensor."""
        metric = float(metrics.item() if hasattr(metrics, "item") else metrics)
        self.last_epoch += 1
        if self._improves(metric):
            self.best, self.num_bad_epochs = metric, 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._apply()
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0

    def _after_epoch(self, history: Any) -> None:
        _require(self.mode == "min", "mode", '"min" in fit, where the metric is a loss', self.mode)
        self.step((history.validation_loss or history.loss)[-1])
