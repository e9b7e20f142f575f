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
from tinygrad_nn.viz.style import BLUE, GREY, INK, RED, counted, number
from tinygrad_nn.viz.units import Layer, example, read_layers

#: A deeper network keeps this many layers, half at each end.
MOST_LAYERS = 8
#: Weights and biases are written out where two layers have at most this many weights between them.
MOST_WRITTEN = 24

_DELTA = "#8E3B76"  # PURPLE, darkened for small text


@dataclass
class _Column:
    """A layer's place in the diagram, in points."""

    across: float
    #: The height of each unit that is shown, by its position in the layer.
    heights: dict[int, float]
    #: The number of its first unit, and how many it has.
    first: int
    size: int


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
    depth = len(layers)
    skipped = max(0, depth - MOST_LAYERS)
    if skipped:
        layers = layers[: MOST_LAYERS // 2] + layers[-MOST_LAYERS // 2 :]

    sizes = [len(layers[0].inputs), *(len(layer.outputs) for layer in layers)]
    shown = [_shown_units(size, max_units) for size in sizes]
    written = [
        before * after <= MOST_WRITTEN and max(before, after) <= max_units
        for before, after in pairwise(sizes)
    ]
    radius = 17 if x is None else 36 if t is None else 44
    # Written weights sit in one column beside the larger layer, where every line needs a row to itself.
    rows = max([min(pair) + 1 for pair, write in zip(pairwise(sizes), written) if write], default=0)
    spacing = max(2 * radius + (26 if rows else 10), (19 if rows > 3 else 30) * rows)
    top = (max(map(len, shown)) - 1) * spacing / 2
    gap = max(2 * radius + 180, (radius + 36) * rows, min(1.3 * top, 400))

    columns = []
    for position, (units, size) in enumerate(zip(shown, sizes)):
        heights = {unit: ((len(units) - 1) / 2 - row) * spacing for row, unit in enumerate(units)}
        columns.append(_Column(position * gap, heights, layers[position - 1].first if position else 1, size))

    notes = [
        f"{colored('solid: positive weight', BLUE)}, {colored('dashed: negative', RED)}; thicker is larger"
    ]
    if total is not None:
        forward, back = colored("outputs o go forward →", INK), colored("← δ = −∂E/∂S goes back", _DELTA)
        notes.insert(0, f"{forward}       E = {number(total)}       {back}")
    if left_out := sum(size - len(units) + 1 for size, units in zip(sizes, shown) if size > max_units):
        notes.append(f"{counted(left_out, 'unit')} and their weights are left out")
    graph = new_graph("neato", notes, inputscale="72", splines="line", outputorder="edgesfirst")

    _add_units(graph, columns[0], radius, "#E8E8E8", _input_lines(layers[0], x is not None))
    _text(graph, 0, top + radius + 30, f"<b>input</b><br/>{colored(counted(sizes[0], 'unit'), GREY)}")
    for position, (layer, before, column) in enumerate(zip(layers, columns, columns[1:])):
        is_last = layer is layers[-1]
        role = "output" if is_last else "hidden"
        title = f"<b>{literal(layer.name if layer.name and not layer.name.isdigit() else role)}</b>"
        detail = f"{counted(column.size, 'unit')}, {_activation_name(layer)}"
        _text(graph, column.across, top + radius + 30, f"{title}<br/>{colored(detail, GREY)}")
        lines = _unit_lines(layer, x is not None, t is not None)
        _add_units(graph, column, radius, "#CDEBDF" if is_last else "#D3E8F6", lines)
        for unit, height in column.heights.items():
            if layer.bias is not None and all(written[position : position + 2]):
                _text(
                    graph,
                    column.across,
                    height - radius - 9,
                    colored(f"b = {number(layer.bias[unit], 3)}", GREY, 11),
                )
        if skipped and position == MOST_LAYERS // 2:
            _text(graph, column.across - gap / 2, 0, f"⋯<br/>{counted(skipped, 'layer')}<br/>left out")
        else:
            _add_weights(graph, layer.weight, before, column, written[position], _largest(layers))
    if t is not None and np.size(example(t)) == sizes[-1]:
        for unit, height in columns[-1].heights.items():
            if unit >= 0:
                _text(
                    graph, columns[-1].across + radius + 38, height, f"t = {number(example(t).flat[unit], 3)}"
                )
    return Drawing(graph.source)


def _target(t: Any, output: Tensor) -> np.ndarray:
    """Values in the shape of the output; anything else, such as a class label, is left to the loss."""
    t = example(t)
    return t.reshape(output.shape) if t.size == output.size else t


def _shown_units(size: int, max_units: int) -> list[int]:
    """Positions in the layer, top to bottom. −1 stands for those that are left out."""
    half = (max_units - 1) // 2
    return list(range(size)) if size <= max_units else [*range(half), -1, *range(size - half, size)]


def _activation_name(layer: Layer) -> str:
    activation = layer.activation
    return (
        literal(activation.name)
        + f", a = {number(activation.steepness)}" * (activation.steepness != 1)
        + f", T = {number(activation.threshold)}" * (activation.threshold != 0)
    )


def _input_lines(layer: Layer, forward: bool) -> Callable[[int], list[str]]:
    return lambda unit: [f"x = {number(layer.inputs[unit], 3)}"] * forward


def _unit_lines(layer: Layer, forward: bool, back: bool) -> Callable[[int], list[str]]:
    def lines(unit: int) -> list[str]:
        output = [f"o = {number(layer.outputs[unit], 3)}"] * forward
        return [*output, colored(f"δ = {number(layer.delta[unit], 3)}", _DELTA, 11)] if back else output

    return lines


def _largest(layers: list[Layer]) -> float:
    return max(np.abs(layer.weight[np.isfinite(layer.weight)]).max(initial=0) for layer in layers) or 1


def _add_units(
    graph: Any, column: _Column, radius: float, fill: str, lines: Callable[[int], list[str]]
) -> None:
    for unit, height in column.heights.items():
        if unit < 0:
            _text(graph, column.across, height - 6, f"⋮<br/>{column.size - len(column.heights) + 1:,} more")
            continue
        label = "<br/>".join([f"<b>{column.first + unit}</b>", *lines(unit)])
        circle = {"shape": "circle", "fixedsize": "shape", "width": f"{radius / 36:.3f}", "margin": "0"}
        place = f"{column.across:.1f},{height:.1f}!"
        graph.node(
            f"u{column.first + unit}",
            f"<{label}>",
            pos=place,
            style="filled",
            fillcolor=fill,
            color=GREY,
            **circle,
        )


def _add_weights(
    graph: Any, weight: np.ndarray, before: _Column, after: _Column, written: bool, largest: float
) -> None:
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
                cell = f'<td bgcolor="white">{colored(number(w, 3), color)}</td>'
                label = f'<table border="0" cellspacing="0" cellpadding="1"><tr>{cell}</tr></table>'
                _text(graph, across, start + share * (end - start), label)


def _text(graph: Any, across: float, height: float, markup: str) -> None:
    graph.node(f"text{len(graph.body)}", f"<{markup}>", pos=f"{across:.1f},{height:.1f}!")
