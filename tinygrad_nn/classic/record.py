"""The record of a one-layer method's updates.

Writing down the weights at every step would cost more than the step. So training keeps them once an epoch,
and the record replays an epoch when someone first looks into it.
"""

from __future__ import annotations

import copy
import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygrad_nn import nn, optim
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.classic.whitening import Whitening
from tinygrad_nn.training import Run, fit
from tinygrad_nn.training.data import row_orders

#: A longer record prints only its two ends.
_PRINTED = 60


@dataclass(frozen=True, eq=False)
class Update:
    """One example and what it did. With several units, all but `x` have an entry for each unit."""

    #: Counted from 1.
    epoch: int
    #: The example's position in X.
    row: int
    x: np.ndarray
    #: S, o and t.
    sum: Any
    output: Any
    target: Any
    #: As they are after the update.
    weights: np.ndarray
    bias: Any


def of_units(values: np.ndarray) -> Any:
    """`values` without their leading axis if there is only one unit."""
    if len(values) > 1:
        return values.copy()
    return values[0].copy() if values.ndim > 1 else values.item()


class Trail:
    """A callback that keeps all that is needed to go through any epoch again."""

    def __init__(
        self,
        model: nn.Sequential,
        X: np.ndarray,
        targets: np.ndarray,
        lr: float,
        whitening: Whitening | None = None,
    ) -> None:
        self.whitening = whitening
        self.model, self.X, self.targets, self.lr = copy.deepcopy(model), X, targets, lr
        #: The weights and biases at the start, and after each epoch.
        self.marks = [(model[0].weight.numpy(), model[0].bias.numpy())]
        self._shuffling: list[int] | None = None
        self._replayed: tuple[int, np.ndarray, np.ndarray] | None = None
        self._latest: tuple[int, int, np.ndarray, np.ndarray] | None = None

    def __call__(self, run: Run) -> None:
        weights, bias = (parameter.numpy() for parameter in run.model.parameters())
        self.marks.append((weights, bias))
        self._shuffling = None if run.seed is None else [run.seed]

    def reported(self, weights: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weights and biases from training, in the units of the user's data."""
        return (weights, bias) if self.whitening is None else self.whitening.undo(weights, bias)

    def replay(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows in this epoch's order, and the outputs that they got."""
        replayed = self._replayed
        if replayed is None or replayed[0] != epoch:
            rows = row_orders(len(self.X), self._shuffling, epoch, epoch + 1)[0]
            model, loss = copy.deepcopy(self.model), _Witness()
            model[0].weight, model[0].bias = self.marks[epoch]
            fit(
                model,
                self.X[rows],
                self.targets[rows],
                loss=loss,
                optimizer=optim.SGD(model.parameters(), self.lr),
                epochs=1,
                batch_size=1,
                shuffle=False,
                compile=False,
                progress=False,
            )
            self._replayed = replayed = epoch, rows, np.concatenate(loss.outputs)
        return replayed[1:]

    def update(self, epoch: int, step: int) -> Update:
        rows, outputs = self.replay(epoch)
        # Going on from the last step looked at keeps a pass through the record linear in its length.
        latest = self._latest
        resumable = latest is not None and latest[0] == epoch and latest[1] <= step
        _, start, weights, bias = latest if latest and resumable else (epoch, 0, *self.marks[epoch])
        for row, output in zip(rows[start : step + 1], outputs[start : step + 1]):
            before = weights, bias
            error = self.targets[row] - output
            weights = weights + self.lr * np.outer(error, self.X[row])
            bias = bias + self.lr * error * self.model[0].bias.requires_grad
        self._latest = epoch, step, *before
        x = (self.whitening or self).X[row].copy()
        values = before[0] @ self.X[row] + before[1], output, self.targets[row], *self.reported(weights, bias)
        return Update(epoch + 1, int(row), x, *map(of_units, values))


class _Witness(nn.SquaredError):
    def __init__(self) -> None:
        super().__init__()
        self.outputs: list[np.ndarray] = []

    def forward(self, output: Any, target: Any) -> Tensor:
        self.outputs.append(output.numpy())
        return super().forward(output, target)


class Record(Sequence[Update]):
    """A sequence of `Update`s that prints as a table. Given each epoch's `mistakes`, it holds only those."""

    def __init__(self, trail: Trail, mistakes: Sequence[int] | None = None) -> None:
        self._trail, self._only_mistakes = trail, mistakes is not None
        counts = [len(trail.X)] * (len(trail.marks) - 1) if mistakes is None else mistakes
        self._starts = np.cumsum([0, *counts])
        self._wrong: tuple[int, np.ndarray] | None = None

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        if not -len(self) <= index < len(self):
            raise IndexError(f"the record has {len(self)} entries, so there is none at {index}")
        index %= len(self)
        epoch = int(np.searchsorted(self._starts, index, side="right")) - 1
        step = index - self._starts[epoch]
        return self._trail.update(epoch, self._mistaken(epoch)[step] if self._only_mistakes else step)

    def _mistaken(self, epoch: int) -> np.ndarray:
        wrong = self._wrong
        if wrong is None or wrong[0] != epoch:
            rows, outputs = self._trail.replay(epoch)
            self._wrong = wrong = epoch, np.flatnonzero((outputs != self._trail.targets[rows]).any(axis=1))
        return wrong[1]

    def _table(self) -> list[list[str]]:
        heading = ["epoch", "row", "x", "S", "o", "t", "new weights", "new bias"]
        if len(self) <= _PRINTED:
            return [heading, *map(_cells, self)]
        return [heading, *map(_cells, self[:10]), ["…"] * len(heading), *map(_cells, self[-10:])]

    def __repr__(self) -> str:
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table)]
        return "\n".join("  ".join(cell.rjust(width) for cell, width in zip(row, widths)) for row in table)

    def _repr_html_(self) -> str:
        heading, *rows = ([html.escape(cell) for cell in row] for row in self._table())
        lines = [f"<th>{'</th><th>'.join(heading)}</th>", *(f"<td>{'</td><td>'.join(r)}</td>" for r in rows)]
        return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"


def _cells(update: Update) -> list[str]:
    return [str(value) if isinstance(value, int) else _text(value) for value in vars(update).values()]


def _text(values: Any) -> str:
    if np.ndim(values) == 0:
        return f"{round(values, 12) + 0.0:.6g}"  # what is 0 with a pencil should not print as -2.8e-17
    return f"({', '.join([*map(_text, values[:6]), *['…'] * (len(values) > 6)])})"
