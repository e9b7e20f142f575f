"""Data as users hold them give what plain arrays give, and bad data are named."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import tinygrad_nn as tg
from tests.training.helpers import assert_close, both_ways, network, table, train, weights
from tinygrad_nn import nn
from tinygrad_nn.training import sparse
from tinygrad_nn.training.data import Examples, with_validation


@both_ways
def test_every_form_of_the_same_numbers_trains_alike(compile, tmp_path):
    X, y = (np.abs(array * 2).round() for array in table())
    np.save(tmp_path / "X.npy", X)
    index = np.arange(22)[::-1] * 3
    frame = pd.DataFrame(X, index=index, columns=["a", "b", "c"])
    forms = [
        (X.tolist(), y.tolist()),
        (np.asfortranarray(X), np.asfortranarray(y)),
        (X.repeat(2, axis=1)[:, ::2], y[::-1].copy()[::-1]),
        (np.load(tmp_path / "X.npy", mmap_mode="r"), np.broadcast_to(y, y.shape)),
        (X.astype(np.uint8), y.astype(np.uint8)),
        (X.astype(">f4"), y.astype(">f8")),
        (frame, pd.DataFrame(y)),
        (frame.astype({"a": "Int64", "b": "category", "c": object}), y),
        (pd.Series(list(X), index=index), y),
        (tg.Tensor(X), tg.Tensor(y)),
        (np.ma.masked_invalid(X), y),
        (scipy.sparse.coo_matrix(X), scipy.sparse.csr_array(y)),
    ]
    expected = train(network(), X, y).loss
    for form in forms:
        assert_close(train(network(), *form, compile=compile).loss, expected)


def test_a_series_stands_for_one_column_by_position():
    X, y = table()
    losses = []
    for target in (y[:, :1], pd.Series(y[:, 0], index=np.arange(22)[::-1])):
        tg.manual_seed(0)
        losses.append(train(nn.Linear(3, 1), X, target).loss)
    assert losses[0] == losses[1]


def test_clean_data_are_not_copied():
    X, y = table()
    examples = Examples.checked(X, y, None, X.dtype)
    assert examples.X is X
    assert examples.y is y


def spoiled(value, dtype=float):
    X = table()[0].astype(dtype)
    X[5, 2] = value
    return X


@both_ways
@pytest.mark.parametrize(
    ("X", "message"),
    [
        (spoiled(np.nan), "X has NaN at row 5, column 2;"),
        (spoiled(-np.inf), "X has -inf at row 5, column 2"),
        (spoiled(1e300), r"1e\+300, too large for float32, at row 5, column 2"),
        (spoiled("n/a", object).tolist(), "the text 'n/a' at row 5, column 2"),
        (spoiled("1.5", object), "the text '1.5' at row 5, column 2"),
        (spoiled(None, object), "None at row 5, column 2"),
        (pd.DataFrame(spoiled(np.nan), columns=["a", "b", "age"]), r"NaN at row 5, column 2 \('age'\)"),
        (pd.DataFrame(spoiled(np.nan)).astype("Float64"), "at row 5, column 2"),
        (pd.DataFrame({"a": [1.0], "day": pd.to_datetime(["2020-01-02"])}), r"row 0, column 1 \('day'\)"),
        (np.ma.masked_invalid(spoiled(np.nan)), "a masked value at row 5, column 2"),
        (scipy.sparse.csc_array(spoiled(np.nan)), "NaN at row 5, column 2"),
        (spoiled(np.nan).reshape(22, 1, 3), r"row 5, position \(0, 2\)"),
        (spoiled(1j, complex), "at row 0, column 0"),
        (np.ones((22, 3), "m8[s]"), "at row 0, column 0"),
        ([[1, 2, 3], [1, 2]], r"shape \(3,\) at row 0, but \(2,\) at row 1"),
        (np.ones((0, 3)), "X has no rows"),
        ([], "X has no rows"),
        (np.ones((21, 3)), "X has 21 rows, but y has 22"),
        (iter([1]), "a row for each example"),
    ],
)
def test_bad_data_are_named_before_any_weight_changes(X, message, compile):
    model = network().astype(np.float32)
    before = weights(model)
    with pytest.raises(ValueError, match=message):
        train(model, X, table()[1], compile=compile)
    np.testing.assert_array_equal(weights(model), before)


def test_bad_targets_and_validation_data_are_named_too():
    X, y = table()
    with pytest.raises(ValueError, match="y has the text 'cat' at row 0;"):
        train(network(), X, pd.Series(["cat"] * 22))
    with pytest.raises(ValueError, match="validation X has NaN at row 5, column 2"):
        train(network(), validation=(spoiled(np.nan), y))


def test_a_fraction_holds_out_the_same_scattered_rows_each_time():
    rows = np.arange(100)
    examples = Examples.checked(rows, rows, rows, np.dtype(float))
    (training, held_out), (_, again) = (with_validation(examples, 0.2, np.dtype(float)) for _ in range(2))
    assert (len(training), len(held_out)) == (80, 20)
    assert sorted([*training.X, *held_out.X]) == list(rows)
    assert held_out.X.tolist() == held_out.y.tolist() == held_out.weight.tolist() == again.X.tolist()
    assert held_out.X.min() < 25 < 75 < held_out.X.max()


@both_ways
def test_a_large_sparse_matrix_is_never_dense_all_at_once(compile, monkeypatch):
    class Watched(scipy.sparse.csr_array):
        def toarray(self, **options):
            assert self.shape[0] <= 256
            return super().toarray(**options)

    X, y = table(601)
    X[X < 0] = 0
    options = {"batch_size": 40, "epochs": 2, "sample_weight": np.arange(601)}
    reference, model = network(), network()
    tg.manual_seed(1)
    expected = train(reference, X, y, validation=(X, y), **options)
    monkeypatch.setattr(sparse, "WINDOW", 3 * 40 * X[0].nbytes)
    monkeypatch.setattr("tinygrad_nn.training.run._SLICE", 0)
    tg.manual_seed(1)
    history = train(model, Watched(X), y, validation=(Watched(X), y), compile=compile, **options)
    assert_close(weights(model), weights(reference))
    assert_close(history.loss + history.validation_loss, expected.loss + expected.validation_loss)
