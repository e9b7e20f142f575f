"""Where no line separates the classes, the perceptron rule never settles. The delta rule does."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nn as tg
from tinygrad_nn import classic, viz

random = np.random.default_rng(1)
t = random.choice([-1, 1], 120)
X = random.normal(size=(120, 2)) + 0.7 * t[:, None]  # two clouds that overlap

tg.manual_seed(0)
rules = {
    "perceptron rule": classic.Perceptron(lr=0.1, epochs=50),
    "perceptron with a pocket": classic.Perceptron(lr=0.1, epochs=50, pocket=True, shuffle=False),
    "delta rule": classic.Adaline(lr=0.005, epochs=50),
}
figure, axes = plt.subplots(1, 3, figsize=(11, 4.6), layout="constrained")
figure.suptitle("Grey lines: the boundary after each of the last 25 updates")
for ax, (name, unit) in zip(axes, rules.items()):
    unit.fit(X, t)
    print(f"{name}: {unit.score(X, t):.0%} right, converged: {unit.converged_}")
    for update in unit.updates_[-25:]:
        (w1, w2), b = update.weights, update.bias
        ax.axline((-b / w1, 0), ((-b - w2) / w1, 1), color="black", linewidth=0.7, alpha=0.3)
    viz.plot_decision_regions(unit, X, t, ax=ax).set_title(f"{name}: {unit.score(X, t):.0%} right")

Path("output").mkdir(exist_ok=True)
figure.savefig("output/perceptron_vs_delta.png", dpi=150)
