"""Training from several sets of initial weights, wherever joblib is told to run things."""

from __future__ import annotations

import copy
import dis
import gc
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.autograd.random import seeded
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.training.console import Progress
from tinygrad_nn.training.history import History
from tinygrad_nn.training.job import Job, has_state, optimised
from tinygrad_nn.training.resume import Checkpoint
from tinygrad_nn.training.run import Run, new_seed
from tinygrad_nn.training.team import Team

Init = Callable[[Any], object] | None


class State(NamedTuple):
    """All that a run changes."""

    tensors: list[Tensor]
    modules: list[Any]
    #: The callbacks that have a state, and then the optimiser.
    holders: list[Any]

    @classmethod
    def of(cls, job: Job) -> State:
        return cls(job.tensors(), list(job.model.modules()), [*job.stateful_callbacks(), job.optimizer])

    def objects(self) -> list[Any]:
        return [*self.tensors, *self.modules, *self.holders]

    def take(self, other: State) -> None:
        """Become like `other`, a copy of this state, while every object stays the one that the user holds."""
        for ours, theirs in zip(self.tensors, other.tensors, strict=True):
            ours.array = theirs.array.copy()
        memo = {id(theirs): ours for ours, theirs in zip(self.objects(), other.objects(), strict=True)}
        for holder, source in zip(self.holders, other.holders):
            if has_state(holder):
                holder.load_state_dict(copy.deepcopy(source.state_dict(), memo))
            else:
                vars(holder).update(copy.deepcopy(vars(source), memo))


class Outcome(NamedTuple):
    history: History
    #: What the run ended with, or the error if it diverged.
    end: State | FloatingPointError
    score: float


def best_of(job: Job, runs: int, init: Init) -> History:
    """Train `runs` times, leave the best run's result in the job's objects, and report all the runs."""
    if init is None and not _resettable(job):
        raise ValueError(
            "n_init needs a way to draw new weights, and no trained layer of this model has "
            "reset_parameters(): write that method, or pass init=, a function that takes the model"
        )
    seeds = job.team.first([new_seed() for _ in range(runs)])
    quiet, state = replace(job, progress=False), State.of(job)
    start = _copied(quiet)
    # A closure cannot be copied. If one holds the model or the optimiser, a copy would train the wrong one.
    tied = job.team.size > 1 or _reaches([start.model, start.loss, start.optimizer, start.callbacks], state)
    outcomes = _one_by_one(quiet, start, seeds, init) if tied else _side_by_side(start, seeds, init)
    histories, best, kept = [], None, 0
    with closing(outcomes), Progress(job.team.rank == 0 and job.progress, runs, "run") as progress:
        progress.show(0)
        for index, outcome in enumerate(outcomes):
            histories.append(outcome.history)
            if best is None or outcome.score < best.score:
                best, kept = outcome, index
            progress.show(index + 1, best=[best.score])
    assert best is not None
    if isinstance(best.end, FloatingPointError):
        state.take(State.of(start))
        raise FloatingPointError(f"all {runs} runs diverged. In the first, {best.end}")
    state.take(best.end)
    return replace(copy.deepcopy(best.history), runs=histories, best_run=kept)


def _one_by_one(job: Job, start: Job, seeds: Sequence[int], init: Init) -> Any:
    for index, seed in enumerate(seeds):
        State.of(job).take(State.of(start))
        yield copy.deepcopy(_attempt(job, index, seed + job.team.rank, init))


def _side_by_side(start: Job, seeds: Sequence[int], init: Init) -> Any:
    import joblib

    backend, n_jobs = joblib.parallel.get_active_backend()
    return_as = "generator" if backend.supports_return_generator else "list"
    abandoned: list[bool] = []
    start = replace(start, team=Team())  # a communicator cannot be sent to a worker
    try:
        yield from joblib.Parallel(n_jobs=n_jobs or -1, prefer="threads", return_as=return_as)(
            joblib.delayed(_attempt_on_copy)(start, index, seed, init, abandoned)
            for index, seed in enumerate(seeds)
        )
    finally:
        abandoned.append(True)  # after Ctrl-C or an error joblib leaves its threads running


def _attempt_on_copy(job: Job, *arguments: Any) -> Outcome:
    return _attempt(_copied(job), *arguments)


def _attempt(job: Job, index: int, seed: int, init: Init, abandoned: Sequence[bool] = ()) -> Outcome:
    callbacks = tuple(each.for_run(index) if isinstance(each, Checkpoint) else each for each in job.callbacks)
    with seeded(seed):
        if init is not None:
            init(job.model)
        elif index:
            _reset(job)
        run = Run(replace(job, callbacks=callbacks), index, abandoned)
        try:
            history = run.train()
        except FloatingPointError as error:
            if run.history.stop_reason != "diverged":
                raise
            return Outcome(run.history, error, np.inf)
    return Outcome(history, State.of(job), history.monitored[-1 if run.best is None else run.best[0]])


def _copied(job: Job) -> Job:
    """The data and the callbacks without a state are shared by all runs."""
    shared = [
        job.training,
        job.validation,
        job.team,
        *(each for each in job.callbacks if not has_state(each)),
    ]
    return copy.deepcopy(job, {id(thing): thing for thing in shared})


def _trained(job: Job) -> set[Tensor]:
    return {tensor for tensor in optimised(job.optimizer) or job.model.parameters() if tensor.requires_grad}


def _resettable(job: Job) -> list[Any]:
    """The layers to reset, inner ones first so that an outer one has the last word."""
    layers, trained = reversed(list(job.model.modules())), _trained(job)
    return [each for each in layers if hasattr(each, "reset_parameters") and trained & set(each.parameters())]


def _reset(job: Job) -> None:
    trained = _trained(job)
    frozen = {parameter: parameter.array for parameter in job.model.parameters() if parameter not in trained}
    for layer in _resettable(job):
        layer.reset_parameters()
    for parameter, array in frozen.items():
        parameter.array = array


def _reaches(roots: list[Any], state: State) -> bool:
    """Whether code run from `roots` can come to any of the state's objects."""
    wanted, seen = {id(thing) for thing in state.objects()}, {}
    while roots:
        thing = roots.pop()
        if id(thing) in wanted:
            return True
        if id(thing) not in seen:
            seen[id(thing)] = thing
            roots.extend(_referents(thing))
    return False


def _referents(thing: Any) -> Iterator[Any]:
    if isinstance(thing, types.FunctionType):
        yield from (thing.__closure__, thing.__defaults__, thing.__kwdefaults__)
        if not _from_library(thing):
            yield from map(thing.__globals__.get, _global_names(thing.__code__))
    elif isinstance(thing, type):
        yield from () if _from_library(thing) else (*vars(thing).values(), *thing.__bases__)
    elif not isinstance(thing, types.ModuleType | types.FrameType):
        yield from gc.get_referents(thing)


def _from_library(thing: Any) -> bool:
    package = str(thing.__module__).partition(".")[0]
    return package in sys.stdlib_module_names or package in ("numpy", "tinygrad_nn")


def _global_names(code: types.CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
        elif isinstance(instruction.argval, types.CodeType):
            yield from _global_names(instruction.argval)
