"""What the estimators do with users' data, and what they add to scikit-learn's."""

import copy
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss, r2_score

import tinygrad_nn as tg
from tinygrad_nn.sklearn import MLPClassifier, MLPRegressor, descent
from tinygrad_nn.sklearn.holdout import held_out_rows
from tinygrad_nn.sklearn.plan import in_batches
from tinygrad_nn.training.data import Examples

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(60, 4))
CLASSES, LABELS, REAL = X[:, :3].argmax(axis=1), (X[:, :3] > 0).astype(int), X[:, 0] - X[:, 1] ** 2
SMALL = {"hidden_layer_sizes": (8,), "max_iter": 4, "learning_rate_init": 0.02, "random_state": 0}


def classifier(**options):
    return MLPClassifier(**SMALL | options)


def regressor(**options):
    return MLPRegressor(**SMALL | options)


def assert_same_weights(a, b, tolerance=1e-10):
    for ours, theirs in zip(a.coefs_ + a.intercepts_, b.coefs_ + b.intercepts_, strict=True):
        assert_allclose(ours, theirs, atol=tolerance, rtol=0)


# Data


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize(
    "held_as",
    [
        sparse.csr_matrix,
        sparse.coo_array,
        np.asfortranarray,
        np.ndarray.tolist,
        lambda data: pd.DataFrame(data, index=np.arange(60)[::-1], columns=list("abcd")),
    ],
)
def test_data_in_any_form_give_the_same_model(held_as, solver):
    options = {"solver": solver, "batch_size": 16, "early_stopping": True}
    plain, model = classifier(**options).fit(X, CLASSES), classifier(**options).fit(held_as(X), CLASSES)
    assert_same_weights(model, plain)
    assert_allclose(model.predict_proba(held_as(X)), plain.predict_proba(X))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_labels_may_be_text(dtype):
    names = np.array(["ant", "bee", "cow"])
    y = pd.Series(names[CLASSES], index=np.arange(60)[::-1], dtype=dtype)
    expected = names[classifier().fit(X, CLASSES).predict(X)]
    assert_array_equal(classifier().fit(X, y).predict(X), expected)
    assert_array_equal(classifier().partial_fit(X, y, classes=["cow", "bee", "ant"]).classes_, names)


@pytest.mark.parametrize("held_as", [sparse.csr_array, pd.DataFrame, lambda y: y.astype(bool)])
def test_several_labels_in_any_form(held_as):
    assert_same_weights(classifier().fit(X, held_as(LABELS)), classifier().fit(X, LABELS))


def test_columns_in_another_order_are_refused():
    table = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="feature names should match"):
        regressor().fit(table, REAL).predict(table[list("badc")])


def test_a_single_class_is_certain():
    model = classifier().fit(X, ["only"] * 60)
    assert model.predict(X[:1]) == ["only"] and model.predict_proba(X[:1]).tolist() == [[1.0]]


def test_a_small_probability_keeps_its_digits():
    model = classifier().fit(X, CLASSES == 0)
    model.coefs_[1][:], model.intercepts_[1][:] = 0, 100
    assert_allclose(model.predict_log_proba(X[:1]), [[-100, 0]], atol=1e-12)


