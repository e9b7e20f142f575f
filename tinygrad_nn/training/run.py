"""The training loop: epochs, validation, stopping and callbacks."""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from tinygrad_nn.autograd.modes import enable_grad, no_grad
from tinygrad_nn.autograd.random import numpy_generator
from tinygrad_nn.nn.module import Module
from tinygrad_nn.optim import Optimizer
from tinygrad_nn.staging.kept import Kept
from tinygrad_nn.training.console import Interrupts, Progress
from tinygrad_nn.training.data import Examples, row_orders
from tinygrad_nn.training.history import History
from tinygrad_nn.training.job import Job, has_state
from tinygrad_nn.training.objective import objective, training_step
from tinygrad_nn.training.parallel import ParallelSteps
from tinygrad_nn.training.sparse import steps_over

#: Seconds of steps between two looks at Ctrl-C and the progress bar.
_SLICE = 0.05
#: Seconds between two copies of the weights, to go back to if the loss stops being finite.
_BACKUP = 1.0


def new_seed() -> int:
    return int(numpy_generator().integers(2**62))


class Run:
    """Training from one set of initial weights. A callback is handed this after each epoch.

    It may read `model`, `optimizer`, `history`, `epoch`, `order` and `index` (the run's position among
    the restarts, or None without them), change the model and the optimiser, and call `stop`.
    """

    def __init__(self, job: Job, index: int | None = None, abandoned: Sequence[bool] = ()) -> None:
        """Another thread ends the run by putting something into `abandoned`."""
        self.job, self.index, self._abandoned = job, index, abandoned
        self.model, self.optimizer, self.history = job.model, job.optimizer, History()
        self.tensors = job.tensors()
        self.seed: int | None = None
        if job.shuffle and job.batch_size < len(job.training):
            self.seed = new_seed()
        #: With `patience`, the index of the best epoch so far and the weights at its end.
        self.best: tuple[int, list[np.ndarray]] | None = None
        #: Once the model has gone back to its best weights, those that it had after the last epoch.
        self.last: list[np.ndarray] | None = None
        #: The numbers of the training rows, in the order of the epoch that has just ended.
        self.order = np.empty(0, np.int64)
        #: The reason given to `stop`.
        self.request: str | None = None
        self._modules = list(job.model.modules())
        self._weight = sum(job.team.gather(job.training.total_weight))
        self._validators: dict[bool | str, Any] = {}

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return len(self.history.loss)

    def stop(self, reason: str = "callback") -> None:
        """End training after this epoch, with `reason` as the history's `stop_reason`."""
        self.request = reason

    def weights(self) -> list[np.ndarray]:
        return [tensor.numpy() for tensor in self.tensors]

    def set_weights(self, arrays: Sequence[np.ndarray]) -> None:
        for tensor, array in zip(self.tensors, arrays, strict=True):
            tensor.array = array.copy()

    def train(self) -> History:
        job = self.job
        if job.team.size > 1:
            self._restore(job.team.first(self._snapshot()))
        self._notify("start")
        self._back_up()
        self.history.stop_reason = self._verdict()
        shown = job.progress if job.team.rank == 0 else False
        with (
            _in_training_mode(self.model, self._modules),
            enable_grad(),
            np.errstate(over="ignore", invalid="ignore", divide="ignore"),  # `_diverge` has more to say
            Progress(shown, job.epochs, "epoch") as progress,
            Interrupts() as interrupts,
        ):
            steps = self._steps()
            while self.history.stop_reason is None:
                self._train_block(steps, progress, interrupts)
        self.check_weights()
        if self.best is not None:
            self.last = self.weights()
            self.set_weights(self.best[1])
        self._notify("finish")
        return self.history

    def _notify(self, moment: str) -> None:
        for callback in self.job.callbacks:
            if hook := getattr(callback, f"on_{moment}", None):
                hook(self)

    def _steps(self) -> Any:
        job = self.job
        batch_loss = objective(self.model, job.loss, job.training.weight is not None)
        for tensor in self.tensors:
            tensor.grad = None
        self._per_epoch = max(job.team.gather(-(-len(job.training) // job.batch_size)))
        if job.team.size > 1:
            return ParallelSteps(job, batch_loss, self._per_epoch)
        step = training_step(batch_loss, self.optimizer, self.tensors)
        options = self._options("training", job.training, job.compile, self._per_epoch)
        return steps_over(step, job.training, min(job.batch_size, len(job.training)), **options)

    def _options(self, purpose: str, examples: Examples, compile: bool | str, batches: int) -> dict[str, Any]:
        job, kept = self.job, getattr(self.optimizer, "_kept", None)
        parts = (self.model, job.loss, examples.weight is None, *self.tensors)
        reuse = (kept, purpose, parts) if isinstance(kept, Kept) else None
        return {"summed": job.summed, "compile": compile, "total": job.epochs * batches, "reuse": reuse}

    def _train_block(self, steps: Any, progress: Progress, interrupts: Interrupts) -> None:
        """Train for as many epochs as are shuffled at once. Python sees each one only if it has to."""
        job, history, first = self.job, self.history, self.epoch
        seed = None if self.seed is None else [self.seed]
        orders = row_orders(len(job.training), seed, first, job.epochs)
        totals = np.zeros(len(orders))
        watched = job.callbacks or job.patience or job.validation is not None or job.team.size > 1
        target = -math.inf if watched or job.target_loss is None else job.target_loss * self._weight
        target *= 1 + math.copysign(1e-12, target)  # rounding must not carry the steps past `_verdict`
        number = done = 0
        while done < len(orders) and history.stop_reason is None:
            end = done + 1 if watched else len(orders)
            number = interrupts.shielded(steps.run, orders[:end], totals[:end], number, _SLICE, target)
            history.compiled = steps.compiled
            latest = (number - 1) // self._per_epoch
            if not math.isfinite(totals[latest]):
                history.loss += (totals[done:latest] / self._weight).tolist()
                self._diverge(f"the loss became {totals[latest]}", self.epoch + 1)
            if number // self._per_epoch > done:
                history.loss += (totals[done : number // self._per_epoch] / self._weight).tolist()
                done = number // self._per_epoch
                self.order = orders[done - 1]
                self._end_epoch()
            if self._abandoned:
                raise RuntimeError("this run was abandoned")
            if job.team.first(time.perf_counter() > self._backup_due):
                self.check_weights()
                self._back_up()
            progress.show(
                first + number / self._per_epoch, loss=history.loss, validation=history.validation_loss
            )

    def _end_epoch(self) -> None:
        job, history = self.job, self.history
        if job.validation is not None:
            history.validation_loss.append(self._validate())
        if job.patience and (self.best is None or history.monitored[-1] < history.monitored[self.best[0]]):
            self.best = self.epoch - 1, self.weights()
        for callback in job.callbacks:
            callback(self)
        self.request = next(filter(None, job.team.gather(self.request)), None)
        history.stop_reason = self._verdict()

    def _verdict(self) -> str | None:
        """Why training should stop now, if it should."""
        job, monitored = self.job, self.history.monitored
        if job.target_loss is not None and monitored and monitored[-1] <= job.target_loss:
            return "target_loss"
        if job.patience and self.best is not None and self.epoch - 1 - self.best[0] >= job.patience:
            return "patience"
        return self.request or ("epochs" if self.epoch >= job.epochs else None)

    def _validate(self) -> float:
        job, examples = self.job, self.job.validation
        assert examples is not None
        batch_size = min(max(job.batch_size, 256), len(examples))
        batches = -(-len(examples) // batch_size)
        # If the training step could not be compiled, the user has been told why, and once is enough.
        compile = self.history.compiled and job.compile
        if compile not in self._validators:
            batch_loss = objective(self.model, job.loss, examples.weight is not None)
            options = self._options("validation", examples, compile, batches)
            steps = steps_over(batch_loss, examples, batch_size, **options)
            self._validators[compile] = steps, row_orders(len(examples), None, 0, 1), examples.total_weight
        steps, order, weight = self._validators[compile]
        total, number = np.zeros(1), 0
        with _modes_kept(self._modules), no_grad():
            for module in self._modules:
                module.training = False
            while number < batches:
                number = steps.run(order, total, number, _SLICE, -math.inf)
        totals, weights = zip(*job.team.gather((total.item(), weight)))
        if not math.isfinite(mean := sum(totals) / sum(weights)):
            self.history.loss.pop()
            self._diverge(f"the validation loss became {mean}", self.epoch + 1)
        return mean

    # Keeping the weights finite

    def _snapshot(self) -> tuple[list[np.ndarray], Any]:
        if not has_state(self.optimizer):
            return self.weights(), None
        moments = self.optimizer.state_dict()
        # Our optimisers' arrays never change, but a user's own may be written in place.
        return self.weights(), moments if isinstance(self.optimizer, Optimizer) else copy.deepcopy(moments)

    def _restore(self, snapshot: tuple[list[np.ndarray], Any]) -> None:
        weights, moments = snapshot
        self.set_weights(weights)
        if moments is not None:
            self.optimizer.load_state_dict(moments)

    def _back_up(self) -> None:
        self._backup, self._backup_epoch = self._snapshot(), self.epoch
        self._backup_due = time.perf_counter() + _BACKUP

    def check_weights(self) -> None:
        """A step's loss is taken before its update, so a finite loss does not show that all is well."""
        lost = any(
            not np.isfinite(tensor.array).all() and np.isfinite(before).all()  # a mask may always hold -inf
            for tensor, before in zip(self.tensors, self._backup[0])
        )
        if any(self.job.team.gather(lost)):
            self._diverge("the weights stopped being finite", max(self.epoch, 1))

    def _diverge(self, what: str, epoch: int) -> NoReturn:
        kept = self._backup_epoch
        self._restore(self._backup)
        for name, parameter in self.model.named_parameters():
            if np.isnan(parameter.array).any():
                raise ValueError(f'{what}, since "{name}" held NaN before training began')
        self.history.stop_reason = "diverged"
        raise FloatingPointError(
            f"{what} in epoch {epoch} of {self.job.epochs}. Lower the learning rate or scale the inputs and "
            "targets to about ±1; if that does not help, look for a log, root or division that meets 0. "
            f"The model is back at its weights from {f'around epoch {kept}' if kept else 'the start'}"
        )


@contextmanager
def _modes_kept(modules: Sequence[Module]) -> Iterator[None]:
    modes = [module.training for module in modules]
    try:
        yield
    finally:
        for module, mode in zip(modules, modes):
            if module.training != mode:  # a new attribute would have the kept steps traced again
                module.training = mode


@contextmanager
def _in_training_mode(model: Module, modules: Sequence[Module]) -> Iterator[None]:
    """A layer that was put in evaluation mode on its own, such as a frozen BatchNorm, stays in it."""
    with _modes_kept(modules):
        if not model.training:
            model.train()
        yield
