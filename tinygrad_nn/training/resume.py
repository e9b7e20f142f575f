"""The callback that saves a run as it goes, and carries it on when the script is run again."""

from __future__ import annotations

import glob
import time
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from tinygrad_nn import checkpoint
from tinygrad_nn.autograd.random import COUNTER, seeded
from tinygrad_nn.autograd.tensor import Tensor, wrap
from tinygrad_nn.nn import Module, printing
from tinygrad_nn.optim import Optimizer
from tinygrad_nn.training.data import Examples, check_count, is_sparse
from tinygrad_nn.training.run import Run

_WAY_OUT = "Delete it or choose another path; tg.load(path, model) takes the weights alone"


class Checkpoint:
    """A callback for `fit` that saves training to `path`, and goes on from there if the file exists.

    The file holds the weights, the optimiser, the schedulers, the random state, the patience and the
    history, so a resumed run ends where an unbroken one would, bit for bit. A file from another model,
    other data or other settings is an error, and is left as it is.

    It saves every `every` epochs, and at the end. By default it saves after each epoch, but skips as
    many as it must to keep saving under a tenth of the time.

    >>> import tempfile
    >>> from tinygrad_nn import fit, nn, optim
    >>> def script(path, epochs):
    ...     model = nn.Linear(1, 1)
    ...     return fit(model, [[0], [1]], [1, 3], loss=nn.MSELoss(), optimizer=optim.Adam(model.parameters()),
    ...                epochs=epochs, batch_size=1, callbacks=[Checkpoint(path)])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     script(f"{folder}/line.safetensors", 3).loss == script(f"{folder}/line.safetensors", 5).loss[:3]
    True
    """

    def __init__(self, path: checkpoint.PathLike, every: int | None = None) -> None:
        self.path = Path(path)
        self.every = None if every is None else check_count("every", every)

    def __repr__(self) -> str:
        return f"Checkpoint({str(self.path)!r}, every={self.every})"

    def for_run(self, index: int) -> Checkpoint:
        """Each of several restarts has a file of its own."""
        return Checkpoint(self.path.with_stem(f"{self.path.stem}.run{index}"), self.every)

    def on_start(self, run: Run) -> None:
        team = run.job.team
        checkpoint.optimizer_part(run.optimizer)  # one that cannot be saved fails now, not after an epoch
        self._identity, self._due = _identity(run), 0.0
        parts = team.first(self._read() if team.rank == 0 else None)
        if parts is not None:
            with checkpoint.naming(self.path):
                self._resume(run, parts)
        self._resumed_at = run.epoch

    def __call__(self, run: Run) -> None:
        if run.job.team.first(run.epoch % self.every == 0 if self.every else time.monotonic() >= self._due):
            self._save(run)

    def on_finish(self, run: Run) -> None:
        # A run that was killed after its last epoch may yet have to put its best weights in front.
        if run.epoch > self._resumed_at or run.best is not None:
            self._save(run)

    def _read(self) -> dict[str, Any] | None:
        path = self.path.resolve()
        for leftover in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}.partial"):  # of killed saves
            leftover.unlink()
        return checkpoint.read(self.path)[1] if path.exists() else None

    def _save(self, run: Run) -> None:
        started, job, history = time.monotonic(), run.job, run.history
        run.check_weights()
        states = [callback.state_dict() for callback in job.stateful_callbacks()]
        own = {"random": COUNTER.get().numpy(), "seed": run.seed, "stop": run.request, "callbacks": states}
        ranks = job.team.gather(own)
        if job.team.rank == 0:
            weights = run.model.state_dict()
            training = {
                "identity": self._identity,
                "outputs": _outputs(run),
                "weights": run.weights(),
                "last": run.last,
                "best": run.best,
                "loss": np.array(history.loss),
                "validation_loss": np.array(history.validation_loss),
                "compiled": history.compiled,
                "ranks": ranks,
            }
            parts = {"optimizer": checkpoint.optimizer_part(run.optimizer), "training": training}
            checkpoint.write(self.path, weights, parts)
        self._due = started + 10 * (time.monotonic() - started)

    def _resume(self, run: Run, parts: dict[str, Any]) -> None:
        if "training" not in parts:
            raise ValueError(f"it holds weights, but no run of fit to carry on. {_WAY_OUT}")
        saved, job, history = parts["training"], run.job, run.history
        for key in self._identity | saved["identity"]:
            theirs, ours = (facts.get(key, "nothing") for facts in (saved["identity"], self._identity))
            if theirs != ours:
                raise ValueError(
                    f"it is from another model or run: {key} is {theirs} there and {ours} here. {_WAY_OUT}"
                )
        own, before = saved["ranks"][job.team.rank], run.weights()
        run.set_weights(saved["weights"])
        try:
            if job.team.rank == 0 and not _alike(saved["outputs"], _outputs(run)):
                raise ValueError(
                    f"it is from another model: with its weights this one gives other outputs. {_WAY_OUT}"
                )
            for callback, state in zip(job.stateful_callbacks(), own["callbacks"], strict=True):
                callback.load_state_dict(state)
            checkpoint.load_optimizer(run.optimizer, parts)
        except BaseException:
            run.set_weights(before)
            raise
        if saved["last"] is not None:
            run.set_weights(saved["last"])
        COUNTER.get().array = own["random"]
        run.seed, run.best = own["seed"], saved["best"] if job.patience else None
        run.request = next((rank["stop"] for rank in saved["ranks"] if rank["stop"]), None)
        history.loss, history.validation_loss = saved["loss"].tolist(), saved["validation_loss"].tolist()
        history.compiled = saved["compiled"]


