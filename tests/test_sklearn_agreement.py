"""Our estimators beside scikit-learn's own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, neural_network
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import check_estimator

from tinygrad_nn.sklearn import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

_rng = np.random.default_rng(0)
X = _rng.normal(size=(50, 4))
WEIGHT = _rng.uniform(0.2, 3, size=50)
TASKS = {
    "binary": (MLPClassifier, np.where(X[:, 0] > X[:, 1], "yes", "no"), {}),
    "classes": (MLPClassifier, X[:, :3].argmax(axis=1) * 10, {}),
    "labels": (MLPClassifier, (X[:, :3] > 0).astype(int), {}),
    "real": (MLPRegressor, np.sin(X[:, 0]) + X[:, 1], {}),
    "counts": (MLPRegressor, _rng.poisson(np.exp(X[:, 0])), {"loss": "poisson"}),
}
SOLVERS = {
    "adam": {"activation": "relu", "epsilon": 1e-3, "beta_1": 0.8, "beta_2": 0.9},
    "nesterov": {"solver": "sgd", "activation": "tanh"},
    "invscaling": {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.2, "activation": "logistic"},
    "momentum": {"solver": "sgd", "nesterovs_momentum": False, "activation": "identity"},
}


def peer(estimator):
    """scikit-learn's estimator with the same arguments."""
    theirs = getattr(neural_network, type(estimator).__name__)()
    return theirs.set_params(**{key: getattr(estimator, key) for key in theirs.get_params()})


def pair(task, **options):
    kind, y, own = TASKS[task]
    common = {"hidden_layer_sizes": (6, 5), "alpha": 0.3, "learning_rate_init": 0.02, "max_iter": 5}
    ours = kind(**common | {"batch_size": 16, "shuffle": False, "random_state": 1} | own | options)
    return ours, peer(ours), y


def assert_same_model(ours, theirs, tolerance=1e-9):
    for a, b in zip(ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True):
        assert_allclose(a, b, atol=tolerance, strict=True)
    for name in ("n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_", "n_features_in_"):
        assert getattr(ours, name) == getattr(theirs, name), name
    for name in ("loss_", "loss_curve_", "best_loss_"):
        if hasattr(theirs, name):
            assert_allclose(getattr(ours, name), getattr(theirs, name), atol=tolerance)
    if isinstance(ours, MLPRegressor):
        assert_allclose(ours.predict(X), theirs.predict(X), atol=tolerance, strict=True)
        return
    assert_array_equal(ours.classes_, theirs.classes_, strict=True)
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=tolerance, strict=True)


@pytest.mark.parametrize(("kind", "added"), [(MLPClassifier, {"class_weight"}), (MLPRegressor, set())])
def test_the_arguments_have_the_same_defaults_and_positions(kind, added):
    theirs = getattr(neural_network, kind.__name__)
    positional = ("poisson", (3,), "tanh") if kind is MLPRegressor else ((3,), "tanh")
    ours, expected = kind(*positional).get_params(), theirs(*positional).get_params()
    assert ours.keys() - expected.keys() == {"dtype", *added}
    assert {key: ours[key] for key in expected} == expected


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("task", TASKS)
def test_the_steps_are_the_same(task, solver):
    ours, theirs, y = pair(task, **SOLVERS[solver])
    assert_same_model(ours.fit(X, y), theirs.fit(X, y))


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("classes", {"tol": 1e-2}),
        ("real", {"solver": "sgd", "learning_rate": "adaptive", "tol": 1e-2, "n_iter_no_change": 3}),
    ],
)
def test_compiled_training_stops_at_the_same_epoch_with_the_same_weights(task, options):
    ours, theirs, y = pair(task, max_iter=300, batch_size=25, **options)
    assert_same_model(ours.fit(X, y), theirs.fit(X, y), 1e-7)
    assert 10 < ours.n_iter_ < 300


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize("task", TASKS)
def test_weighted_full_batches_are_the_same(task, solver):
    # With ReLU the line search overshoots to where scikit-learn clips its loss, and the paths part.
    ours, theirs, y = pair(task, solver=solver, activation="tanh", batch_size="auto", shuffle=True)
    assert_same_model(ours.fit(X, y, WEIGHT), theirs.fit(X, y, WEIGHT), 1e-7)


