"""The solvers "sgd" and "adam": scikit-learn's update rules, schedules and stopping, handed to `fit`."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tinygrad_nn import optim
from tinygrad_nn.arrays import Array
from tinygrad_nn.autograd.random import seeded
from tinygrad_nn.autograd.tensor import wrap
from tinygrad_nn.optim.optimizer import Group, Optimizer, flushed
from tinygrad_nn.sklearn.holdout import Holdout
from tinygrad_nn.sklearn.network import PenalisedLoss, Weights, build, load, weights_of
from tinygrad_nn.sklearn.plan import in_batches
from tinygrad_nn.training.data import Examples
from tinygrad_nn.training.fitting import fit
from tinygrad_nn.training.run import Run

if TYPE_CHECKING:
    from tinygrad_nn.sklearn.base import BaseMLP

#: learning_rate="adaptive" divides the rate by so much at each stall, and gives up at the floor.
_SLOWDOWN, _FLOOR = 5, 1e-6


class Momentum(Optimizer):
    """v ← μv − lr · g and w ← w + v. Unlike in `optim.SGD`, a new rate leaves the velocity as it is."""

    moments = ("velocity",)

    def update(self, weight: Array, gradient: Array, state: dict[str, Array], group: Group) -> Array:
        push = -group["lr"] * gradient
        velocity = state["velocity"] = flushed(group["momentum"] * state["velocity"] + push)
        return weight + (group["momentum"] * velocity + push if group["nesterov"] else velocity)


class Adam(optim.Adam):
    """Adam with eps added to √v before the correction of its bias, and not after."""

    def update(self, weight: Array, gradient: Array, state: dict[str, Array], group: Group) -> Array:
        t = (state["step"] + 1).item()
        eps = group["eps"] / (1 - group["betas"][1] ** t) ** 0.5
        return super().update(weight, gradient, state, Group(group, eps=eps))


def settings(mlp: BaseMLP) -> tuple[Any, ...]:
    """All that a `Descent` is made from. While these stay the same, `partial_fit` goes on with it."""
    momentum, adam = (mlp.momentum, mlp.nesterovs_momentum), (mlp.beta_1, mlp.beta_2, mlp.epsilon)
    return mlp.solver, mlp.activation, mlp.learning_rate_init, momentum, adam, [c.shape for c in mlp.coefs_]


class Descent:
    """A network in training, with its optimiser and the count of epochs without progress."""

    def __init__(self, mlp: BaseMLP) -> None:
        self.settings = settings(mlp)
        self.network = build((mlp.coefs_, mlp.intercepts_), mlp.activation)
        self.parameters = list(self.network.parameters())
        rate = float(mlp.learning_rate_init)
        self.optimizer = (
            Adam(self.parameters, rate, (mlp.beta_1, mlp.beta_2), mlp.epsilon)
            if mlp.solver == "adam"
            else Momentum(
                self.parameters, {"lr": rate, "momentum": mlp.momentum, "nesterov": mlp.nesterovs_momentum}
            )
        )
        for parameter in self.parameters:  # with the state there from the start, one trace fewer is needed
            state = self.optimizer.state[parameter]
            state |= {name: wrap(np.zeros_like(parameter.array)) for name in self.optimizer.moments}
            if mlp.solver == "adam":
                state["step"] = wrap(np.float64(0))
        self.lowest, self.stalls = math.inf, 0

    def train(
        self, mlp: BaseMLP, examples: Examples, holdout: Holdout | None, partial: bool, seed: int
    ) -> tuple[Weights, list[float]]:
        """Go on from the estimator's weights. Returns the new ones, and the loss in each epoch."""
        epochs = 1 if partial else mlp.max_iter
        self._convert(np.dtype(mlp.coefs_[0].dtype if mlp.dtype is None else mlp.dtype))
        load((mlp.coefs_, mlp.intercepts_), self.parameters)  # the user may have edited them
        batched, batch_size = in_batches(examples, mlp.batch_size, mlp.shuffle)
        losses: list[float] = []
        schedule = mlp.learning_rate if mlp.solver == "sgd" else "constant"

        def after_epoch(run: Run) -> None:
            losses.append(run.history.loss[-1])
            _say(mlp, f"Iteration {run.epoch}, loss = {losses[-1]:.8f}")
            if holdout is None:
                self._count_stall(losses[-1], mlp.tol)
            else:
                self._count_stall(holdout.judge(weights_of(self.parameters)), mlp.tol * holdout.baseline)
                _say(mlp, f"Validation score: {holdout.scores[-1]:f}, loss = {holdout.losses[-1]:.8f}")
            if schedule == "invscaling":
                seen = mlp.t_ + run.epoch * len(examples)
                self.optimizer.lr = mlp.learning_rate_init / (seen + 1) ** mlp.power_t
            if self.stalls > mlp.n_iter_no_change:
                stalled = f"{'Validation' if holdout else 'Training'} loss stalled for {self.stalls} epochs."
                if schedule == "adaptive" and self.optimizer.lr > _FLOOR:
                    self.optimizer.lr, self.stalls = self.optimizer.lr / _SLOWDOWN, 0
                    _say(mlp, f"{stalled} The learning rate is now {self.optimizer.lr:g}.")
                else:
                    run.stop("tol")
                    _say(mlp, f"{stalled} Stopping.")

        try:
            with seeded(seed):
                history = fit(
                    self.network,
                    batched.X,
                    batched.y,
                    sample_weight=batched.weight,
                    loss=PenalisedLoss(self.parameters, mlp.out_activation_, mlp.alpha, batched.weight),
                    optimizer=self.optimizer,
                    epochs=epochs,
                    batch_size=batch_size,
                    shuffle=mlp.shuffle,
                    callbacks=[after_epoch],
                    progress=False,
                )
        except KeyboardInterrupt:
            warnings.warn("Training interrupted by user.", stacklevel=2)
        else:
            if history.stop_reason == "epochs" and not partial:
                warnings.warn(
                    f"Stochastic Optimizer: Maximum iterations ({mlp.max_iter}) reached before the loss "
                    "converged. Raise max_iter, or scale the data.",
                    ConvergenceWarning,
                    stacklevel=2,
                )
        return holdout.best[2] if holdout and holdout.best else weights_of(self.parameters), losses

    def _convert(self, dtype: np.dtype) -> None:
        if dtype != self.parameters[0].dtype:
            self.network.astype(dtype)
            self.optimizer.load_state_dict(self.optimizer.state_dict())  # which converts the moments

    def _count_stall(self, loss: float, tol: float) -> None:
        self.stalls = 0 if loss <= self.lowest - tol else self.stalls + 1
        self.lowest = min(self.lowest, loss)


def _say(mlp: BaseMLP, line: str) -> None:
    if mlp.verbose:
        print(line)
