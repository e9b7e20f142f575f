"""The words and formulas of a worked step, with the numbers put in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tinygrad_nn.classic.explain_markup import Math, Section
from tinygrad_nn.viz.style import counted, number, printable
from tinygrad_nn.viz.units import Layer

#: The most terms of one sum, and the most units and weights of one layer, that are written out.
MOST_TERMS, MOST_UNITS, MOST_WEIGHTS = 8, 12, 40


@dataclass(frozen=True)
class Step:
    """What the step does to one layer. Autograd's updates are None where nothing is trained."""

    layer: Layer
    slope: np.ndarray
    delta: np.ndarray
    update: np.ndarray
    bias_update: np.ndarray
    autograd: np.ndarray | None
    autograd_bias: np.ndarray | None


def write_out(steps: list[Step], t: np.ndarray, lr: float, loss: float, digits: int) -> list[Section]:
    """The forward pass, the error, the backward pass and the updates, in that order."""
    writer = _Writer(steps, t, lr, digits)
    positions = range(len(steps))
    return [
        writer.opening(),
        *map(writer.forward, positions),
        writer.error(loss),
        *map(writer.backward, reversed(positions)),
        *map(writer.updates, reversed(positions)),
        writer.closing(),
    ]


def _joined(term: Callable[[int], str], count: int, separator: str = " + ") -> str:
    """All the terms, or the first few and the last."""
    if count <= MOST_TERMS:
        return separator.join(map(term, range(count)))
    return separator.join([*map(term, range(3)), "…", term(count - 1)])


def _left_out(total: int, shown: int, noun: str) -> list[Sequence[str]]:
    return [[f"Left out: {counted(total - shown, noun)} of {total:,}."]] if total > shown else []


