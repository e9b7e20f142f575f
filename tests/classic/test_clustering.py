import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tg
from tinygrad_nn.classic import CompetitiveLearning

CENTRES = np.array([[0, 0], [10, 0], [0, 10], [10, 10]])
GROUPS = np.repeat(np.arange(4), [12, 12, 4, 2])
POINTS = CENTRES[GROUPS] + np.random.default_rng(0).normal(0, 0.5, (30, 2))


@pytest.mark.parametrize("epochs", [3, 3000])
def test_it_makes_the_textbook_updates(epochs):
    start = np.array([[1.0, 1], [2, 2], [3, 1]])
    clusters = CompetitiveLearning(3, 0.5, epochs, decay=1, weights=start, shuffle=False).fit(POINTS)
    w = start.copy()
    for x in np.tile(POINTS, (epochs, 1)):
        winner = ((x - w) ** 2).sum(axis=1).argmin()
        w[winner] += 0.5 * (x - w[winner])
    assert clusters.history_.compiled == (epochs > 3)
    np.testing.assert_allclose(clusters.weights_, w, atol=1e-12)
    np.testing.assert_array_equal(clusters.initial_weights_, start)


def test_of_equal_units_only_the_first_wins():
    clusters = CompetitiveLearning(2, 0.5, 1, weights=0).fit([[2, 4]])
    assert clusters.weights_.tolist() == [[1, 2], [0, 0]]


@pytest.mark.parametrize("seed", range(4))
def test_it_finds_small_and_large_clusters_far_from_the_origin(seed):
    tg.manual_seed(seed)
    table = pd.DataFrame(POINTS + 1e6, index=np.arange(30)[::-1])
    clusters = CompetitiveLearning(4, epochs=20).fit(table)
    units = clusters.predict(CENTRES + 1e6)
    assert len(set(units)) == 4
    np.testing.assert_array_equal(clusters.labels_, units[GROUPS])
    np.testing.assert_allclose(clusters.weights_[units], table.groupby(GROUPS).mean(), atol=0.2)


@pytest.mark.parametrize(
    ("clusters", "message"),
    [
        (CompetitiveLearning(0), "n_units must be"),
        (CompetitiveLearning(3), "3 units need as many different examples, and X has 2"),
        (CompetitiveLearning(2, lr=2), "at most 1"),
        (CompetitiveLearning(2, weights=np.zeros((3, 1))), r"shape \(2, 1\)"),
    ],
)
def test_bad_settings_are_named(clusters, message):
    with pytest.raises(ValueError, match=message):
        clusters.fit([[0], [1], [1]])