def test_lbfgs_and_predict_keep_a_sparse_matrix_sparse():
    wide = sparse.random_array((5000, 20_000), density=1e-4, rng=0)  # 800 MB if dense
    tracemalloc.start()
    regressor(hidden_layer_sizes=2, solver="lbfgs").fit(wide, wide.sum(axis=1)).predict(wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


# Weights of rows and classes


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_a_weight_counts_as_so_many_copies_of_the_row(solver):
    weight = np.arange(60) % 3
    weighted = regressor(solver=solver, alpha=1).fit(X, REAL, weight)
    assert_same_weights(
        weighted, regressor(solver=solver, alpha=1).fit(X.repeat(weight, 0), REAL.repeat(weight))
    )


def test_weights_count_in_batches_of_one_row_and_may_be_zero():
    rows, y, weight = np.zeros((3, 1)), [0, 1, 100], [3, 1, 0]
    model = regressor(hidden_layer_sizes=(), solver="sgd", momentum=0, batch_size=1, max_iter=140, tol=0)
    assert model.fit(rows, y, weight).predict(rows[:1]) == pytest.approx(0.25, abs=0.02)


def test_class_weight_multiplies_sample_weight():
    names, weight = np.array(["a", "b", "c"])[CLASSES], 1.0 + np.arange(60) % 2
    expected = classifier().fit(X, names, weight * np.array([5, 1, 0.5])[CLASSES])
    assert_same_weights(classifier(class_weight={"a": 5, "c": 0.5}).fit(X, names, weight), expected)
    per_column = classifier(class_weight=[{0: 1, 1: 4}, {0: 1, 1: 1}, {0: 1, 1: 1}]).fit(X, LABELS)
    assert_same_weights(per_column, classifier().fit(X, LABELS, 1 + 3 * LABELS[:, 0]))


@pytest.mark.parametrize("weight", [None, np.arange(60) % 4])
def test_balanced_classes_are_equally_likely_when_the_features_say_nothing(weight):
    model = classifier(class_weight="balanced", solver="lbfgs", max_iter=50)
    probabilities = model.fit(0 * X, [0] * 50 + [1] * 7 + [2] * 3, weight).predict_proba(0 * X[:1])
    assert_allclose(probabilities, 1 / 3, atol=1e-3)


def test_partial_fit_weighs_classes_when_a_batch_lacks_some():
    rows = CLASSES > 0
    model = classifier(class_weight={0: 9, 1: 3}).partial_fit(X[rows], CLASSES[rows], classes=[0, 1, 2])
    weight = np.where(CLASSES[rows] == 1, 3, 1)
    assert_same_weights(model, classifier().partial_fit(X[rows], CLASSES[rows], weight, classes=[0, 1, 2]))


# Early stopping


@pytest.mark.parametrize("y", [CLASSES, CLASSES == 0, LABELS, REAL, X[:, :2]])
def test_early_stopping_keeps_the_weights_with_the_lowest_validation_loss(y, monkeypatch):
    held = np.arange(60) < 20
    monkeypatch.setattr("tinygrad_nn.sklearn.base.held_out_rows", lambda *_: held)
    weight, make = 1.0 + np.arange(60) % 2, regressor if y.dtype == float else classifier
    model = make(early_stopping=True, max_iter=200, learning_rate_init=0.3, n_iter_no_change=3)
    model.fit(X, y, weight)
    assert len(model.validation_scores_) == len(model.validation_loss_curve_) == model.n_iter_ < 200
    assert model.best_loss_ is None and model.t_ == 40 * model.n_iter_
    best = np.argmin(model.validation_loss_curve_)
    assert model.best_validation_score_ == model.validation_scores_[best]
    assert model.best_validation_score_ == pytest.approx(model.score(X[held], y[held], weight[held]))
    assert_same_weights(
        model, make(max_iter=best + 1, learning_rate_init=0.3, tol=0).fit(X[~held], y[~held], weight[~held])
    )
    if make is classifier and y.ndim == 1:
        loss = log_loss(y[held], model.predict_proba(X[held]), sample_weight=weight[held])
        assert model.validation_loss_curve_[best] == pytest.approx(loss)


def test_early_stopping_goes_on_when_the_targets_are_small():
    y = 1e-3 * X[:, 0]
    model = regressor(hidden_layer_sizes=(), solver="sgd", momentum=0, learning_rate_init=0.1, max_iter=250)
    assert r2_score(y, model.set_params(early_stopping=True).fit(X, y).predict(X)) > 0.99


def test_validation_rows_come_from_every_class_in_proportion():
    strata = np.repeat([0, 1, 3, 4], [700, 290, 9, 1])
    masks = [held_out_rows(strata, 0.1, seed) for seed in range(5)]
    assert {tuple(np.bincount(strata[mask], minlength=5)) for mask in masks} == {(70, 29, 0, 1, 0)}
    assert len({mask.tobytes() for mask in masks}) == 5


# Batches and precision


def test_equal_batches_count_each_row_once():
    rows, y = np.tile(X, (7, 1))[:401], np.tile(REAL, 7)[:401]
    for weight in (None, 1.0 + np.arange(401) % 3):
        still = regressor(learning_rate_init=1e-300, alpha=0, max_iter=1).fit(rows, y, weight)
        assert still.loss_ == pytest.approx(np.average((still.predict(rows) - y) ** 2, weights=weight) / 2)
        assert still.t_ == 401
    examples = Examples(rows, y, None)
    plans = [in_batches(examples, *asked) for asked in [("auto", True), ("auto", False), (200, True)]]
    assert [(len(padded), size) for padded, size in plans] == [(402, 134), (401, 200), (401, 200)]


def test_the_weights_have_the_dtype_of_the_data_whatever_the_precision():
    single, double = regressor(dtype="float32").fit(X, REAL), regressor(dtype=X.dtype).fit(X, REAL)
    assert single.coefs_[0].dtype == single.predict(X).dtype == np.float64
    assert_array_equal(single.coefs_[0], single.coefs_[0].astype(np.float32))
    single.set_params(dtype=X.dtype).partial_fit(X, REAL)  # and Adam's moments come along
    assert_same_weights(single, double.partial_fit(X, REAL), 1e-5)
    for solver in ("adam", "lbfgs"):
        model = classifier(solver=solver).fit(X.astype(np.float32), CLASSES)
        assert model.coefs_[0].dtype == model.predict_proba(X.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_folds_and_penalties_share_one_compiled_step(solver, monkeypatch):
    from tinygrad_nn.staging.variant import Variant

    programs, settle = set(), Variant.settle
    monkeypatch.setattr(Variant, "settle", lambda self: programs.add(self.key) or settle(self))
    for rows, alpha, rate in [(401, 0.1, 0.01), (402, 0.2, 0.02)]:
        model = classifier(solver=solver, max_iter=150, tol=1, alpha=alpha, learning_rate_init=rate)
        model.fit(np.tile(X, (7, 1))[:rows], np.tile(CLASSES, 7)[:rows])
    assert len(programs) == 1


# The model


def test_random_state_alone_decides_and_leaves_other_generators_alone():
    expected, first = tg.random.uniform((3,)), classifier(batch_size=8).fit(X, CLASSES)
    tg.manual_seed(0)
    assert_same_weights(classifier(batch_size=8).fit(X, CLASSES), first, 0)
    classifier(random_state=None, early_stopping=True, batch_size=8).fit(X, CLASSES).to_module()
    assert_array_equal(tg.random.uniform((3,)), expected)
    assert not np.allclose(
        classifier(batch_size=8, random_state=1).fit(X, CLASSES).coefs_[0], first.coefs_[0]
    )
    assert not np.allclose(classifier(batch_size=8, shuffle=False).fit(X, CLASSES).coefs_[0], first.coefs_[0])


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_it_trains_inside_no_grad(solver):
    with tg.no_grad():
        model = regressor(solver=solver).fit(X, REAL)
    assert_same_weights(model, regressor(solver=solver).fit(X, REAL), 0)


def test_copies_go_on_training_as_the_original_does():
    model = classifier(max_iter=150, batch_size=20, tol=0.1).fit(X, CLASSES)  # compiled
    copies = [pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    model.partial_fit(X, CLASSES)
    for each in copies:
        assert_same_weights(each.partial_fit(X, CLASSES), model, 0)


def test_edited_weights_take_effect():
    model = regressor(solver="sgd", momentum=0).fit(X, REAL)
    model.coefs_[1][:] = 0
    model.intercepts_ = [model.intercepts_[0], np.array([7.0])]
    assert_array_equal(model.predict(X), 7)
    assert_array_equal(model.to_module().predict(X), 7)
    assert model.partial_fit(X, np.full(60, 7.0)).loss_ < 1e-4


def test_partial_fit_follows_a_new_learning_rate():
    model = regressor().partial_fit(X, REAL)
    before = copy.deepcopy(model)
    assert_same_weights(model.set_params(learning_rate_init=1e-15).partial_fit(X, REAL), before)


def test_the_module_predicts_draws_and_explains():
    for y in (CLASSES, LABELS):
        model = classifier().fit(X, y)
        assert_allclose(model.to_module().predict(X), model.predict_proba(X))
        assert "8 units" in tg.draw_network(model.to_module(), X[0]).source
    counts = regressor(loss="poisson").fit(X, CLASSES)
    assert_allclose(counts.to_module().predict(X)[:, 0], counts.predict(X))
    assert "8 units" in tg.draw_network(counts.to_module()).source

    model = regressor(solver="sgd", momentum=0, alpha=0).fit(X, REAL)
    step = tg.explain(model.to_module(), X[0], REAL[0], lr=0.02)
    assert_allclose(step.after[0].T, model.partial_fit(X[:1], REAL[:1]).coefs_[0])


# Messages and errors


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
def test_it_warns_only_if_it_ran_out_of_iterations(solver, capsys):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        regressor(solver=solver).fit(X, REAL)
    assert not capsys.readouterr().out
    model = regressor(solver=solver, max_iter=100, tol=0.1, verbose=True).fit(X, REAL)
    assert f"Iteration {model.n_iter_}, loss = {model.loss_:.8f}" in capsys.readouterr().out
    assert hasattr(model, "partial_fit") == (solver != "lbfgs")
    if solver != "lbfgs":
        model.partial_fit(X, REAL)


def test_a_batch_larger_than_the_data_is_clipped():
    with pytest.warns(UserWarning, match="clipped"):
        assert_same_weights(regressor(batch_size=61).fit(X, REAL), regressor().fit(X, REAL))


def test_ctrl_c_keeps_what_was_learnt(monkeypatch):
    def interrupt(model, line):
        if line.startswith("Iteration 3"):
            raise KeyboardInterrupt

    expected = regressor(max_iter=3).fit(X, REAL)
    monkeypatch.setattr(descent, "_say", interrupt)
    with pytest.warns(UserWarning, match="interrupted"):
        model = regressor(max_iter=50).fit(X, REAL)
    assert_same_weights(model, expected)
    assert model.n_iter_ == 3


@pytest.mark.parametrize(
    ("options", "call", "message"),
    [
        ({}, lambda m: m.fit(X[:, :2] * np.nan, CLASSES), "NaN"),
        ({}, lambda m: m.fit(X[:, :2], REAL), "Unknown label type"),
        ({}, lambda m: m.fit(X, 2 * LABELS - 1), "only 0 and 1"),
        ({}, lambda m: m.fit(X, CLASSES, -np.ones(60)), "Negative"),
        ({}, lambda m: m.fit(X, CLASSES, np.zeros(60)), "zero"),
        ({}, lambda m: m.partial_fit(X, CLASSES + 1), r"classes not in .*\[3\]"),
        ({}, lambda m: m.partial_fit(X, CLASSES.astype(str)), "classes not in"),
        ({}, lambda m: m.partial_fit(X, CLASSES, classes=[0, 1, 2, 3]), "same classes"),
        ({}, lambda m: m.partial_fit(X, LABELS), "one class for each row"),
        ({}, lambda m: classifier().partial_fit(X, CLASSES), "classes must be passed"),
        ({}, lambda m: regressor(loss="poisson").fit(X, REAL), "at least 0"),
        ({}, lambda m: regressor(solver="lbfgs").fit(X * 1e200, REAL), "non-finite"),
        ({"warm_start": True}, lambda m: m.fit(X, CLASSES % 2), "same classes"),
        ({"warm_start": True, "hidden_layer_sizes": 9}, None, r"\[4, 8, 3\] units.*\[4, 9, 3\]"),
        ({"hidden_layer_sizes": (4, 0)}, None, "hidden_layer_sizes must be > 0"),
        ({"solver": "newton"}, None, "'solver' parameter"),
        ({"dtype": "float16"}, None, "'dtype' parameter"),
        ({"class_weight": {0: -1}}, None, "class_weight must be finite"),
        ({"class_weight": {"ant": 2}}, None, "not in class_weight"),
        ({"class_weight": "balanced"}, lambda m: m.partial_fit(X, CLASSES), "pass a dict"),
        ({"early_stopping": True}, lambda m: m.partial_fit(X, CLASSES), "early_stopping"),
        ({"early_stopping": True, "validation_fraction": 0.01}, None, "validation set is too small"),
        ({"solver": "sgd", "learning_rate_init": 1e200}, lambda m: m.fit(X, CLASSES % 2), "non-finite"),
    ],
)
def test_a_fit_that_fails_says_why_and_leaves_the_model(options, call, message):
    model = classifier().fit(X, CLASSES)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        (call or (lambda m: m.fit(X, CLASSES)))(model.set_params(**options))
    assert_array_equal(model.predict_proba(X), before)
    assert model.classes_.tolist() == [0, 1, 2] and len(model.loss_curve_) == 4


def test_an_unfitted_estimator_has_no_module():
    with pytest.raises(NotFittedError):
        classifier().to_module()


def test_without_scikit_learn_the_error_gives_the_install_command():
    script = "import sys; sys.modules['sklearn'] = None; import tinygrad_nn.sklearn"
    assert (
        'pip install ".[sklearn]"'
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
