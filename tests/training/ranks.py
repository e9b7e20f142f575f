"""What each rank runs in the tests of data parallelism. The first argument names the scenario."""

import contextlib
import io
import itertools
import os
import re
import signal
import sys
import warnings
from pathlib import Path

import numpy as np

from tests.training.helpers import assert_close, network, table, train, weights
from tests.training.resumable import script
from tinygrad_nn import checkpoint, nn, optim


def assert_shared(comm, value):
    for other in comm.allgather(value):
        np.testing.assert_equal(other, value)


def joined(comm):
    """The ranks end with the weights of one process on the joined batches."""
    cases = [
        (nn.MSELoss(), "always", [21, 6, 1, 12]),
        (nn.SquaredError(), "always", [6, 21, 12, 1]),
        (nn.MSELoss(), False, [8] * 4),
        (lambda o, t: ((o - t) ** 2).sum(), False, [21, 6, 1, 12]),
        (nn.CrossEntropyLoss([1, 5], ignore_index=-1), False, [21, 6, 1, 12]),
    ]
    for loss, compile, sizes in cases:
        shards = [table(size, rank) for rank, size in enumerate(sizes[: comm.size])]
        if isinstance(loss, nn.CrossEntropyLoss):
            shards = [(X, np.where(X[:, 0] > 1, -1, y.argmax(1))) for X, y in shards]
        model, reference, orders = network(seed=comm.rank), network(seed=0), []
        for each in (model, reference):
            each.unused = nn.Parameter([1.0])
        optimizer, expected = (optim.AdamW(each.parameters(), lr=0.01) for each in (model, reference))
        options = {"loss": loss, "optimizer": optimizer, "batch_size": 4, "compile": compile, "comm": comm}
        note = lambda run, orders=orders: orders.append(run.order)  # noqa: E731
        history = train(model, *shards[comm.rank], validation=shards[comm.rank], callbacks=[note], **options)
        summed = getattr(loss, "reduction", "sum") == "sum"
        rows, losses = sum(len(X) for X, _ in shards), []
        for epoch in zip(*comm.allgather(orders)):
            losses.append(0)
            for start in range(0, max(map(len, epoch)), 4):
                parts = [[a[order[start : start + 4]] for a in shard] for shard, order in zip(shards, epoch)]
                x, t = map(np.concatenate, zip(*parts))
                expected.zero_grad()
                value = loss(reference(x), t)
                value.backward()
                expected.step()
                losses[-1] += value.item() * (1 if summed else len(x)) / rows
        np.testing.assert_allclose(weights(model), weights(reference), rtol=0, atol=1e-10)
        assert_close(history.loss, losses)
        each_rank = [loss(reference(X), y).item() * (1 if summed else len(X)) for X, y in shards]
        assert_close(history.validation_loss[-1], sum(each_rank) / rows)
        assert history.compiled == bool(compile)
        assert_shared(comm, (history, weights(model)))

    X, y, weight = *table(7), np.arange(7.0)
    own = slice(comm.rank, None, comm.size)
    history = train(model := network(), X[own], y[own], sample_weight=weight[own], batch_size=None, comm=comm)
    assert_close(
        history.loss, train(reference := network(), X, y, sample_weight=weight, batch_size=None).loss
    )
    assert_close(weights(model), weights(reference))


def together(comm):
    """Stopping, restarts, running statistics and progress."""
    X, y = table(20 + comm.rank, comm.rank)
    stop = [lambda run: run.stop("rank 1")] * (comm.rank == 1)
    with contextlib.redirect_stderr(io.StringIO()) as screen:
        history = train(network(), X, y, callbacks=stop, progress=True, comm=comm)
    assert ("epoch 1/3" in screen.getvalue()) == (comm.rank == 0)
    assert (history.epochs, history.stop_reason) == (1, "rank 1")
    assert train(network(), X, y, target_loss=0.6, epochs=999, comm=comm).stop_reason == "target_loss"
    model, _, history = script(
        None, epochs=99, seed=comm.rank, rows=45 + 10 * comm.rank, patience=2, comm=comm
    )
    assert history.stop_reason == "patience"
    assert_shared(comm, (history, model.state_dict()))
    with warnings.catch_warnings(record=True, action="always") as warned:
        branching = lambda o, t: ((o - t) ** 2).mean() * (1 if o.sum() > 0 else 2)  # noqa: E731
        history = train(network(), X, y, loss=branching, compile="always", comm=comm)
    assert (len(warned), history.compiled) == (1, False)
    history = train(model := network(comm.rank), X, y, n_init=3, comm=comm)
    assert len({run.loss[-1] for run in history.runs}) == 3
    assert_shared(comm, (history, weights(model)))


