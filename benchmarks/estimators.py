"""Our MLPClassifier and MLPRegressor beside scikit-learn's, with the same arguments and the same data.

    python benchmarks/estimators.py [--repeats 5] [WORKLOAD ...]

Each repeat starts a new process for each library in turn, and runs the workload twice in it. The first run
is "cold": it includes loading the compiler and compiling. The second is "warm". Importing the estimators
and making the data are not timed. Times are medians; the score is accuracy or R², the mean over the seeds.

Both sides train in the precision of the data, which is float64 except in "digits-float32".
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import time
import warnings

import numpy as np
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.preprocessing import scale

LIBRARIES = ("sklearn.neural_network", "tinygrad_nn.sklearn")


def digits():
    return datasets.load_digits(return_X_y=True)


def digits_float32():
    X, y = digits()
    return X.astype(np.float32), y


def breast_cancer():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    return scale(X), y


def diabetes():
    return tuple(map(scale, datasets.load_diabetes(return_X_y=True)))


def larger():
    """25,000 rows of 100 features in 10 classes."""
    X, y = datasets.make_classification(25_000, 100, n_informative=30, n_classes=10, random_state=0)
    return scale(X), y


def five_folds(model, X, y):
    return cross_val_score(model, X, y, cv=5).mean()


def one_fit(model, X, y):
    cut = len(y) * 4 // 5
    return model.fit(X[:cut], y[:cut]).score(X[cut:], y[cut:])


def grid_search(model, X, y):
    grid = {"alpha": [1e-4, 1e-2, 1.0], "learning_rate_init": [1e-3, 1e-2]}
    return GridSearchCV(model, grid, cv=3, refit=False).fit(X, y).best_score_


def small_partial_fits(model, X, y):
    """1,000 calls on 32 rows each."""
    for rows in np.random.default_rng(0).integers(1500, size=(1000, 32)):
        model.partial_fit(X[rows], y[rows], classes=np.arange(10))
    return model.score(X[1500:], y[1500:])


def epochs_by_partial_fit(model, X, y):
    """100 calls on 1,500 rows each."""
    for _ in range(100):
        model.partial_fit(X[:1500], y[:1500], classes=np.arange(10))
    return model.score(X[1500:], y[1500:])


def single_predictions(model, X, y):
    """5,000 calls on one row each, after one short fit."""
    model.fit(X[:1000], y[:1000])
    rows = 1000 + np.arange(5000) % (len(y) - 1000)
    return np.mean([model.predict(X[row : row + 1])[0] == y[row] for row in rows])


#: The data, the estimator, its arguments where they are not the defaults, and what is timed.
WORKLOADS = {
    "digits": (digits, "MLPClassifier", {}, five_folds),
    "digits-float32": (digits_float32, "MLPClassifier", {}, five_folds),
    "digits-batch-32": (digits, "MLPClassifier", {"batch_size": 32}, five_folds),
    "digits-lbfgs": (digits, "MLPClassifier", {"solver": "lbfgs"}, five_folds),
    "digits-one-fit": (digits, "MLPClassifier", {}, one_fit),
    "breast-cancer": (breast_cancer, "MLPClassifier", {}, five_folds),
    "breast-cancer-grid": (breast_cancer, "MLPClassifier", {}, grid_search),
    "diabetes": (diabetes, "MLPRegressor", {}, five_folds),
    "larger": (larger, "MLPClassifier", {"hidden_layer_sizes": (256, 128), "max_iter": 10}, one_fit),
    "partial-fit-small": (digits, "MLPClassifier", {}, small_partial_fits),
    "partial-fit-epochs": (digits, "MLPClassifier", {}, epochs_by_partial_fit),
    "predict": (digits, "MLPClassifier", {"max_iter": 5}, single_predictions),
}


def measure(workload: str, library: str, seed: int) -> dict:
    load, name, arguments, task = WORKLOADS[workload]
    estimator, (X, y), result = getattr(importlib.import_module(library), name), load(), {}
    arguments = {key: value for key, value in arguments.items() if key in estimator().get_params()}
    warnings.simplefilter("ignore", ConvergenceWarning)
    for run in ("cold", "warm"):
        start = time.perf_counter()
        result["score"] = float(task(estimator(**arguments, random_state=seed), X, y))
        result[run] = time.perf_counter() - start
    return result


def launch(workload: str, library: str, seed: int) -> dict:
    command = [sys.executable, __file__, workload, "--only", library, "--seed", str(seed)]
    return json.loads(subprocess.check_output(command))


def compare(workload: str, repeats: int) -> str:
    sides = list(
        zip(*([launch(workload, library, seed) for library in LIBRARIES] for seed in range(repeats)))
    )
    cells = [workload]
    for run in ("cold", "warm"):
        theirs, ours = (statistics.median(result[run] for result in side) for side in sides)
        cells += [f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.1f}×"]
    cells += [f"{statistics.mean(result['score'] for result in side):.3f}" for side in sides]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", choices=LIBRARIES, help=argparse.SUPPRESS)
    parser.add_argument("--seed", type=int, default=0, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        print(json.dumps(measure(options.workloads[0], options.only, options.seed)))
    else:
        times = [f"scikit-learn {run} (s) | ours {run} (s) | speed-up" for run in ("cold", "warm")]
        print(f"| workload | {' | '.join(times)} | scikit-learn's score | our score |\n{'| --- ' * 9}|")
        for name in options.workloads:
            print(compare(name, options.repeats), flush=True)
