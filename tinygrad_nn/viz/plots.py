"""Plots of training and of what a network has learned. They need matplotlib, and return its Axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tinygrad_nn import nn
from tinygrad_nn.arrays import as_array
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.extras import require
from tinygrad_nn.viz.style import BLUE, GREY, INK, PALETTE, RED, counted, number, printable
from tinygrad_nn.viz.units import NotLayered, read_layers

_MARKERS = "os^DvP*X<>"
_GRID = 300
_MOST_HYPERPLANES = 32


def plot_history(history: Any, ax: Any = None) -> Any:
    """Learning curves: training and validation loss against the epoch, and faint curves for other restarts.

    The scale is logarithmic when the losses are positive and span more than a factor of 20.
    """
    ax = _axes(ax, (6, 4))
    others = [run for run in getattr(history, "runs", None) or () if run.loss != history.loss]
    for position, run in enumerate(others):
        label = None if position else counted(len(others), "other run")
        _curve(ax, run.loss, color="#B0B0B0", linewidth=1, label=label)
    _curve(ax, history.loss, color=BLUE, linewidth=2, label="training" + ", run kept" * bool(others))
    if history.validation_loss:
        _curve(ax, history.validation_loss, color=RED, linewidth=2, linestyle="--", label="validation")
        if (best := history.best_epoch) is not None:
            ax.axvline(best + 1, color=GREY, linewidth=1, linestyle=":", label="best epoch")
    losses = np.array([*history.loss, *(history.validation_loss or ())])
    if losses.size and 0 < losses.min() < losses.max() / 20:
        ax.set_yscale("log")
    ax.set(xlabel="epoch", ylabel="loss")
    ax.locator_params(axis="x", integer=True)
    ax.legend(frameon=False)
    return ax


def _curve(ax: Any, losses: list[float], **style: Any) -> None:
    ax.plot(np.arange(1, len(losses) + 1), losses, marker="o" if len(losses) <= 10 else None, **style)


def plot_decision_regions(
    model: Any, X: Any, y: Any, *, hyperplanes: bool = True, threshold: float | None = None, ax: Any = None
) -> Any:
    """The examples X (n, 2) with their classes y, on the regions where `model.predict` gives each class.

    Dashed lines are the hyperplanes S = 0 of the first hidden layer (of its first 32 units). Several outputs
    vote by the largest. One output is cut at `threshold`: by default halfway between the two labels, or at 0
    for labels 0 and 1 if the outputs lie well outside that range, as logits do.
    """
    points, labels = _labelled_points(X, y)
    (left, bottom), (right, top) = _window(points)
    xs, ys = np.meshgrid(np.linspace(left, right, _GRID), np.linspace(bottom, top, _GRID))
    grid = np.column_stack([xs.ravel(), ys.ravel()])
    outputs = np.asarray(model.predict(type(X)(grid, columns=X.columns) if hasattr(X, "columns") else grid))
    classes = np.unique(labels)
    if outputs.ndim == 2 and outputs.shape[1] > 1:
        numbered = np.isin(classes, np.arange(outputs.shape[1])).all()
        if not numbered and len(classes) != outputs.shape[1]:
            raise ValueError(f"the model has {outputs.shape[1]} outputs, but y has {len(classes)} classes")
        predicted = outputs.argmax(axis=1) if numbered else classes[outputs.argmax(axis=1)]
    elif hasattr(model, "classes_") or outputs.dtype.kind != "f" or np.isin(outputs, classes).all():
        predicted = outputs.ravel()
    elif len(classes) == 2:
        cut = _cut(np.ravel(model.predict(X)), labels, classes) if threshold is None else threshold
        predicted = classes[(outputs.ravel() >= cut).astype(int)]
    else:
        raise ValueError(f"one output can tell two classes apart, but y has {len(classes)}")
    classes = np.union1d(classes, predicted)

    ax = _scatter(ax, X, points, labels, classes)
    for position, label in enumerate(classes):
        region = (predicted == label).reshape(xs.shape).astype(float)
        ax.contourf(xs, ys, region, [0.5, 1.5], colors=[PALETTE[position]], alpha=0.16)
        if 0 < region.mean() < 1:
            ax.contour(xs, ys, region, [0.5], colors=GREY, linewidths=0.8)
    weights, biases = _hidden_layer(model) if hyperplanes else ((), ())
    for position, (w, b) in enumerate(zip(weights[:_MOST_HYPERPLANES], biases)):
        shown = f" ({_MOST_HYPERPLANES} of {len(weights)})" if len(weights) > _MOST_HYPERPLANES else ""
        label = None if position else f"hidden units{shown}"
        _line(ax, w, b, color=INK, linewidth=1, linestyle="--", alpha=0.7, label=label)
    return _legend_below(ax)


def _cut(outputs: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> float:
    low, high = classes.astype(float) if classes.dtype.kind in "biuf" else (0, 1)
    if low >= 1 > outputs.mean():  # the labels only name the classes, and the model learned 0 and 1
        low, high = 0, 1
    means = [outputs[labels == label].mean() for label in classes]
    logits = (low, high) == (0, 1) and (means[0] < -0.25 or means[1] > 1.25)
    return 0.0 if logits else (low + high) / 2


def _hidden_layer(model: Any) -> tuple[Any, Any]:
    """Weights (units, 2) and biases of the first hidden layer; none if the model has no such layer."""
    if len(getattr(model, "coefs_", ())) > 1:  # scikit-learn's layout
        return model.coefs_[0].T, model.intercepts_[0]
    try:
        layers = read_layers(model, np.zeros(2))[0] if isinstance(model, nn.Module) else []
    except NotLayered:
        return (), ()
    if len(layers) < 2:
        return (), ()
    return layers[0].weight, layers[0].sums - layers[0].activation.threshold  # at the origin, S is the bias


def plot_boundary_updates(perceptron: Any, X: Any, y: Any, *, panels: int = 8) -> Any:
    """A fitted two-class `Perceptron` or `Adaline`, update by update, as an array of Axes.

    Each panel shows the boundary before (dotted) and after an update, shades the positive side, and rings
    the example that caused it. With more updates than `panels`, the first, the last and evenly spaced ones
    between are shown.
    """
    points, labels = _labelled_points(X, y)
    classes = np.unique(labels)
    if np.shape(perceptron.weights_) != (2,) or len(classes) != 2:
        raise ValueError(
            "a boundary in the plane needs one unit with 2 inputs, and 2 classes; "
            f"got weights of shape {np.shape(perceptron.weights_)} and {len(classes)} classes"
        )
    updates = perceptron.updates_
    chosen = np.unique(np.linspace(0, len(updates), max(panels, 2)).round().astype(int))
    # The cut that is not part of the bias, such as Adaline's 0.5 between labels 0 and 1.
    offset = np.ravel(perceptron.decision_function(np.zeros((1, 2))))[0] - perceptron.bias_

    def after(count: int) -> tuple[np.ndarray, float]:
        if count == 0:
            return perceptron.initial_weights_, perceptron.initial_bias_ + offset
        return updates[count - 1].weights, updates[count - 1].bias + offset

    axes = _panels(len(chosen), 4, (2.7, 2.9))
    for ax, count in zip(axes, chosen.tolist()):
        _scatter(ax, X, points, labels, classes)
        w, b = after(count)
        xs, ys = np.meshgrid(ax.get_xlim(), ax.get_ylim())
        sums = w[0] * xs + w[1] * ys + b
        reach = np.abs(sums).max() + 1
        tie = 1e-12 * reach  # S = 0 is on the positive side
        ax.contourf(xs, ys, sums, [-reach, -tie, reach], colors=PALETTE[:2], alpha=0.16)
        _line(ax, w, b, color=INK, linewidth=2)
        title = "start"
        if count:
            update = updates[count - 1]
            _line(ax, *after(count - 1), color=GREY, linewidth=1.5, linestyle=":")
            ax.scatter(*update.x, s=320, facecolors="none", edgecolors=INK, linewidths=1.5, zorder=4)
            title = f"update {count} of {len(updates)}, epoch {update.epoch}"
        written = [number(value, 3) for value in np.round([*w, b - offset], 12)]  # 0, not 5.6e−17
        ax.set_title("{}\nw = ({}, {}), b = {}".format(title, *written), fontsize=10)
        ax.label_outer()
    figure = axes[0].figure
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return axes


def plot_weights(layer: Any, shape: tuple[int, int] | None = None, *, max_units: int = 64) -> Any:
    """Each unit's incoming weights as an image of `shape`, blue for positive and red for negative.

    `layer` is a layer with a `.weight`, or an array with one row for each unit. `shape` defaults to a
    convolution's kernel with its channels side by side, or to a square. Returns an array of Axes.
    """
    weight = getattr(layer, "weight", layer)
    if isinstance(weight, nn.Module):
        raise TypeError(f"plot_weights takes one layer, such as model[0], not a {type(weight).__name__}")
    weight = np.atleast_2d(weight.numpy() if isinstance(weight, Tensor) else as_array(weight, np.float64))
    if shape is None and weight.ndim == 4:
        weight = weight.swapaxes(1, 2).reshape(len(weight), weight.shape[2], -1)
    inputs = weight[0].size
    if shape is None:
        shape = weight.shape[1:] if weight.ndim == 3 else (math.isqrt(inputs),) * 2
    if len(shape) != 2 or math.prod(shape) != inputs:
        raise ValueError(f"each unit has {inputs} weights, which do not fill shape={tuple(shape)}")
    images = weight[:max_units].reshape(-1, *shape)
    reach = np.abs(images[np.isfinite(images)]).max(initial=0) or 1
    side = 2.2 if len(images) <= 5 else 1.3
    axes = _panels(len(images), 8, (side, side * np.clip(shape[0] / shape[1], 0.3, 2) + 0.3))
    for unit, (ax, image) in enumerate(zip(axes, images), 1):
        drawn = ax.imshow(image, cmap="RdBu", vmin=-reach, vmax=reach)
        ax.set_title(f"unit {unit}", fontsize=10)
        ax.set(xticks=[], yticks=[])
    figure = axes[0].figure
    figure.set_figwidth(figure.get_figwidth() + 0.9)
    figure.colorbar(drawn, ax=axes, label="weight", shrink=0.8)
    if len(images) < len(weight):
        figure.suptitle(f"the first {len(images)} of {len(weight):,} units")
    return axes


def _axes(ax: Any, size: tuple[float, float]) -> Any:
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _panels(count: int, most_columns: int, size: tuple[float, float]) -> np.ndarray:
    rows = math.ceil(count / most_columns)
    columns = math.ceil(count / rows)
    pyplot = require("matplotlib.pyplot", "plot")
    figure = pyplot.figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
    return np.array([figure.add_subplot(rows, columns, position + 1) for position in range(count)])


def _labelled_points(X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Points (n, 2) and one label for each; one-hot rows become the numbers of their classes."""
    points, labels = as_array(X, np.float64), np.asarray(y)
    if points.ndim != 2 or points.shape[1] != 2 or not len(points):
        raise ValueError(f"a plot in the plane needs X of shape (n, 2), got {points.shape}")
    if not np.isfinite(points).all():
        raise ValueError(f"row {np.isfinite(points).all(axis=1).argmin()} of X is not finite")
    labels = labels.argmax(axis=1) if labels.ndim == 2 and labels.shape[1] > 1 else labels.ravel()
    if len(labels) != len(points):
        raise ValueError(f"X has {len(points)} rows, but y has {len(labels)}")
    return points, labels