def errors(comm):
    """Whatever goes wrong on rank 1, and wherever, both ranks raise; and they can train again afterwards."""

    def fail(*arguments):
        raise OSError("broken")

    def fail_in_update(model, steps):
        optimizer, updates = optim.SGD(model.parameters()), itertools.count()
        optimizer.step = lambda: fail() if next(updates) == steps else None
        return {"optimizer": optimizer}

    (X, y), labels = table(), np.arange(22) % 2
    wrong = np.where(np.arange(22) == 13, 9, labels)
    classes = {"X": X, "y": labels, "loss": nn.CrossEntropyLoss()}
    cases = [
        ({}, lambda model: {"X": np.where(X > 1, np.nan, X), "y": y}, "X has NaN at row"),
        ({}, lambda model: {"X": X[:, :2], "y": y}, "takes 3 features"),
        ({}, lambda model: {"epochs": 4}, "differ in epochs: rank 0 has 3, rank 1 has 4"),
        ({}, lambda model: {"epochs": "3"}, "epochs must be"),
        ({}, lambda model: {"validation": 0.5}, "differ in having validation"),
        ({}, lambda model: {"callbacks": [fail]}, "broken"),
        ({}, lambda model: {"callbacks": [lambda run: model[0].requires_grad_(False)]}, "trained parameters"),
        (
            {},
            lambda model: {"callbacks": [lambda run: signal.raise_signal(signal.SIGINT)]},
            "KeyboardInterrupt",
        ),
        ({}, lambda model: fail_in_update(model, 1), "broken"),
        ({}, lambda model: fail_in_update(model, 8), "broken"),
        ({}, lambda model: {"X": X, "y": y * 1e200}, "FloatingPointError.*in epoch 1"),
        (classes, lambda model: {"y": wrong}, "label 9"),
        (classes | {"compile": "always"}, lambda model: {"y": wrong}, "label 9"),
        (classes | {"validation": (X, labels)}, lambda model: {"validation": (X, wrong)}, "label 9"),
    ]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for options, spoil, message in cases:
        model = network()
        try:
            train(model, **options | (spoil(model) if comm.rank == 1 else {}), comm=comm)
        except BaseException as error:
            assert re.search(message, repr(error)), repr(error)
        else:
            raise AssertionError(f"no error for {message}")
    assert train(network(), comm=comm).epochs == 3


def uncaught(comm):
    X, y = table()
    X[3, 1] = np.nan if comm.rank == 1 else 0
    train(network(), X, y, comm=comm)


def resumable(comm, path, fatal_epoch):
    def die(run):
        if comm.rank == 1 and run.epoch == int(fatal_epoch):
            os.kill(os.getpid(), signal.SIGKILL)

    def refuse(*arguments):
        raise AssertionError("only rank 0 may touch the file")

    if comm.rank:
        checkpoint.write = checkpoint.read = refuse
    epochs = []
    options = {"rows": 45 + 10 * comm.rank, "compile": "always", "comm": comm}
    script(Path(path), epochs=12, callbacks=[die, lambda run: epochs.append(run.epoch)], **options)
    if comm.rank == 0:
        print("began with epoch", epochs[0])


if __name__ == "__main__":
    from mpi4py import MPI

    globals()[sys.argv[1]](MPI.COMM_WORLD, *sys.argv[2:])
