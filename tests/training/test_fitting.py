"""`fit` takes the steps that a plain loop takes, and reports them."""

import copy
import pickle

import numpy as np
import pytest

import tinygrad_nn as tg
from tests.training.helpers import Descent, assert_close, both_ways, network, table, train, weights
from tinygrad_nn import nn, optim
from tinygrad_nn.training import data


@both_ways
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_it_matches_a_loop_written_by_hand_with_a_shorter_last_batch(compile, reduction):
    (X, y), model, orders = table(), network(), []
    error = nn.MSELoss(reduction=reduction)
    history = train(
        model,
        loss=error,
        optimizer=optim.Adam(model.parameters(), lr=0.01),
        compile=compile,
        callbacks=[lambda run: orders.append(run.order)],
    )
    reference = network()
    optimizer, losses = optim.Adam(reference.parameters(), lr=0.01), []
    for order in orders:
        assert sorted(order) == list(range(22))
        losses.append(0)
        for rows in np.split(order, [8, 16]):
            optimizer.zero_grad()
            loss = error(reference(X[rows]), y[rows])
            loss.backward()
            optimizer.step()
            losses[-1] += loss.item() * (len(rows) if reduction == "mean" else 1) / 22
    assert len({tuple(order) for order in orders}) == 3
    assert_close(weights(model), weights(reference))
    assert_close(history.loss, losses)
    assert (history.stop_reason, history.compiled, history.validation_loss) == ("epochs", bool(compile), [])
    assert all(parameter.grad is None for parameter in model.parameters())


def test_compiled_gives_what_eager_gives_with_dropout_a_schedule_and_validation():
    results = []
    for compile in (False, "always"):
        model = network(dropout=0.3)
        optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        schedule = optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        history = train(model, optimizer=optimizer, callbacks=[schedule], validation=0.25, compile=compile)
        assert optimizer.lr == 0.1 / 8
        results.append([*weights(model), *history.loss, *history.validation_loss])
    assert_close(*results)


def test_the_shuffles_do_not_depend_on_how_the_epochs_are_run(monkeypatch):
    monkeypatch.setattr(data, "_BLOCK", 70)  # three epochs
    whole = train(network(), epochs=8).loss
    assert train(network(), epochs=8, callbacks=[lambda run: None]).loss == whole
    assert train(network(), epochs=4).loss == whole[:4]
    monkeypatch.setattr("tinygrad_nn.training.run._SLICE", 0)
    assert train(network(), epochs=8).loss == whole
    assert train(network(), epochs=8, shuffle=False).loss != whole


@both_ways
def test_a_users_own_optimiser(compile):
    model, reference = network(), network()
    optimizer = Descent(model.parameters(), 0.05)
    history = train(model, optimizer=optimizer, shuffle=False, compile=compile)
    train(reference, shuffle=False)
    assert_close(weights(model), weights(reference))
    assert (optimizer.steps.item(), history.compiled) == (9, bool(compile))


@pytest.mark.parametrize(
    ("function", "reduction"),
    [
        (lambda o, t: ((o - t) ** 2).sum(), "sum"),
        (lambda o, t: ((o - t) ** 2).mean(), "mean"),
        (lambda o, t: ((o - t) ** 2).mean(axis=1), "mean"),
        (nn.MSELoss(reduction="none"), "mean"),
    ],
)
@pytest.mark.parametrize("batch_size", [1, 8])
def test_a_plain_function_is_reported_for_one_example(function, reduction, batch_size):
    options = {"batch_size": batch_size, "validation": table(5, 1), "lr": 0.01}
    history = train(network(), loss=function, **options)
    expected = train(network(), loss=nn.MSELoss(reduction=reduction), **options)
    assert_close(history.loss + history.validation_loss, expected.loss + expected.validation_loss)


@both_ways
def test_a_loss_with_no_target(compile):
    model, X = network(), table()[0]
    history = train(model, X, loss=lambda o: ((o - 1) ** 2).mean(), epochs=40, lr=0.3, compile=compile)
    assert history.loss[-1] < 1e-3
    np.testing.assert_allclose(model.predict(X), 1, atol=0.1)


def test_a_loss_that_is_tied_to_all_the_rows():
    model, (X, y) = network(), table()
    history = train(model, X, loss=lambda o: ((o - y) ** 2).mean(), batch_size=None)
    assert_close(history.loss, train(network(), batch_size=100).loss)


@both_ways
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_a_weight_counts_as_that_many_copies_of_the_row(compile, reduction):
    (X, y), counts = table(), np.arange(22) % 4
    repeated = X.repeat(counts, 0), y.repeat(counts, 0)
    options = {"loss": nn.MSELoss(reduction=reduction), "batch_size": None, "lr": 0.01}
    model, reference = network(), network()
    history = train(model, X, y, sample_weight=counts, validation=(X, y, counts), compile=compile, **options)
    expected = train(reference, *repeated, validation=repeated, **options)
    assert_close(weights(model), weights(reference))
    assert_close(history.loss + history.validation_loss, expected.loss + expected.validation_loss)


def test_weights_need_a_loss_for_each_row():
    with pytest.raises(ValueError, match="a loss for each of the batch's 8 rows"):
        train(network(), loss=lambda o, t: ((o - t) ** 2).mean(), sample_weight=np.ones(22))


