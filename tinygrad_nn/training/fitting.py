"""`fit`: checks what it is given, and hands it to one run or to several."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from tinygrad_nn.autograd.random import seeded
from tinygrad_nn.nn.module import Module
from tinygrad_nn.training.data import Examples, check_count, with_validation
from tinygrad_nn.training.history import History
from tinygrad_nn.training.job import Job, optimised
from tinygrad_nn.training.objective import is_summed, probe
from tinygrad_nn.training.restarts import best_of
from tinygrad_nn.training.resume import Checkpoint
from tinygrad_nn.training.run import Run, new_seed
from tinygrad_nn.training.team import Team


def fit(
    model: Module,
    X: Any,
    y: Any = None,
    *,
    loss: Callable[..., Any],
    optimizer: Any,
    epochs: int,
    batch_size: int | None,
    shuffle: bool = True,
    sample_weight: Any = None,
    validation: Any = None,
    patience: int | None = None,
    target_loss: float | None = None,
    n_init: int = 1,
    init: Callable[[Any], object] | None = None,
    callbacks: Iterable[Callable[[Run], object]] = (),
    compile: bool | str = True,
    progress: bool | None = None,
    comm: Any = None,
) -> History:
    """Train `model` in place on the rows of `X` and `y`, and return the `History`.

    Each step lowers `loss(model(x), t)` on a batch, or `loss(model(x))` if `y` is None.

    Args:
        X, y: arrays, lists or DataFrames with a row for each example. `X` may be a SciPy sparse matrix.
        loss: one of `nn`'s, or any function. If it returns a value for each row, their mean is taken.
        optimizer: anything with `zero_grad()` and `step()`.
        epochs: the most passes through the data.
        batch_size: rows for one step; None takes them all.
        shuffle: visit the rows in a new order each epoch. `tg.manual_seed` fixes the orders.
        sample_weight: a number for each row; a weight of 2 counts as the row given twice.
        validation: `(X, y)`, `(X, y, sample_weight)`, or the fraction of the rows to hold out.
        patience: stop after this many epochs with no new lowest loss, and go back to the best weights.
        target_loss: stop once the loss is at most this. Both go by validation if there is any.
        n_init: train from this many sets of initial weights, and keep the best run.
        init: `init(model)` sets the initial weights of each run. Without it the first run starts from
            the model as it is, and the others from each layer's `reset_parameters()`.
        callbacks: each is called with the `Run` after every epoch; schedulers and `Checkpoint` are such.
        compile: True runs the steps as machine code unless the job is tiny; or False, or "always".
        progress: whether to show a bar. None shows one on long runs, in a terminal or a notebook.
        comm: an mpi4py communicator whose ranks each pass their own rows.

    >>> from tinygrad_nn import nn, optim
    >>> model = nn.Linear.from_weights([0.0], 0.0)
    >>> error, optimizer = nn.SquaredError(), optim.SGD(model.parameters(), lr=0.2)
    >>> history = fit(model, [[0], [1], [2]], [1, 3, 5], loss=error, optimizer=optimizer,
    ...               epochs=500, batch_size=None, target_loss=1e-12)
    >>> history.stop_reason, model.predict([[10]]).round(3)
    ('target_loss', array([[21.]]))
    """
    with Team(comm) as team:
        callbacks = tuple(callbacks) if isinstance(callbacks, Iterable) else (callbacks,)
        _check_parts(model, loss, optimizer, callbacks)
        epochs, n_init = check_count("epochs", epochs), check_count("n_init", n_init)
        patience = None if patience is None else check_count("patience", patience)
        batch_size = None if batch_size is None else check_count("batch_size", batch_size)
        if compile not in (True, False, "always"):
            raise ValueError(f'compile must be True, False or "always", got {compile!r}')
        if target_loss is not None and (not isinstance(target_loss, numbers.Real) or math.isnan(target_loss)):
            raise ValueError(f"target_loss must be a number, got {target_loss!r}")

        dtype = np.result_type(*{parameter.dtype for parameter in model.parameters()} or {np.dtype(float)})
        training, held_out = with_validation(Examples.checked(X, y, sample_weight, dtype), validation, dtype)
        if team.size > 1:
            team.require_same(
                {
                    "epochs": epochs,
                    "batch_size": batch_size,
                    "patience": patience,
                    "target_loss": target_loss,
                    "n_init": n_init,
                    "having validation": held_out is not None,
                    "the number of Checkpoints": sum(isinstance(each, Checkpoint) for each in callbacks),
                    "the optimiser": type(optimizer).__name__,
                    "the model": [(key, a.shape, a.dtype.name) for key, a in model.state_dict().items()],
                }
            )
        batch_size = batch_size or max(team.gather(len(training)))
        summed = any(team.gather(is_summed(model, loss, training, batch_size)))
        if held_out is not None:
            probe(model, loss, held_out[:batch_size])  # so that a wrong shape shows before any weight changes
        job = Job(
            model=model,
            loss=loss,
            optimizer=optimizer,
            # A Checkpoint goes last, to save what the schedulers and the other callbacks have done.
            callbacks=tuple(sorted(callbacks, key=lambda callback: isinstance(callback, Checkpoint))),
            training=_scaled(training, "sample_weight", summed, team),
            validation=held_out and _scaled(held_out, "the validation rows' sample_weight", summed, team),
            summed=summed,
            epochs=epochs,
            batch_size=batch_size,
            shuffle=shuffle,
            patience=patience,
            target_loss=None if target_loss is None else float(target_loss),
            compile=compile,
            progress=progress,
            team=team,
        )
        if n_init > 1:
            return best_of(job, n_init, init)
        # Ranks that were seeded alike must still shuffle and drop out differently.
        with seeded(team.first(new_seed()) + team.rank) if team.size > 1 else nullcontext():
            if init is not None:
                init(model)
            return Run(job).train()


def _check_parts(model: Any, loss: Any, optimizer: Any, callbacks: tuple[Any, ...]) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"fit trains an nn.Module, got {model!r:.80}")
    if isinstance(loss, type) or not callable(loss):
        raise TypeError(f"loss must be a function or an object such as nn.MSELoss(), got {loss!r:.80}")
    if isinstance(optimizer, type) or not (hasattr(optimizer, "zero_grad") and hasattr(optimizer, "step")):
        raise TypeError(
            f"optimizer must be an object such as optim.SGD(model.parameters()), got {optimizer!r:.80}"
        )
    for callback in callbacks:
        if not callable(callback):
            raise TypeError(f"a callback must be callable as callback(run), got {callback!r:.80}")
    trainable = {parameter for parameter in model.parameters() if parameter.requires_grad}
    if trainable and (held := optimised(optimizer)) and trainable.isdisjoint(held):
        raise ValueError(
            "the optimiser holds none of this model's trainable parameters; was it made for an earlier model?"
        )


def _scaled(examples: Examples, name: str, summed: bool, team: Team) -> Examples:
    """For a mean loss only the weights' ratios count, so give them a mean of 1 over all the rows."""
    weight, rows = map(sum, zip(*team.gather((examples.total_weight, len(examples)))))
    if not weight:
        raise ValueError(f"{name} is zero for every row")
    if summed or examples.weight is None:
        return examples
    return replace(examples, weight=examples.weight * (rows / weight))
