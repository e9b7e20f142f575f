"""The ways in which a run ends."""

import io
import signal
import sys
import threading

import numpy as np
import pytest

import tinygrad_nn as tg
from tests.training.helpers import assert_close, both_ways, network, table, train, weights
from tinygrad_nn import nn, optim
from tinygrad_nn.training import console


@both_ways
@pytest.mark.parametrize("validation", [None, table(9, 1)])
def test_target_loss_stops_at_the_first_epoch_that_reaches_it(compile, validation):
    options = {"validation": validation, "compile": compile, "epochs": 30}
    full = train(network(), **options)
    assert full.best_epoch > 6
    target, model, reference = min(full.monitored[:6]), network(), network()
    history = train(network(), target_loss=target, **options)
    assert history.stop_reason == "target_loss"
    assert history.monitored == full.monitored[: full.monitored.index(target) + 1]
    train(model, target_loss=target, **options | {"shuffle": False})
    epochs = train(network(), target_loss=target, **options | {"shuffle": False}).epochs
    train(reference, **options | {"shuffle": False, "epochs": epochs})
    np.testing.assert_array_equal(weights(model), weights(reference))


@both_ways
@pytest.mark.parametrize(("patience", "reason"), [(3, "patience"), (100, "epochs")])
def test_patience_goes_back_to_the_best_weights(compile, patience, reason):
    (X, y), model = table(), network(dropout=0.1)
    held_out = X, y * 0.4  # passed on the way to y
    history = train(model, validation=held_out, patience=patience, epochs=40, compile=compile)
    assert history.stop_reason == reason
    assert history.best_epoch > 0
    assert history.epochs == min(history.best_epoch + patience + 1, 40)
    assert_close(np.mean((model.predict(X) - held_out[1]) ** 2), min(history.validation_loss))


def test_patience_goes_by_the_training_loss_without_validation():
    history = train(network(), lr=0, shuffle=False, patience=2, epochs=10)
    assert (history.epochs, history.best_epoch, history.stop_reason) == (3, 0, "patience")


@both_ways
def test_a_callback_can_change_the_model_and_stop_the_run(compile):
    model, seen = network(), []

    def callback(run):
        seen.append((run.epoch, len(run.history.loss), run.model[0].weight.numpy(), weights(run.model)))
        run.model[0].requires_grad_(False)
        if run.epoch == 2:
            run.stop("enough")

    history = train(model, epochs=9, callbacks=[callback], compile=compile)
    assert (history.stop_reason, [each[:2] for each in seen]) == ("enough", [(1, 1), (2, 2)])
    assert np.array_equal(seen[0][2], seen[1][2])
    assert not np.array_equal(seen[0][3], seen[1][3])


@both_ways
def test_divergence_names_the_epoch_and_leaves_what_can_train_on(compile):
    tg.manual_seed(0)
    (X, y), model = table(), nn.Linear(3, 2, dtype=np.float64)
    optimizer = optim.SGD(model.parameters(), lr=1e6, momentum=0.5)
    with pytest.raises(FloatingPointError, match=r"in epoch (9|10) of 100\. Lower the learning rate"):
        train(model, X, y, optimizer=optimizer, epochs=100, compile=compile)
    assert np.isfinite(weights(model)).all()
    optimizer.lr = 0.05
    assert np.isfinite(train(model, X, y, optimizer=optimizer, compile=compile).loss).all()


@both_ways
@pytest.mark.parametrize("validation", [None, ([[1.0]], [1.0])])
def test_a_last_step_that_spoils_the_weights_is_caught(compile, validation):
    model = nn.Linear.from_weights([0.0])
    with pytest.raises(FloatingPointError, match="in epoch 1 of 1"):  # the slope of a root at 0
        options = {"epochs": 1, "validation": validation, "compile": compile}
        train(model, [[1.0]], [1.0], loss=lambda o, t: np.sqrt(o * o).sum() + o.sum(), **options)
    assert weights(model).tolist() == [0]


def test_after_divergence_recent_progress_is_kept(monkeypatch):
    def spoil(run):
        seen.append(weights(run.model))
        run.optimizer.lr = 1e200 if run.epoch == 4 else 0.05

    monkeypatch.setattr("tinygrad_nn.training.run._BACKUP", -1)
    monkeypatch.setattr("tinygrad_nn.training.run._SLICE", 100)
    model, seen = network(), []
    with pytest.raises(FloatingPointError, match=r"in epoch 5 of 9.*around epoch 4"):
        train(model, epochs=9, callbacks=[spoil])
    np.testing.assert_array_equal(weights(model), seen[3])


def test_ctrl_c_in_the_middle_of_an_update_waits_for_its_end():
    class Interrupted(optim.SGD):
        def update(self, weight, *rest):
            if weight.shape == (2, 4):
                signal.raise_signal(signal.SIGINT)
            return super().update(weight, *rest)

    model, reference, handler = network(), network(), signal.getsignal(signal.SIGINT)
    options = {"epochs": 1, "batch_size": None}
    with pytest.raises(KeyboardInterrupt):
        train(model, optimizer=Interrupted(model.parameters(), lr=0.05), **options)
    train(reference, **options)
    np.testing.assert_array_equal(weights(model), weights(reference))
    assert signal.getsignal(signal.SIGINT) is handler


@both_ways
def test_ctrl_c_ends_an_endless_run_and_training_can_go_on(compile):
    model = network()
    optimizer = optim.Adam(model.parameters())
    train(model, optimizer=optimizer, compile=compile)
    timer = threading.Timer(0.15, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        train(model, optimizer=optimizer, epochs=10**12, compile=compile)
    assert len({state["step"].item() for state in optimizer.state.values()}) == 1
    assert train(model, optimizer=optimizer, compile=compile).epochs == 3


def test_progress_shows_when_asked_for_or_on_a_long_run_that_someone_watches(monkeypatch):
    def shown(terminal, **options):
        screen = io.StringIO()
        screen.isatty = lambda: terminal
        monkeypatch.setattr(sys, "stderr", screen)
        train(network(), **options)
        return screen.getvalue()

    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    assert "epoch 3/3: 100%" in (text := shown(False, progress=True, validation=0.2))
    assert "loss=" in text and "validation=" in text
    assert "run 2/2" in shown(False, progress=True, n_init=2)
    monkeypatch.setattr(console, "LONG", 1000)
    assert shown(True) == ""
    monkeypatch.setattr(console, "LONG", 0)
    assert "epoch 3/3" in shown(True)
    assert shown(False) == shown(True, progress=False) == ""


def test_a_mask_of_infinities_is_not_divergence():
    model = network()
    model.register_buffer("mask", [0, -np.inf])
    assert isinstance(train(model), tg.History)


def test_weights_that_were_nan_from_the_start_are_named():
    model = network()
    model[2].bias = [0, np.nan]
    with pytest.raises(ValueError, match=r'"2\.bias" held NaN before training'):
        train(model)


@pytest.mark.slow
def test_a_notebook_shows_the_bar_of_a_long_run_the_history_and_its_plot():
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    cells = [
        """import time, tinygrad_nn as tg
model = tg.nn.Linear(1, 1)
history = tg.fit(model, [[1.0]], [2.0], loss=tg.nn.MSELoss(), optimizer=tg.optim.SGD(model.parameters()),
                 epochs=3, batch_size=1, callbacks=[lambda run: time.sleep(0.6)])""",
        "history",
        "history.plot();",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    bar, table, plot = (str(cell.outputs) for cell in nbclient.execute(notebook).cells)
    assert "epoch " in bar and "Warning" not in bar
    assert "<th>stop reason</th>" in table
    assert "image/png" in plot
