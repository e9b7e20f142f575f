import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.lines import AxLine

from tinygrad_nn import classic, nn, viz
from tinygrad_nn.training import History
from tinygrad_nn.viz.style import PALETTE

SQUARE = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


@pytest.fixture(autouse=True)
def no_windows():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def regions_at(ax, *points):
    """The position in the palette of the region that covers each point."""
    filled = [found for found in ax.collections if getattr(found, "filled", False)]
    return [
        PALETTE.index(to_hex(color).upper())
        for point in points
        for region in filled
        for path, color in zip(region.get_paths(), region.get_facecolor())
        if len(path.vertices) and path.contains_point(point)
    ]


def lines(ax):
    return [np.array([line.get_xy1(), line.get_xy2()]) for line in ax.lines if isinstance(line, AxLine)]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_learning_curves():
    ax = History(loss=[3, 2, 1], validation_loss=[4, 2.5, 3]).plot()
    training, validation, best = ax.lines
    assert training.get_xydata().tolist() == [[1, 3], [2, 2], [3, 1]]
    assert list(validation.get_ydata()) == [4, 2.5, 3]
    assert best.get_xdata()[0] == 2
    assert ax.get_yscale() == "linear"


@pytest.mark.parametrize(("loss", "scale"), [([1, 1e-3], "log"), ([1, 0], "linear"), ([], "linear")])
def test_the_scale_hides_no_loss(loss, scale):
    assert viz.plot_history(History(loss=loss)).get_yscale() == scale


def test_restarts_show_every_run_once():
    runs = [History(loss=[2, 1.5]), History(loss=[2, 1]), History(loss=[3, 2])]
    ax = viz.plot_history(History(loss=[2, 1], runs=runs, best_run=1))
    assert len(ax.lines) == 3 and legend(ax) == ["2 other runs", "training, run kept"]


@pytest.mark.parametrize("activation", ["sign", "step"])
def test_regions_and_hyperplanes_of_xor(activation):
    gate, X = classic.logic_gate("XOR", activation), classic.truth_inputs(2, activation)
    ax = viz.plot_decision_regions(gate, X, gate.predict(X))
    assert regions_at(ax, *X) == [0, 1, 1, 0]
    for unit, points in zip(range(2), lines(ax), strict=True):
        np.testing.assert_allclose(gate[0].predict(points)[:, unit], gate[1].threshold, atol=1e-6)
    assert not lines(viz.plot_decision_regions(gate, X, gate.predict(X), hyperplanes=False))


def test_a_threshold_moves_the_hyperplane():
    model = nn.Sequential(nn.Linear.from_weights([1.0, 0.0]), nn.Step(0.7), nn.Linear.from_weights([1.0]))
    (line,) = lines(viz.plot_decision_regions(model, SQUARE, [0, 0, 1, 1]))
    np.testing.assert_allclose(line[:, 0], 0.7)


@pytest.mark.parametrize(
    ("weight", "bias", "squash", "labels"),
    [
        (4.0, -2.0, nn.Sigmoid, (0, 1)),
        (4.0, -2.0, nn.Sigmoid, ("no", "yes")),
        (4.0, -2.0, nn.Sigmoid, (False, True)),
        (4.0, -2.0, nn.Sigmoid, (1, 2)),
        (4.0, -2.0, nn.Tanh, (-1, 1)),
        (4.0, -2.0, nn.Identity, (0, 1)),  # logits
        (1.0, 0.0, nn.Identity, (0, 1)),  # least squares
    ],
)
def test_one_output_is_cut_where_its_coding_says(weight, bias, squash, labels):
    model = nn.Sequential(nn.Linear.from_weights([weight, 0], bias), squash())
    ax = viz.plot_decision_regions(model, SQUARE, np.repeat(labels, 2))
    assert regions_at(ax, (0.47, 0.5), (0.53, 0.5)) == [0, 1]