def test_compiled_lbfgs_is_the_same():
    ours, theirs, y = pair("classes", solver="lbfgs", activation="tanh", max_iter=500, tol=1e-2)
    assert_same_model(ours.fit(X, y), theirs.fit(X, y), 1e-5)
    assert len(ours.loss_curve_) == ours.n_iter_ > 5


@pytest.mark.parametrize("solver", ["adam", "invscaling"])
@pytest.mark.parametrize("task", ["classes", "real"])
def test_partial_fit_and_warm_start_are_the_same(task, solver):
    ours, theirs, y = pair(task, batch_size="auto", **SOLVERS[solver])
    classes = {"classes": np.unique(y)} if task == "classes" else {}
    for model in (ours, theirs):
        for start in range(0, 50, 2):
            model.partial_fit(X[start : start + 2], y[start : start + 2], **classes)
        model.set_params(warm_start=True, n_iter_no_change=100).fit(X, y).partial_fit(X, y)
    assert_same_model(ours, theirs)


def test_several_outputs_take_the_same_steps_and_report_the_loss_that_is_lowered():
    ours, theirs, _ = pair("real", alpha=0)
    ours.fit(X, X[:, :3]), theirs.fit(X, X[:, :3])
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)
    assert_allclose(ours.loss_curve_, 3 * np.array(theirs.loss_curve_))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_check_estimator(kind, solver):
    assert len(check_estimator(kind(solver=solver, max_iter=100))) > 50  # with no expected failures


def test_in_a_pipeline_under_cross_validation():
    pipeline = make_pipeline(StandardScaler(), MLPClassifier(10, learning_rate_init=0.02, random_state=0))
    assert cross_val_score(pipeline, *datasets.load_iris(return_X_y=True), cv=3).min() > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classes", "real"])
def test_a_grid_search_in_two_processes_gives_what_one_gives(task):
    model, _, y = pair(task, max_iter=100, shuffle=True)
    one, two = (GridSearchCV(model, {"alpha": [1e3, 1e-3]}, cv=2, n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])
    assert two.best_params_ == {"alpha": 1e-3} and two.score(X, y) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "scaled"),
    [
        ("digits", False),
        *[(name, scaled) for name in ("breast_cancer", "diabetes") for scaled in (False, True)],
    ],
)
def test_default_scores_are_as_good(name, scaled):
    data, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    kind = MLPRegressor if name == "diabetes" else MLPClassifier
    if scaled:
        data, y = scale(data), scale(y) if kind is MLPRegressor else y
    models = [kind(random_state=seed) for seed in range(1 if name == "digits" else 3)]
    ours = np.mean([cross_val_score(model, data, y) for model in models])
    theirs = np.mean([cross_val_score(peer(model), data, y) for model in models])
    print(f"{name}, {scaled=}: ours {ours:.4f}, scikit-learn's {theirs:.4f}")
    assert ours > theirs - 0.01


def test_early_stopping_does_not_give_up_on_a_rare_class():
    data, y = datasets.make_classification(3000, weights=[0.97], flip_y=0, class_sep=1.5, random_state=0)
    train, test, y_train, y_test = train_test_split(data, y, stratify=y, test_size=0.5, random_state=0)
    model = MLPClassifier(20, early_stopping=True, max_iter=1000, random_state=0)
    ours, theirs = (
        balanced_accuracy_score(y_test, each.fit(train, y_train).predict(test))
        for each in (model, peer(model))
    )
    print(f"balanced accuracy: ours {ours:.3f}, scikit-learn's {theirs:.3f}")
    assert ours > 0.8 and ours > theirs + 0.2
