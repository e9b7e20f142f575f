"""What `fit` reports."""

from __future__ import annotations

import html
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(repr=False)
class History:
    """The course of one call of `fit`.

    >>> history = History(loss=[0.9, 0.4, 0.2], validation_loss=[1.0, 0.5, 0.6], stop_reason="epochs")
    >>> history.epochs, history.best_epoch
    (3, 1)
    """

    #: For each epoch, the mean loss of one example, taken as the examples were trained on.
    loss: list[float] = field(default_factory=list)
    #: For each epoch, the mean loss of one validation example at its end. Empty without validation.
    validation_loss: list[float] = field(default_factory=list)
    #: "epochs", "target_loss", "patience", "diverged" or the reason that a callback gave. None until the end.
    stop_reason: str | None = None
    #: Whether the steps ran as machine code.
    compiled: bool = False
    #: With `n_init` above 1, the History of every run, and the position of the one that was kept.
    runs: list[History] = field(default_factory=list)
    best_run: int | None = None

    @property
    def epochs(self) -> int:
        """The number of finished epochs."""
        return len(self.loss)

    @property
    def monitored(self) -> list[float]:
        """The losses that stopping and restarts go by: on validation if there is any, else on training."""
        return self.validation_loss or self.loss

    @property
    def best_epoch(self) -> int | None:
        """The index of the lowest `monitored` loss."""
        return int(np.argmin(self.monitored)) if self.loss else None

    def plot(self, *args: Any, **options: Any) -> Any:
        """Draw the learning curves with matplotlib; see `plot_history`."""
        from tinygrad_nn.viz import plot_history

        return plot_history(self, *args, **options)

    def _summary(self) -> dict[str, Any]:
        return {
            "epochs": self.epochs,
            "loss": float(f"{self.loss[-1]:.4g}") if self.loss else None,
            "validation_loss": float(f"{self.validation_loss[-1]:.4g}") if self.validation_loss else None,
            "best_epoch": self.best_epoch,
            "stop_reason": self.stop_reason,
            "compiled": self.compiled,
        }

    def __repr__(self) -> str:
        facts = self._summary() | {"runs": len(self.runs) or None, "best_run": self.best_run}
        return f"History({', '.join(f'{key}={fact!r}' for key, fact in facts.items() if fact is not None)})"

    def _repr_html_(self) -> str:
        rows = [run._summary() for run in self.runs or [self]]
        if self.runs:
            rows = [{"run": f"{i}{' (kept)' * (i == self.best_run)}", **row} for i, row in enumerate(rows)]
        columns = [key for key in rows[0] if any(row[key] is not None for row in rows)]
        lines = ["".join(f"<th>{key.replace('_', ' ')}</th>" for key in columns)]
        for row in rows:
            cells = ("" if row[key] is None else html.escape(str(row[key])) for key in columns)
            lines.append("".join(f"<td>{cell}</td>" for cell in cells))
        return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"