def test_a_threshold_can_be_given():
    ax = viz.plot_decision_regions(nn.Linear.from_weights([1.0, 0]), SQUARE, [0, 0, 1, 1], threshold=0.8)
    assert regions_at(ax, (0.77, 0.5), (0.83, 0.5)) == [0, 1]


@pytest.mark.parametrize("y", [[0, 1, 2], np.eye(3), ["a", "b", "c"], [1, 2, 3]])
def test_several_outputs_vote(y):
    X = [[-1, -1], [0, 1], [1, 0]]
    assert regions_at(viz.plot_decision_regions(nn.Linear.from_weights(X), X, y), *X) == [0, 1, 2]


def test_an_estimator_on_a_table_with_awkward_names():
    X = pd.DataFrame(SQUARE, columns=["$a_$", "b"], index=[9, 3, 5, 1])
    y = pd.Series(["$x_$", "$x_$", "_y", "_y"], index=[1, 3, 5, 9])
    ax = viz.plot_decision_regions(classic.Perceptron(weights=0).fit(X, y), X, y)
    assert regions_at(ax, (-0.2, 0.5), (1.2, 0.5)) == [0, 1]
    assert [name.strip() for name in legend(ax)] == [r"\$x_\$", "_y"]
    ax.figure.savefig(io.BytesIO())  # read as mathematics, these names would raise


def test_bad_data_is_refused():
    model = nn.Linear(2, 1)
    for X, y, message in [
        (np.ones((4, 3)), [0, 1, 0, 1], r"shape \(n, 2\)"),
        (SQUARE, [0, 1], "4 rows"),
        ([[0, 0], [np.nan, 1]], [0, 1], "row 1"),
        (SQUARE, [0, 1, 2, 3], "two classes"),
    ]:
        with pytest.raises(ValueError, match=message):
            viz.plot_decision_regions(model, X, y)


def test_each_panel_shows_the_boundary_after_its_update():
    t = [0, 0, 0, 1]
    perceptron = classic.Perceptron(weights=[0.3, -0.2], bias=0.1).fit(SQUARE, t)
    axes = viz.plot_boundary_updates(perceptron, SQUARE, t, panels=50)
    assert len(axes) == len(perceptron.updates_) + 1
    for ax, update in zip(axes[1:], perceptron.updates_):
        np.testing.assert_allclose(lines(ax)[0] @ update.weights + update.bias, 0, atol=1e-9)
    assert regions_at(axes[-1], (-0.1, -0.1), (1.1, 1.1)) == [0, 1]


def test_many_updates_are_thinned_and_adaline_is_cut_at_a_half():
    t = [0, 0, 1, 1]
    adaline = classic.Adaline(lr=0.2, epochs=50, weights=0, bias=0).fit(SQUARE, t)
    axes = viz.plot_boundary_updates(adaline, SQUARE, t, panels=3)
    count = len(adaline.updates_)
    assert len(axes) == 3 and f"update {count} of {count}" in axes[-1].get_title()
    np.testing.assert_allclose(adaline.decision_function(lines(axes[-1])[0]), 0, atol=1e-9)


def test_weights_as_images_on_one_scale():
    weight = np.arange(12.0).reshape(2, 6) - 3
    axes = viz.plot_weights(nn.Linear.from_weights(weight), (2, 3))
    assert axes[1].images[0].get_array().tolist() == [[3, 4, 5], [6, 7, 8]]
    assert axes[0].images[0].get_clim() == (-8, 8)
    assert viz.plot_weights(nn.Conv2d(2, 1, 3))[0].images[0].get_array().shape == (3, 6)
    axes = viz.plot_weights(np.ones((1000, 4)), max_units=2)
    assert len(axes) == 2 and axes[0].figure.get_suptitle() == "the first 2 of 1,000 units"
    with pytest.raises(ValueError, match="6 weights"):
        viz.plot_weights(weight, (2, 2))