@dataclass(frozen=True)
class _Writer:
    steps: list[Step]
    t: np.ndarray
    lr: float
    digits: int

    def value(self, x: float) -> Math:
        return Math(number(x, self.digits))

    def factor(self, x: float) -> str:
        """A number inside a formula, where a negative one needs brackets."""
        text = number(x, self.digits)
        return f"({text})" if x < 0 or "e" in text else text

    def title(self, stage: str, position: int) -> str:
        layer = self.steps[position].layer
        role = "output layer" if position == len(self.steps) - 1 else "hidden layer"
        role += f" {position + 1}" * (len(self.steps) > 2 and role == "hidden layer")
        name = f" ({printable(layer.name)})" if layer.name else ""
        return f"{stage}: {role}{name}"

    def opening(self) -> Section:
        first, last = self.steps[0].layer, self.steps[-1].layer
        sizes = "-".join(map(str, [len(first.inputs), *(len(step.delta) for step in self.steps)]))
        inputs = _joined(lambda i: f"o_{{{i + 1}}} = {self.value(first.inputs[i])}", len(first.inputs), ", ")
        targets = _joined(lambda k: f"t_{{{last.first + k}}} = {self.value(self.t[k])}", len(self.t), ", ")
        lines = [["Inputs: ", Math(inputs)], ["Targets: ", Math(targets)]]
        lines.append(["Step size: ", Math(f"η = {self.value(self.lr)}")])
        return Section(f"One step of backpropagation on a {sizes} network", lines)

    def forward(self, position: int) -> Section:
        layer = self.steps[position].layer
        activation, has_bias = layer.activation, layer.bias is not None
        a = "" if activation.steepness == 1 else self.factor(activation.steepness)
        T = self.value(activation.threshold)
        rule = {
            "sigmoid": f"1 / (1 + exp(−{a}S_{{j}}))",
            "tanh": "tanh(S_{j})",
            "relu": "max(0, S_{j})",
            "identity": "S_{j}",
            "sign": f"1 if S_{{j}} ≥ {T}, else −1",
            "step": f"1 if S_{{j}} ≥ {T}, else 0",
        }[str(activation.kind)]

        def unit(j: int) -> list[list[str]]:
            total = _joined(
                lambda i: f"{self.factor(layer.weight[j, i])} × {self.factor(layer.inputs[i])}",
                len(layer.inputs),
            )
            total += "" if layer.bias is None else f" + {self.factor(layer.bias[j])}"
            S = layer.sums[j]
            output = rule.replace("(S_{j})", f"({self.value(S)})")
            if activation.kind == "sigmoid":
                output = output.replace("S_{j}", " × " * bool(a) + self.factor(S))
            return [
                [Math(f"S_{{{layer.first + j}}} ="), Math(total), self.value(S)],
                [
                    Math(f"o_{{{layer.first + j}}} ="),
                    Math(output.replace("S_{j}", self.value(S))),
                    self.value(layer.outputs[j]),
                ],
            ]

        rules = [
            Math("S_{j} = Σ_{i} w_{i→j} o_{i}" + " + b_{j}" * has_bias),
            ",  ",
            Math(f"o_{{j}} = {rule}"),
        ]
        rows = [row for j in range(min(len(layer.sums), MOST_UNITS)) for row in unit(j)]
        notes = _left_out(len(layer.sums), MOST_UNITS, "unit")
        return Section(self.title("Forward", position), [rules], rows=rows, notes=notes)

    def difference(self, k: int) -> str:
        return f"({self.value(self.t[k])} − {self.factor(self.steps[-1].layer.outputs[k])})"

    def error(self, loss: float) -> Section:
        total = _joined(lambda k: self.difference(k) + "²", len(self.t))
        row = [Math("E ="), Math(f"½ × [{total}]"), self.value(loss)]
        return Section("Error", [[Math("E = ½ Σ_{k} (t_{k} − o_{k})²")]], rows=[row])

    def slope(self, step: Step, j: int) -> str:
        """Φ′ of one unit, with its numbers put in."""
        activation, o = step.layer.activation, self.factor(step.layer.outputs[j])
        if activation.kind == "sigmoid":
            return (
                f"{self.factor(activation.steepness)} × " * (activation.steepness != 1) + f"{o} × (1 − {o})"
            )
        if activation.kind == "tanh":
            return f"(1 − {o}²)"
        return self.value(step.slope[j])

    def backward(self, position: int) -> Section:
        step = self.steps[position]
        layer, activation = step.layer, step.layer.activation
        above = self.steps[position + 1] if position + 1 < len(self.steps) else None

        def unit(j: int) -> list[str]:
            error = (
                self.difference(j)
                if above is None
                else "["
                + _joined(
                    lambda k: f"{self.factor(above.layer.weight[k, j])} × {self.factor(above.delta[k])}",
                    len(above.delta),
                )
                + "]"
            )
            worked = Math(f"{self.slope(step, j)} × {error}")
            return [
                Math(f"δ_{{{layer.first + j}}} ="),
                worked,
                self.value(step.delta[j]),
                self.value(layer.delta[j]),
            ]

        a = "" if activation.steepness == 1 else f"{self.factor(activation.steepness)} "
        slopes = {"sigmoid": a + "o_{j} (1 − o_{j}) ", "tanh": "(1 − o_{j}²) ", "identity": ""}
        error = "(t_{j} − o_{j})" if above is None else "Σ_{k} w_{j→k} δ_{k}"
        lines: list[Sequence[str]] = [
            [Math(f"δ_{{j}} = {slopes.get(str(activation.kind), 'Φ′(S_{j}) ')}{error}")]
        ]
        if activation.kind == "relu":
            lines.append([Math("Φ′(S) = 1 if S > 0, else 0")])
        elif activation.kind in ("sign", "step"):
            near = (
                f" if |S − {self.factor(activation.threshold)}| ≤ {self.value(activation.clip or 0)}, else 0"
            )
            rule = Math("Φ′(S) = 1" + near * (activation.clip is not None))
            lines.append(["A threshold has no slope, so the error passes straight through: ", rule])
        rows = [unit(j) for j in range(min(len(step.delta), MOST_UNITS))]
        notes = _left_out(len(step.delta), MOST_UNITS, "unit")
        return Section(self.title("Backward", position), lines, ["", "", "formula", "autograd"], rows, notes)

    def updates(self, position: int) -> Section:
        step = self.steps[position]
        layer = step.layer
        units, inputs = layer.weight.shape
        per_unit = inputs * (step.autograd is not None) + (step.autograd_bias is not None)

        def weight(j: int, i: int) -> list[str]:
            worked = f"{self.factor(self.lr)} × {self.factor(step.delta[j])}"
            if step.autograd is not None and i < inputs:
                name = f"w_{{{layer.first - inputs + i}→{layer.first + j}}}"
                worked += f" × {self.factor(layer.inputs[i])}"
                change, check, before = step.update[j, i], step.autograd[j, i], layer.weight[j, i]
            else:
                assert step.autograd_bias is not None and layer.bias is not None
                name = f"b_{{{layer.first + j}}}"
                change, check, before = step.bias_update[j], step.autograd_bias[j], layer.bias[j]
            return [
                Math(f"Δ{name} ="),
                Math(worked),
                *map(self.value, (change, check, before, before + change)),
            ]

        rows = [weight(*divmod(n, per_unit)) for n in range(min(units * per_unit, MOST_WEIGHTS))]
        rule = [Math("Δw_{i→j} = η δ_{j} o_{i}")] + [",  ", Math("Δb_{j} = η δ_{j}")] * (
            step.autograd_bias is not None
        )
        notes = _left_out(units * per_unit, MOST_WEIGHTS, "update")
        notes += [["The weights are held fixed."]] * (step.autograd is None)
        notes += [["The biases are held fixed."]] * (step.autograd_bias is None and layer.bias is not None)
        header = ["", "", "formula", "autograd", "before", "after"]
        return Section(self.title("Update", position), [rule], header, rows, notes)

    def closing(self) -> Section:
        pairs = [
            pair
            for step in self.steps
            for pair in (
                (step.delta, step.layer.delta),
                (step.update, step.autograd),
                (step.bias_update, step.autograd_bias),
            )
        ]
        largest = np.max([np.abs(ours - theirs).max() for ours, theirs in pairs if theirs is not None])
        found = [
            "Autograd finds ",
            Math("δ = −∂E/∂S"),
            " and ",
            Math("Δw = −η ∂E/∂w"),
            " from the graph alone.",
        ]
        return Section(
            "Check", [found, ["Its largest difference from the formulas is ", Math(number(largest, 2)), "."]]
        )
