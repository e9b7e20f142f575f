"""`n_init` keeps the best run, and the same one wherever the runs take place."""

import os
import signal
import threading

import joblib
import numpy as np
import pytest

import tinygrad_nn as tg
from tests.training.helpers import Descent, assert_close, both_ways, network, table, train, weights
from tinygrad_nn import nn, optim


def restarts(**options):
    model = network(dropout=0.2)
    optimizer = optim.Adam(model.parameters(), lr=0.05)
    schedule = optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    callbacks = [schedule, *options.pop("callbacks", ())]
    history = train(model, optimizer=optimizer, callbacks=callbacks, n_init=4, **options)
    assert (schedule.last_epoch, optimizer.lr) == (3, 0.05 / 8)
    assert [optimizer.state[parameter]["step"].item() for parameter in model.parameters()] == [9] * 4
    return model, history


@both_ways
def test_the_best_run_on_validation_is_kept_and_all_are_reported(compile):
    X, y = table(9, 1)
    model, history = restarts(validation=(X, y), compile=compile)
    ends = [run.validation_loss[-1] for run in history.runs]
    assert len(set(ends)) == 4
    assert history.best_run == np.argmin(ends)
    assert history.loss == history.runs[history.best_run].loss
    assert history.compiled == bool(compile)
    assert_close(np.mean((model.predict(X) - y) ** 2), min(ends))


def test_with_patience_a_run_counts_by_its_best_epoch():
    (X, y), model = table(), network()
    history = train(model, validation=(X, y * 0.3), patience=20, epochs=15, n_init=3)
    assert_close(
        np.mean((model.predict(X) - y * 0.3) ** 2), min(min(r.validation_loss) for r in history.runs)
    )


@both_ways
def test_threads_change_nothing(compile):
    results = []
    for n_jobs in (1, 3):
        threads = set()
        with joblib.parallel_config(n_jobs=n_jobs):
            callback = lambda run, threads=threads: threads.add(threading.current_thread())  # noqa: E731
            model, history = restarts(callbacks=[callback], compile=compile)
        assert (threading.main_thread() in threads) == (n_jobs == 1)
        results.append((weights(model).tolist(), history, tg.random.uniform((2,)).tolist()))
    assert results[0] == results[1]
    assert history.best_run == np.argmin([run.loss[-1] for run in history.runs])


def starts(model, **options):
    """The weights that each run starts from."""
    seen = {}
    train(
        model,
        lr=0,
        n_init=3,
        callbacks=[lambda run: seen.update({run.index: run.model.state_dict()})],
        **options,
    )
    return [seen[index] for index in range(3)]


def test_the_first_run_starts_from_the_model_and_frozen_weights_stay():
    model = network()
    model[0].weight.requires_grad = False
    before, (first, second, third) = model.state_dict(), starts(model)
    for key in before:
        assert np.array_equal(first[key], before[key])
        assert np.array_equal(second[key], before[key]) == (key == "0.weight")
        assert np.array_equal(second[key], third[key]) == (key == "0.weight")


def test_init_draws_the_weights_of_every_run():
    def small(model):
        for parameter in model.parameters():
            nn.init.uniform_(parameter, -0.01, 0.01)

    largest = [
        max(np.abs(array).max() for array in start.values()) for start in starts(network(), init=small)
    ]
    assert len(set(largest)) == 3
    assert max(largest) < 0.01
    train(model := network(), lr=0, init=small)
    assert np.abs(weights(model)).max() < 0.01


def test_bare_parameters_need_init():
    class Bare(nn.Module):
        def __init__(self):
            self.weight = nn.Parameter(np.ones((3, 2)))

        def forward(self, x):
            return x @ self.weight

    with pytest.raises(ValueError, match="pass init="):
        train(Bare(), n_init=2)
    history = train(Bare(), n_init=2, init=lambda model: nn.init.normal_(model.weight))
    assert history.runs[0].loss != history.runs[1].loss


def test_a_loss_that_closes_over_the_model_sees_the_run_in_hand():
    class Penalised(nn.Module):
        def __init__(self, layer):
            self.layer = layer

        def forward(self, output, target):
            return ((output - target) ** 2).mean() + (self.layer.weight**2).sum()

    model = network()
    expected = train(model, loss=Penalised(model[0]), n_init=3)
    other = network()
    history = train(other, loss=lambda o, t: ((o - t) ** 2).mean() + (other[0].weight ** 2).sum(), n_init=3)
    assert history == expected
    np.testing.assert_array_equal(weights(other), weights(model))


@pytest.mark.parametrize("closure", [False, True])
def test_a_users_own_optimiser_ends_with_the_best_runs_state(closure):
    model = network()
    optimizer = Descent(model.parameters(), 0.05)

    def through_run(run):
        run.optimizer.lr /= 2

    def through_closure(run):
        optimizer.lr /= 2

    train(model, optimizer=optimizer, n_init=3, callbacks=[through_closure if closure else through_run])
    assert (optimizer.steps.item(), optimizer.lr) == (9, 0.05 / 8)
    assert all(held is own for held, own in zip(optimizer.parameters, model.parameters(), strict=True))


def test_a_run_that_diverges_is_reported_and_is_an_error_only_if_all_do():
    def spoil(run):
        run.optimizer.lr = 0.05 if run.index == 1 else 1e200

    history = train(network(), n_init=3, callbacks=[spoil])
    assert [run.stop_reason for run in history.runs] == ["diverged", "epochs", "diverged"]
    assert history.best_run == 1
    with pytest.raises(FloatingPointError, match=r"all 2 runs diverged.*Lower the learning rate"):
        train(model := network(), n_init=2, lr=1e200)
    np.testing.assert_array_equal(weights(model), weights(network()))


def test_ctrl_c_ends_the_runs_on_the_other_threads():
    def interrupt(run):
        if run.epoch == 1:
            threads.add(threading.current_thread())
            if both_running.wait(60) == 0:
                signal.raise_signal(signal.SIGINT)

    threads, model, both_running = set(), network(), threading.Barrier(2)
    with pytest.raises(KeyboardInterrupt), joblib.parallel_config(n_jobs=2):
        train(model, n_init=2, epochs=10**12, callbacks=[interrupt])
    for thread in threads:
        thread.join(60)
        assert not thread.is_alive()
    np.testing.assert_array_equal(weights(model), weights(network()))


@pytest.mark.slow
def test_a_dask_cluster_chooses_the_same_weights_as_one_thread(tmp_path):
    distributed = pytest.importorskip("distributed")
    note = lambda run: (tmp_path / str(os.getpid())).touch()  # noqa: E731
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(
        **cluster, scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False}
    ):
        for compile in (False, "always"):
            with joblib.parallel_config(n_jobs=1):
                expected_model, expected = restarts(validation=0.2, compile=compile)
            with joblib.parallel_config(backend="dask"):
                model, history = restarts(validation=0.2, compile=compile, callbacks=[note])
            assert history == expected
            assert history.compiled == bool(compile)
            np.testing.assert_array_equal(weights(model), weights(expected_model))
    workers = {int(path.name) for path in tmp_path.iterdir()}
    assert workers
    assert os.getpid() not in workers
