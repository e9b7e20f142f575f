import itertools
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tg
from tinygrad_nn.classic import Adaline, Perceptron, truth_inputs

X = truth_inputs(2, "step")
AND = np.array([0, 0, 0, 1])


@pytest.fixture(autouse=True)
def seed():
    tg.manual_seed(0)


def blobs(rows, classes=2, spread=1.0):
    generator = np.random.default_rng(0)
    labels = np.arange(rows) % classes
    centres = 2 * np.array([[np.cos(a), np.sin(a)] for a in 2 * np.pi * np.arange(classes) / classes])
    return centres[labels] + generator.normal(0, spread, (rows, 2)), labels


def with_a_pencil(tenths, low):
    """The perceptron rule on AND with η = 1/10, in exact arithmetic. The third weight is the bias."""
    w, updates = [Fraction(tenth, 10) for tenth in tenths], []
    for epoch in itertools.count(1):
        before = len(updates)
        for row, x in enumerate(itertools.product((low, 1), (low, 1), (1,))):
            t = 1 if row == 3 else low
            o = 1 if sum(wi * xi for wi, xi in zip(w, x)) >= 0 else low
            if o != t:
                w = [wi + Fraction(1, 10) * (t - o) * xi for wi, xi in zip(w, x)]
                updates.append([epoch, row, *map(float, w)])
        if len(updates) == before:
            return epoch, updates


@pytest.mark.parametrize("activation", ["step", "sign"])
@pytest.mark.parametrize("every", [29, pytest.param(3, marks=pytest.mark.slow)])
def test_and_agrees_with_the_pencil_from_one_decimal_starts(activation, every):
    low = 0 if activation == "step" else -1
    for tenths in list(itertools.product(range(-5, 6), repeat=3))[::every]:
        epochs, expected = with_a_pencil(tenths, low)
        unit = Perceptron(0.1, weights=np.array(tenths[:2]) / 10, bias=tenths[2] / 10)
        unit.fit(truth_inputs(2, activation), [low, low, low, 1])
        assert unit.converged_ and unit.n_epochs_ == epochs
        got = [[u.epoch, u.row, *u.weights, u.bias] for u in unit.updates_]
        np.testing.assert_allclose(got, expected, atol=1e-12)
        assert unit.predict(truth_inputs(2, activation)).tolist() == [low, low, low, 1]


def test_a_fixed_threshold_stays_fixed():
    unit = Perceptron(0.1, weights=[0.3, -0.1], bias=-0.2, learn_bias=False).fit(X, AND)
    assert unit.n_epochs_ == 5
    np.testing.assert_allclose(unit.weights_, [0.1, 0.1])
    assert {update.bias for update in unit.updates_} == {unit.bias_} == {-0.2}


def test_from_zero_the_size_of_the_step_changes_nothing():
    runs = [Perceptron(lr, weights=0).fit(X, AND) for lr in (1e-15, 0.1, 1000)]
    assert runs[0].converged_ and runs[0].mistakes_ == runs[1].mistakes_ == runs[2].mistakes_


def test_it_learns_the_fourteen_separable_functions_and_reports_the_other_two():
    failed = []
    for table in itertools.product((0, 1), repeat=4):
        unit = Perceptron(epochs=30).fit(X, table)
        assert unit.converged_ == (tuple(unit.predict(X)) == table)
        if not unit.converged_:
            failed.append(table)
            assert repr(unit) == "<Perceptron: did not converge in 30 epochs>"
    assert failed == [(0, 1, 1, 0), (1, 0, 0, 1)]


def test_a_clean_last_epoch_counts_as_converged():
    needed = Perceptron(weights=0).fit(X, AND).n_epochs_
    assert Perceptron(epochs=needed, weights=0).fit(X, AND).converged_
    assert not Perceptron(epochs=needed - 1, weights=0).fit(X, AND).converged_


