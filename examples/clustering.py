"""Competitive learning: four units find four clusters, with no targets. Only the nearest unit moves."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nn as tg
from tinygrad_nn.classic import CompetitiveLearning
from tinygrad_nn.viz.style import INK, PALETTE

tg.manual_seed(0)
centres = np.array([[-3, 2], [2.5, 2.5], [-2, -2.5], [3.5, -1.5]])
X = np.random.default_rng(0).normal(np.repeat(centres, 60, axis=0), 0.7)

clusters = CompetitiveLearning(4, weights=[[-0.3, 0.3], [0.3, 0.3], [-0.3, -0.3], [0.3, -0.3]]).fit(X)
print(clusters.weights_.round(2))

figure, ax = plt.subplots(figsize=(6.4, 5), layout="constrained")
ax.scatter(*X.T, c=np.array(PALETTE)[clusters.labels_], s=18, alpha=0.6, linewidths=0)
ax.scatter(*clusters.initial_weights_.T, c="white", edgecolors=INK, s=50, label="weights at the start")
ax.scatter(*clusters.weights_.T, c=INK, marker="*", s=220, label="weights at the end")
for start, end in zip(clusters.initial_weights_, clusters.weights_):
    ax.annotate("", end, start, arrowprops={"arrowstyle": "->", "shrinkA": 6, "shrinkB": 9})
ax.set(title="Each unit moves to the examples that it wins", xlabel="$x_1$", ylabel="$x_2$", aspect="equal")
figure.legend(loc="outside lower center", ncols=2, frameon=False)
Path("output").mkdir(exist_ok=True)
figure.savefig("output/clustering.png", dpi=110)
