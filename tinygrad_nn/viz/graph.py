"""The picture of a computation graph."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array
from tinygrad_nn.autograd.modes import Scope
from tinygrad_nn.autograd.names import name_of
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.viz.drawing import Drawing, colored, literal, new_graph
from tinygrad_nn.viz.items import Item, collect, fold, is_written_inline
from tinygrad_nn.viz.style import GREY, INK, RED, counted, number

#: Matrices up to this size are written out whole.
MOST_ROWS, MOST_COLUMNS = 8, 5

_FILLS = {"leaf": "#FCE9B8", "op": "#D3E8F6", "data": "#E8E8E8", "layer": "#CDEBDF", "gap": "#FFFFFF"}
_GRADIENT = "#B04A00"  # RED, darkened for small text
_FAULTS = {"value": "first non-<br/>finite value", "gradient": "makes the first<br/>non-finite gradient"}
_SYMBOLS = {"add": "+", "subtract": "−", "multiply": "×", "divide": "÷", "power": "**"}
#: Ops whose picture would be ambiguous without the order of their inputs.
_OPERANDS = {
    **dict.fromkeys(("subtract", "divide", "power", "matmul"), ("left", "right")),
    "where": ("if", "then", "else"),
}


def draw(*tensors: Tensor, depth: int | None = None, max_nodes: int = 200) -> Drawing:
    """The graph behind one or more Tensors, left to right, with a box around each call of a layer.

    Each node shows its name, shape and value and, after `backward`, its gradient from the latest pass. The
    node where NaN or ∞ first appears is marked. `depth=1` folds each layer of a model into one node, and
    `depth=0` the whole model. A graph of more than `max_nodes` nodes is folded, and says what it left out.

    >>> w = Tensor(3.0, requires_grad=True, name="w")
    >>> y = np.tanh(w * 0.5)
    >>> y.backward()
    >>> "0.09035" in draw(y).source
    True
    """
    if not tensors or not all(isinstance(tensor, Tensor) for tensor in tensors):
        given = ", ".join(type(tensor).__name__ for tensor in tensors) or "nothing"
        raise TypeError(f"draw takes Tensors, such as model(x) or a loss, and got {given}")
    if not all(isinstance(tensor.array, np.ndarray | np.generic) for tensor in tensors):
        raise TypeError("draw needs Tensors that hold NumPy arrays, so call it outside jit and vmap")
    if (depth is not None and depth < 0) or max_nodes < 7:
        raise ValueError(f"depth must be at least 0 and max_nodes at least 7, got {depth} and {max_nodes}")
    items, notes = fold(collect(tensors), depth, max_nodes)
    if not any(tensor.requires_grad for tensor in tensors):
        notes.append("No graph: nothing here was computed from a Tensor with requires_grad=True,")
        notes.append("or it was computed under no_grad or jit.")
    graph = new_graph("dot", notes, rankdir="LR", ranksep="0.35", nodesep="0.22")
    graph.attr("edge", arrowsize="0.7")
    ids = {item: f"n{position}" for position, item in enumerate(items)}
    _place(graph, items, ids, level=0)
    for item in items:
        _connect(graph, item, ids)
    return Drawing(graph.source)


def _place(graph: Any, items: list[Item], ids: dict[Item, str], level: int) -> None:
    """Put the items in `graph`, each inside the boxes that it has beyond the first `level`."""
    boxes: dict[int, list[Item]] = {}
    for item in items:
        if len(item.boxes) > level:
            boxes.setdefault(id(item.boxes[level]), []).append(item)
    for inside in boxes.values():
        with graph.subgraph(name=f"cluster_{ids[inside[0]]}_{level}") as box:
            fill = ("#F7F7F7", "#FFFFFF")[level % 2]
            label = f"<{_layer_title(inside[0].boxes[level])}>"
            box.attr(
                label=label,
                labelloc="t",
                labeljust="l",
                style="rounded,filled",
                color="#B5B5B5",
                fillcolor=fill,
            )
            _place(box, inside, ids, level + 1)
    for item in items:
        if len(item.boxes) == level:
            graph.node(ids[item], f"<{_table(item)}>")


def _connect(graph: Any, item: Item, ids: dict[Item, str]) -> None:
    """Draw the edges into `item`. An op of few inputs gets one for each use, so that x * x shows two."""
    few = item.kind == "op" and len(item.sources) <= 3
    operands = _OPERANDS.get(item.title, ()) if few and len(item.sources) > 1 else ()
    has_weights = any(source.kind == "leaf" and source.boxes for source, _ in item.sources)
    for source, position in dict.fromkeys((source, at if few else None) for source, at in item.sources):
        style = {}
        if operands and position is not None:
            style["label"] = f"<{colored(operands[position], GREY, 9)}>"
        if source.sources or (position == 0 and has_weights):
            style["weight"] = "8"  # keeps the main path straight
        if has_weights and not source.sources and not source.boxes:
            style["minlen"] = "2"  # puts a model's input before its box
        graph.edge(ids[source], ids[item], **style)


def _layer_title(box: Scope) -> str:
    kind, name, _ = box
    return literal(kind) if not name else f"{literal(name)}: {literal(kind)}"


def _table(item: Item) -> str:
    """The label of one node."""
    heading = [colored(line, GREY, 10) for line in _subtitles(item)]
    if item.kind == "layer":
        heading.insert(0, f"<b>{_layer_title((item.title, item.name, None))}</b>")
    elif item.kind == "gap":
        heading.insert(0, f"<b>{counted(len(item.members), 'node')} left out</b>")
    else:
        name = name_of(item.value) if item.kind == "data" else item.name
        titles = [literal(name)] * bool(name) + ([_formula(item)] if item.kind == "op" else [])
        heading[:0] = [f"<b>{titles[0] if titles else item.kind}</b>", *titles[1:]]
    rows = [f'<td bgcolor="{_FILLS[item.kind]}">{_grid([[f"<td>{line}</td>"] for line in heading])}</td>']
    if item.fault:
        rows.insert(0, f'<td bgcolor="{RED}">{colored(f"<b>{_FAULTS[item.fault]}</b>", "white")}</td>')
    if item.value is not None:
        rows.append(f"<td>{_numbers(np.asarray(item.value), item.gradient)}</td>")
    border = f'border="3" color="{RED}"' if item.fault else f'border="1" color="{GREY}"'
    style = ' style="dashed"' * (item.kind == "gap")
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    plain = 'bgcolor="white" cellborder="0" cellspacing="0" cellpadding="2"'
    return f"<table {border}{style} {plain}>{body}</table>"


def _subtitles(item: Item) -> list[str]:
    lines = []
    if item.kind == "gap":
        common = Counter(member.title or member.kind for member in item.members).most_common()
        lines = [f"{count:,} {literal(title)}" for title, count in common[:4]] + ["…"] * (len(common) > 4)
    elif item.kind == "layer":
        ops = sum(member.kind == "op" for member in item.members)
        weights = sum(member.value.size for member in item.members if member.kind == "leaf")
        lines = [counted(ops, "op") + f", {counted(weights, 'weight')}" * bool(weights)]
    if np.ndim(item.value):
        lines.append(str(np.shape(item.value)))
    return lines


def _formula(item: Item) -> str:
    """The op, with the plain numbers among its inputs and its simple options: "× 0.5", "sum, axis=1"."""
    node: Any = item.node
    constants = {
        position: number(value)
        for position, (value, parent) in enumerate(zip(node.inputs, node.parents))
        if parent is None and value is not None and is_written_inline(value)
    }
    if item.title in _SYMBOLS and constants:
        return " ".join(filter(None, (constants.get(0), _SYMBOLS[item.title], constants.get(1))))
    if item.title == "affine":
        return "x W<sup>T</sup>" + " + b" * (node.inputs[2] is not None)
    if item.title in ("sum_of_squares", "masked_sum"):
        scale = "" if node.inputs[-1] == 1 else f"{number(node.inputs[-1])} "
        return scale + ("Σ x²" if item.title == "sum_of_squares" else "Σ chosen x")
    if item.title == "threshold":
        return f"{'sign' if node.options['low'] == -1 else 'step'} at {number(node.options['threshold'])}"
    if "index" in node.options:
        verb = "" if item.title in ("take", "piece") else literal(item.title)
        return f"{verb}[{_index(node.options['index'])}]"
    arguments = [constants.get(position, "·") for position in range(len(node.inputs))] if constants else []
    arguments += [
        f"{literal(key)}={literal(option)}"
        for key, option in node.options.items()
        if type(option) in (int, float, str) or (key in ("axis", "axes") and option is not None)
    ]
    return literal(item.title) + (f"({', '.join(arguments[:4])})" if arguments else "")


def _index(index: Any) -> str:
    if isinstance(index, tuple):
        return ", ".join(map(_index, index))
    if isinstance(index, slice):
        parts = (index.start, index.stop) + (index.step,) * (index.step is not None)
        return ":".join("" if part is None else str(part) for part in parts)
    return "..." if index is ... else "array" if np.size(index) > 4 else literal(np.asarray(index).tolist())


def _numbers(value: np.ndarray, gradient: Array) -> str:
    """Value and gradient, side by side where that keeps the node narrow."""
    arrays = [("value", value, INK)] + [("grad", np.asarray(gradient), _GRADIENT)] * (gradient is not None)
    if value.size == 0:
        return colored("empty", GREY, 10)
    if value.size == 1:
        return _grid([[_word(word), _cell(array.item(), color)] for word, array, color in arrays])
    shape = value.squeeze().shape
    if len(shape) == 2 and shape[0] <= MOST_ROWS and shape[1] <= MOST_COLUMNS:
        rows = []
        for word, array, color in arrays:
            rows.append([f'<td colspan="{shape[1]}" align="left">{colored(word, GREY, 10)}</td>'])
            rows += [[_cell(element, color, 3) for element in row] for row in array.squeeze()]
        return _grid(rows)
    if len(shape) == 1 and shape[0] <= MOST_ROWS:
        columns = [[_word(word), *(_cell(x, color, 3) for x in array.flat)] for word, array, color in arrays]
        return _grid(list(zip(*columns)))
    columns = [[_word(word) for word in (" ", "min", "mean", "max", "NaN, ∞")]]
    spoiled = False
    for word, array, color in arrays:
        finite = array[np.isfinite(array)].astype(np.float64)
        spoiled |= finite.size < array.size
        figures = (finite.min(), (finite / finite.size).sum(), finite.max()) if finite.size else (np.nan,) * 3
        columns.append([_word(word), *(_cell(x, color, 3) for x in (*figures, array.size - finite.size))])
    return _grid(list(zip(*columns))[: 5 if spoiled else 4])


def _word(word: str) -> str:
    return f'<td align="right">{colored(f"&nbsp;{word}", GREY, 10)}</td>'


def _cell(value: float, color: str, digits: int = 4) -> str:
    text = str(value) if isinstance(value, bool | np.bool_) else number(value, digits)
    return f'<td align="right">{colored(f"&nbsp;{text}", color)}</td>'


def _grid(rows: list[Any]) -> str:
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    return f'<table border="0" cellspacing="0" cellpadding="1">{body}</table>'