def _window(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    span = np.ptp(points, axis=0)
    margin = np.where(span > 0, span, 4) * (0.3 if len(points) <= 8 else 0.08)
    return points.min(axis=0) - margin, points.max(axis=0) + margin


def _scatter(ax: Any, X: Any, points: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> Any:
    if len(classes) > len(PALETTE):
        raise ValueError(f"a plot can tell {len(PALETTE)} classes apart, and there are {len(classes)}")
    ax = _axes(ax, (5, 5))
    size = 110 if len(points) <= 8 else 36 if len(points) <= 500 else 10
    for label, color, marker in zip(classes, PALETTE, _MARKERS):
        name = _plain(number(label, 10) if classes.dtype.kind in "if" else label)
        style = {"c": color, "marker": marker, "edgecolors": "white", "linewidths": 0.6, "zorder": 3}
        ax.scatter(*points[labels == label].T, s=size, label=name, **style)
    (left, bottom), (right, top) = _window(points)
    across, up = map(_plain, X.columns) if hasattr(X, "columns") else ("$x_1$", "$x_2$")
    ax.set(xlim=(left, right), ylim=(bottom, top), xlabel=across, ylabel=up)
    return ax


def _plain(name: object) -> str:
    """A name that matplotlib will neither read as mathematics nor hide for its leading underscore."""
    text = printable(name).replace("$", r"\$")
    return " " + text if text.startswith("_") else text


def _line(ax: Any, w: np.ndarray, b: float, **style: Any) -> None:
    """The line w·x + b = 0, if there is one. The axes keep their limits."""
    if (length := np.hypot(*w)) > 0:
        normal = np.asarray(w, np.float64) / length
        foot = -b / length * normal
        ax.axline(foot, foot + np.array([-normal[1], normal[0]]) * (1 + abs(b) / length), **style)


def _legend_below(ax: Any) -> Any:
    tight = {"columnspacing": 0.8, "handletextpad": 0.2}
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=6, frameon=False, **tight)
    return ax