@pytest.mark.parametrize("method", [Perceptron, Adaline])
@pytest.mark.parametrize(
    "y",
    [
        [-1, -1, -1, 1],
        [False, False, False, True],
        [0.0, 0.0, 0.0, 1.0],
        [7, 7, 7, 3],
        ["rock", "rock", "rock", "mine"],
        AND.astype(np.uint8)[:, None],
        pd.Series(["no", "no", "no", "yes"], index=[9, 2, 5, 0]),
        pd.Series(["no", "no", "no", "yes"], dtype="category"),
        pd.Series([0, 0, 0, 1], dtype="Int64"),
        pd.DataFrame({"label": AND}),
    ],
)
def test_labels_come_back_as_they_were_given(method, y):
    table = pd.DataFrame({"a": X[:, 0].astype(bool), "b": X[:, 1].astype(np.uint8)}, index=[3, 1, 0, 2])
    unit = method(0.1, 30).fit(table, y)
    expected = np.ravel(y).tolist()
    assert unit.predict(table).tolist() == unit.predict(X).tolist() == expected
    assert type(unit.predict([1, 1]).item()) is type(expected[0])
    assert unit.score(table, y) == 1


def test_several_classes_are_perceptrons_side_by_side():
    points, labels = blobs(30, classes=3, spread=0.3)
    names = np.array(["A", "B", "C"])[labels]
    layer = Perceptron(weights=0).fit(points, names)
    assert layer.converged_ and layer.score(points, names) == 1
    for name, weights in zip(layer.classes_, layer.weights_):
        alone = Perceptron(weights=0, activation="sign").fit(points, names == name)
        np.testing.assert_allclose(alone.weights_, weights)


def test_an_example_may_be_in_several_classes():
    both = np.column_stack([AND, [0, 1, 1, 1]])
    np.testing.assert_array_equal(Perceptron().fit(X, both).predict(X), both)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_pocket_holds_the_best_weights_ever_seen(classes):
    points, labels = blobs(40, classes, spread=2.5)
    plain = Perceptron(epochs=5, weights=0).fit(points, labels)
    pocket = Perceptron(epochs=5, weights=0, pocket=True, shuffle=False).fit(points, labels)
    sums = [points @ update.weights.T + update.bias for update in plain.updates_]
    best = max(np.mean((S >= 0 if classes == 2 else S.argmax(axis=1)) == labels) for S in sums)
    assert not pocket.converged_ and pocket.mistakes_ == plain.mistakes_
    assert pocket.score(points, labels) == best > plain.score(points, labels)


def test_by_default_the_pocket_mostly_finds_the_best_line_for_xor():
    tg.manual_seed(0)
    scores = [Perceptron(pocket=True).fit(X, [0, 1, 1, 0]).score(X, [0, 1, 1, 0]) for _ in range(10)]
    assert scores.count(0.75) >= 8


def test_the_pocket_keeps_the_start_if_nothing_beats_it():
    unit = Perceptron(epochs=20, weights=[0.5, 0.5], bias=-0.3, pocket=True).fit(X, [0, 1, 1, 0])
    assert unit.score(X, [0, 1, 1, 0]) == 0.75 and unit.weights_.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_record_leads_from_the_first_weights_to_the_last(shuffle, classes):
    points, labels = blobs(20, classes, spread=2.5)
    unit = Perceptron(epochs=4, shuffle=shuffle).fit(points, labels)
    given = points.copy()
    points[:] = 0
    weights, bias = unit.initial_weights_, unit.initial_bias_
    for step in unit.steps_:
        np.testing.assert_array_equal(step.x, given[step.row])
        np.testing.assert_allclose(step.sum, weights @ step.x + bias)
        np.testing.assert_array_equal(step.output == 1, step.sum >= 0)
        error = step.target - step.output
        weights, bias = weights + 0.1 * np.multiply.outer(error, step.x), bias + 0.1 * error
        np.testing.assert_allclose(step.weights, weights)
    np.testing.assert_allclose(unit.weights_, weights)
    assert ([step.row for step in unit.steps_] == [*range(20)] * 4) != shuffle
    wrong = [(s.epoch, s.row, s.weights.tolist()) for s in unit.steps_ if np.any(s.output != s.target)]
    assert [(u.epoch, u.row, u.weights.tolist()) for u in unit.updates_[::-1]] == wrong[::-1]
    assert len(unit.updates_) == sum(unit.mistakes_)


