"""The diagram of a network: units and the weights between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from tinygrad_nn import nn
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.viz.drawing import Drawing, colored, literal, new_graph
from tinygrad_nn.viz.style import BLUE, GREY, RED, counted, number
from tinygrad_nn.viz.units import Layer, example, read_layers

#: A deeper network keeps this many layers, half at each end.
MOST_LAYERS = 8
#: Weights and biases are written out between layers of at most this many units.
MOST_WRITTEN = 5

_FILLS = {"input": "#E8E8E8", "hidden": "#D3E8F6", "output": "#CDEBDF"}
_DELTA = "#8E3B76"  # PURPLE, darkened for small text


@dataclass
class _Column:
    """A layer's place in the diagram, in points."""

    across: float
    #: The height of each unit that is shown, by its position in the layer.
    heights: dict[int, float]
    title_height: float
    radius: float
    #: The number of its first unit, and how many it has.
    first: int
    size: int
    is_small: bool

    @property
    def left_out(self) -> int:
        return self.size - sum(unit >= 0 for unit in self.heights)


def draw_network(
    model: nn.Module,
    x: Any = None,
    t: Any = None,
    *,
    loss: Callable[[Tensor, Any], Tensor] | None = None,
    max_units: int = 10,
) -> Drawing:
    """The units of a chain of `Linear` layers, numbered from 1, and the weights between them.

    A positive weight is a solid blue line, a negative one dashed and red, and a larger one is thicker.
    Given one example `x`, each unit shows its output o. Given its target `t` too, each shows δ = −∂E/∂S,
    where E is `loss(output, t)`, by default ½ Σ (t − o)². A layer of more than `max_units` units shows
    those at its two ends, and says how many it left out. The model is unchanged.

    >>> model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    >>> "776 more" in draw_network(model).source
    True
    """
    if t is not None and x is None:
        raise ValueError("a target t needs the example x that it belongs to")
    if not 3 <= max_units <= 64:
        raise ValueError(f"max_units must be from 3 to 64, got {max_units}")
    error = loss or nn.SquaredError()
    layers, total = read_layers(model, x, None if t is None else lambda o: error(o, _target(t, o)))
    skipped = max(0, len(layers) - MOST_LAYERS)
    if skipped:
        layers = layers[: MOST_LAYERS // 2] + layers[-MOST_LAYERS // 2 :]
    columns = _lay_out(layers, max_units, radius=17 if x is None else 36 if t is None else 44)
    notes = _notes(columns, total)
    graph = new_graph("neato", notes, inputscale="72", splines="line", outputorder="edgesfirst")

    _add_units(
        graph, columns[0], "input", "", lambda unit: _values(layers[0].inputs, "x", unit, x is not None)
    )
    for position, layer in enumerate(layers):
        before, column = columns[position : position + 2]
        _add_layer(graph, column, layer, "output" if layer is layers[-1] else "hidden", x is not None)
        if layer.bias is not None and all(near.is_small for near in columns[position : position + 3]):
            for unit, height in column.heights.items():
                bias = colored(f"b = {number(layer.bias[unit], 3)}", GREY, 11)
                _text(graph, column.across, height - column.radius - 9, bias)
        if skipped and position == MOST_LAYERS // 2:
            middle = (before.across + column.across) / 2
            _text(graph, middle, 0, f"⋯<br/>{counted(skipped, 'layer')}<br/>left out")
        else:
            _add_weights(graph, layer.weight, before, column, _largest(layers))
    if t is not None and (targets := example(t).ravel()).size == column.size:
        for unit, height in column.heights.items():
            for line in _values(targets, "t", unit, unit >= 0):
                _text(graph, column.across + column.radius + 38, height, line)
    return Drawing(graph.source)


def _lay_out(layers: list[Layer], max_units: int, radius: float) -> list[_Column]:
    sizes = [len(layers[0].inputs), *(len(layer.outputs) for layer in layers)]
    small = min(MOST_WRITTEN, max_units)
    # Written weights sit in one column beside the larger layer, where every line needs a row to itself.
    rows = max([min(pair) + 1 for pair in pairwise(sizes) if max(pair) <= small], default=0)
    spacing = max(2 * radius + (26 if rows else 10), (19 if rows > 3 else 30) * rows)
    shown = [_shown_units(size, max_units) for size in sizes]
    top = (max(map(len, shown)) - 1) * spacing / 2
    gap = max(2 * radius + 180, (radius + 40) * rows, min(1.3 * top, 400))
    return [
        _Column(
            across=position * gap,
            heights={unit: ((len(units) - 1) / 2 - row) * spacing for row, unit in enumerate(units)},
            title_height=top + radius + 30,
            radius=radius,
            first=layers[position - 1].first if position else 1,
            size=size,
            is_small=size <= small,
        )
        for position, (units, size) in enumerate(zip(shown, sizes))
    ]


def _notes(columns: list[_Column], error: float | None) -> list[str]:
    notes = [
        f"{colored('solid: positive weight', BLUE)}, {colored('dashed: negative', RED)}; thicker is larger"
    ]
    if error is not None:
        back = colored("← δ = −∂E/∂S goes back", _DELTA)
        notes.insert(0, f"outputs o go forward →       E = {number(error)}       {back}")
    if left_out := sum(column.left_out for column in columns):
        notes.append(f"{counted(left_out, 'unit')} and their weights are left out")
    return notes


def _target(t: Any, output: Tensor) -> np.ndarray:
    """Values in the shape of the output; anything else, such as a class label, is left to the loss."""
    t = example(t)
    return t.reshape(output.shape) if t.size == output.size else t


def _shown_units(size: int, max_units: int) -> list[int]:
    """Positions in the layer, top to bottom. −1 stands for those that are left out."""
    half = (max_units - 1) // 2
    return list(range(size)) if size <= max_units else [*range(half), -1, *range(size - half, size)]


def _values(values: np.ndarray, symbol: str, unit: int, known: bool) -> list[str]:
    return [f"{symbol} = {number(values[unit], 3)}"] if known else []


def _add_layer(graph: Any, column: _Column, layer: Layer, role: str, forward: bool) -> None:
    def lines(unit: int) -> list[str]:
        delta = [colored(f"δ = {number(layer.delta[unit], 3)}", _DELTA, 11)] if layer.gradients else []
        return _values(layer.outputs, "o", unit, forward) + delta

    activation = layer.activation
    detail = (
        f", {literal(activation.name)}"
        + f", a = {number(activation.steepness)}" * (activation.steepness != 1)
        + f", T = {number(activation.threshold)}" * (activation.threshold != 0)
    )
    _add_units(graph, column, role, detail, lines, layer.name)


def _largest(layers: list[Layer]) -> float:
    return max(np.abs(layer.weight[np.isfinite(layer.weight)]).max(initial=0) for layer in layers) or 1


def _add_units(
    graph: Any,
    column: _Column,
    role: str,
    detail: str,
    lines: Callable[[int], list[str]],
    name: str | None = None,
) -> None:
    title = f"<b>{literal(name or role)}</b><br/>{colored(counted(column.size, 'unit') + detail, GREY)}"
    _text(graph, column.across, column.title_height, title)
    circle = {"shape": "circle", "fixedsize": "shape", "width": f"{column.radius / 36:.3f}"}
    paint = {"style": "filled", "fillcolor": _FILLS[role], "color": GREY}
    for unit, height in column.heights.items():
        if unit < 0:
            _text(graph, column.across, height, f"⋮<br/>{column.left_out:,} more")
        else:
            label = "<br/>".join([f"<b>{column.first + unit}</b>", *lines(unit)])
            place = f"{column.across:.1f},{height:.1f}!"
            graph.node(f"u{column.first + unit}", f"<{label}>", pos=place, **circle, **paint)


def _add_weights(graph: Any, weight: np.ndarray, before: _Column, after: _Column, largest: float) -> None:
    written = before.is_small and after.is_small
    # With n units on the smaller side, the lines are evenly spaced at 1/(n + 1) of the way from the larger.
    share = 1 / (after.size + 1) if before.size > after.size else before.size / (before.size + 1)
    for source, start in before.heights.items():
        for target, end in after.heights.items():
            if min(source, target) < 0:
                continue
            w = weight[target, source]
            size = abs(w) / largest if np.isfinite(w) else 1
            color, style = (BLUE, "solid") if w > 0 else (RED, "dashed") if w < 0 else (GREY, "dotted")
            graph.edge(
                f"u{before.first + source}",
                f"u{after.first + target}",
                color=f"{color}{round(255 * (0.75 if written else 0.3 + 0.6 * size)):02X}",
                style=style,
                penwidth=f"{0.6 + 3.4 * size:.2f}",
                dir="none",
            )
            if written:
                across = before.across + share * (after.across - before.across)
                cell = f'<td bgcolor="white">{colored(f"&nbsp;{number(w, 3)}&nbsp;", color)}</td>'
                label = f'<table border="0" cellspacing="0" cellpadding="1"><tr>{cell}</tr></table>'
                _text(graph, across, start + share * (end - start), label)


def _text(graph: Any, across: float, height: float, markup: str) -> None:
    graph.node(f"text{len(graph.body)}", f"<{markup}>", pos=f"{across:.1f},{height:.1f}!")