def _identity(run: Run) -> dict[str, str]:
    """What must be the same for a saved run to be this run. Limits such as `epochs` may change."""
    job = run.job
    facts: dict[str, Any] = {
        f'layer "{name}"' if name else "the model": _described(layer)
        for name, layer in run.model.named_modules()
    }
    facts |= {f'"{key}"': f"{array.dtype} {array.shape}" for key, array in run.model.state_dict().items()}
    facts |= {
        "the loss": _described(job.loss),
        "the optimiser": _described(run.optimizer),
        "the number of trained arrays": len(run.tensors),
        "the list of callbacks with state": [
            type(callback).__name__ for callback in job.stateful_callbacks()
        ],
        "the number of ranks": job.team.size,
        "batch_size": job.batch_size,
        "shuffle": bool(job.shuffle),
        "the training data": ", ".join(job.team.gather(_digest(job.training))),
        "the validation data": ", ".join(job.team.gather(_digest(job.validation))),
    }
    return {key: str(fact) for key, fact in facts.items()}


def _described(thing: Any) -> str:
    """A function's name, or an object's class and settings."""
    if hasattr(thing, "__name__"):
        return thing.__name__
    if isinstance(thing, Optimizer):
        plain = int | float | str | tuple
        settings = ", ".join(f"{k}={v}" for k, v in thing.defaults.items() if isinstance(v, plain))
    else:
        settings = printing.settings(thing) if isinstance(thing, Module) else ""
    return f"{type(thing).__name__}({settings})"


def _digest(examples: Examples | None) -> str:
    if examples is None:
        return "absent"
    X, checksum = examples.X, 0
    for array in (*((X.data, X.indices, X.indptr) if is_sparse(X) else (X,)), examples.y, examples.weight):
        if array is not None:
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return f"{len(examples)} rows with checksum {checksum:08x}"


def _outputs(run: Run) -> list[np.ndarray]:
    """The outputs for a few rows, which tell apart models that differ only in their `forward`."""
    rows = run.job.training[: min(run.job.batch_size, 4)]
    with run.model.evaluating(), seeded(0):
        output = run.model(wrap(rows.arrays()[0]))
    return [
        part.numpy()
        for part in (output if isinstance(output, tuple) else [output])
        if isinstance(part, Tensor)
    ]


def _alike(saved: list[np.ndarray], own: list[np.ndarray]) -> bool:
    """Equal but for rounding, since the run may have moved to another machine."""
    return [array.shape for array in saved] == [array.shape for array in own] and all(
        np.allclose(a, b, rtol=1e-3, atol=1e-4 * np.abs(a[np.isfinite(a)]).max(initial=1), equal_nan=True)
        for a, b in zip(saved, own)
    )