def test_the_record_prints_as_a_table():
    unit = Perceptron(0.1, weights=[0.3, -0.1], bias=-0.2).fit(X, AND)
    assert str(unit.updates_).splitlines()[:3] == [
        "epoch  row       x     S  o  t  new weights  new bias",
        "    1    2  (1, 0)   0.1  1  0  (0.2, -0.1)      -0.3",
        "    1    3  (1, 1)  -0.2  0  1     (0.3, 0)      -0.2",
    ]
    assert unit.updates_._repr_html_().count("<tr>") == 6
    assert len(str(Perceptron().fit(X, [0, 1, 1, 0]).updates_).splitlines()) == 22


def test_reading_the_record_leaves_the_random_numbers_alone():
    unit = Perceptron(shuffle=True).fit(X, AND)
    draws = []
    for read in (len, list):
        tg.manual_seed(1)
        read(unit.updates_)
        draws.append(tg.random.uniform((3,)))
    np.testing.assert_array_equal(*draws)


def test_a_pickled_perceptron_predicts_and_keeps_its_record():
    unit = Perceptron().fit(X, AND)
    loaded = pickle.loads(pickle.dumps(unit))
    assert loaded.predict(X).tolist() == AND.tolist() and str(loaded.updates_) == str(unit.updates_)


@pytest.mark.parametrize("pocket", [False, True])
def test_larger_data_train_compiled_in_little_memory(pocket):
    points, labels = blobs(1500, spread=2)
    unit = Perceptron(epochs=200, pocket=pocket, shuffle=True).fit(points, labels)
    assert unit.history_.compiled and len(unit.steps_) == 300_000
    assert len(pickle.dumps(unit)) < 4 * points.nbytes + 100_000
    last = unit.updates_[-1]  # replayed eagerly, so this also compares the two ways of training
    if pocket:
        assert unit.score(points, labels) >= np.mean((points[:, 0] < 0) == labels)
    else:
        np.testing.assert_allclose(last.weights, unit.weights_)


@pytest.mark.parametrize(
    ("settings", "inputs", "y", "message"),
    [
        ({}, X, [0, 1], "X has 4 rows"),
        ({}, X, [0, 1, np.nan, 1], "y has nan in row 2"),
        ({}, X, ["a", None, "b", "a"], "y has None in row 1"),
        ({}, X, pd.Series(["a", "b", "b", np.nan]), "y has nan in row 3"),
        ({}, X, pd.Series([0, 1, None, 1], dtype="Int64"), "in row 2"),
        ({}, X, np.ma.array(AND, mask=[0, 1, 0, 0]), "in row 1"),
        ({}, X, [0, 0.5, 1, 1], "regression=True"),
        ({}, X, ["a"] * 4, "at least two classes"),
        ({}, X, np.arange(8).reshape(4, 2), "two values"),
        ({}, [[0, 1], [np.inf, 0]], [0, 1], "row 1, column 0"),
        ({}, np.zeros((4, 2, 2)), AND, r"shape \(examples, features\)"),
        ({}, np.zeros((0, 2)), [], "no rows"),
        ({"lr": 0}, X, AND, "lr must be"),
        ({"epochs": 0}, X, AND, "epochs must be"),
        ({"weights": [1, 2, 3]}, X, AND, r"weights must be one number or have shape \(2,\)"),
        ({"bias": np.nan}, X, AND, "bias must be finite"),
        ({"activation": "tanh"}, X, AND, "activation must be"),
    ],
)
def test_bad_input_is_named_and_an_earlier_fit_survives(settings, inputs, y, message):
    unit = Perceptron().fit(X, AND)
    vars(unit).update(settings)
    with pytest.raises(ValueError, match=message):
        unit.fit(inputs, y)
    assert unit.predict(X).tolist() == AND.tolist()


def test_predict_needs_a_fit_and_the_same_features():
    with pytest.raises(RuntimeError, match="call fit first"):
        Perceptron().predict(X)
    with pytest.raises(ValueError, match=r"\(examples, 2\), got \(4, 3\)"):
        Perceptron().fit(X, AND).predict(np.zeros((4, 3)))