@both_ways
def test_one_output_and_a_threshold(compile):
    X, labels = [[0, 0], [0, 1], [1, 0], [1, 1]], [False, True, True, False]
    tg.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1), nn.Sigmoid())
    train(model, X, labels, loss=nn.SquaredError(), lr=1, epochs=250, batch_size=1, compile=compile)
    assert (model.predict(X)[:, 0] > 0.5).tolist() == labels


@both_ways
def test_an_example_may_have_several_labels(compile):
    X = table(60)[0]
    labels, model = np.stack([X[:, 0] > 0, X[:, 1] + X[:, 2] > 0], axis=1), network()
    train(model, X, labels, loss=nn.BCEWithLogitsLoss(), lr=1, epochs=60, batch_size=20, compile=compile)
    assert ((model.predict(X) > 0) == labels).mean() > 0.97


@both_ways
def test_regression_with_two_outputs(compile):
    X, model = table()[0], nn.Linear(3, 2, dtype=np.float64)
    W = np.array([[1, -2, 0.5], [0, 3, 1]])
    train(model, X, X @ W.T + [4, -1], lr=0.3, epochs=100, compile=compile)
    np.testing.assert_allclose(weights(model), [*W.ravel(), 4, -1], atol=1e-6)


@both_ways
def test_indices_and_labels_stay_whole_numbers(compile):
    tg.manual_seed(0)
    model, words = nn.Embedding(5, 3), np.arange(5)
    train(model, words, words % 3, loss=nn.CrossEntropyLoss(), lr=2, epochs=30, compile=compile)
    assert model.predict(words).argmax(1).tolist() == [0, 1, 2, 0, 1]


@both_ways
def test_a_label_out_of_range_is_named(compile):
    labels = np.zeros(22, int)
    labels[20] = 7
    with pytest.raises((ValueError, IndexError), match="label 7"):
        train(network(), table()[0], labels, loss=nn.CrossEntropyLoss(), shuffle=False, compile=compile)


def test_python_that_cannot_be_traced_trains_eagerly_and_says_so_once():
    def branching(output, target):
        error = ((output - target) ** 2).mean()
        return error if error > 0.5 else error * 2

    with pytest.warns(Warning) as warned:
        history = train(network(), loss=branching, validation=0.2, compile="always")
    assert len(warned) == 1
    assert not history.compiled
    assert history.loss == train(network(), loss=branching, validation=0.2).loss


def test_it_trains_in_training_mode_and_puts_the_modes_back():
    expected = train(network(dropout=0.5)).loss
    model = network(dropout=0.5).eval()
    with tg.no_grad():
        assert train(model).loss == expected
    assert not any(module.training for module in model.modules())
    model = network(dropout=0.5)
    model[2].eval()
    assert train(model, validation=table()).loss == train(network()).loss
    assert [module.training for module in model] == [True, True, False, True]


@both_ways
def test_everything_pickles_and_copies_after_training(compile):
    model = network()
    optimizer = optim.Adam(model.parameters())
    history = train(model, optimizer=optimizer, compile=compile)
    things = (model, optimizer, history)
    copies = [pickle.loads(pickle.dumps(things)), copy.deepcopy(things), things]
    for each_model, each_optimizer, each_history in copies:
        train(each_model, optimizer=each_optimizer, shuffle=False, compile=compile)
        assert each_history == history
        np.testing.assert_array_equal(weights(each_model), weights(copies[0][0]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "epochs must be a whole number of at least 1, got 0"),
        ({"epochs": 2.5}, "epochs must be"),
        ({"batch_size": -1}, "batch_size must be"),
        ({"patience": 0}, "patience must be"),
        ({"n_init": True}, "n_init must be"),
        ({"compile": "yes"}, "compile must be"),
        ({"target_loss": np.nan}, "target_loss must be"),
        ({"validation": 1.5}, "fraction between 0 and 1, got 1.5"),
        ({"validation": np.ones((2, 3))}, "got ndarray"),
        ({"validation": (np.ones((2, 5)), np.ones((2, 2)))}, "takes 3 features"),
        ({"validation": (np.ones((2, 3)), None)}, "y must be None for both"),
        ({"sample_weight": np.zeros(22)}, "zero for every row"),
        ({"sample_weight": -np.arange(22)}, "negative weight -1 at row 1"),
        ({"sample_weight": [1, 2]}, "X has 22 rows, but sample_weight has 2"),
        ({"loss": nn.MSELoss}, r"such as nn.MSELoss\(\)"),
        ({"loss": lambda o, t: 1.0}, "must return a Tensor"),
        ({"optimizer": optim.SGD}, "optimizer must be an object"),
        ({"optimizer": optim.SGD(nn.Linear(3, 2).parameters())}, "made for an earlier model"),
        ({"callbacks": ["print"]}, "a callback must be callable"),
    ],
)
def test_bad_arguments_are_refused_before_any_weight_changes(options, message):
    model = network()
    with pytest.raises((ValueError, TypeError), match=message):
        train(model, **options)
    np.testing.assert_array_equal(weights(model), weights(network()))


def test_a_history_shows_itself():
    history = tg.History([0.5, 0.123456], [0.25, 0.75], "<b>")
    assert repr(history) == (
        "History(epochs=2, loss=0.1235, validation_loss=0.75, "
        "best_epoch=0, stop_reason='<b>', compiled=False)"
    )
    assert "<td>&lt;b&gt;</td>" in history._repr_html_()
    assert "<td>1 (kept)</td>" in tg.History(runs=[tg.History(), history], best_run=1)._repr_html_()
    assert repr(tg.History()) == "History(epochs=0, compiled=False)"
