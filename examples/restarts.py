"""Descent can stick in a local minimum. So train from several sets of weights, and keep the best run."""

from pathlib import Path

import tinygrad_nn as tg
from tinygrad_nn import nn, optim

X = [[0, 0], [0, 1], [1, 0], [1, 1]]
t = [0, 1, 1, 0]

tg.manual_seed(0)
model = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 1), nn.Sigmoid())
error, optimizer = nn.SquaredError(), optim.SGD(model.parameters(), lr=1.0)
history = tg.fit(model, X, t, loss=error, optimizer=optimizer, epochs=1000, batch_size=4, n_init=10)

for position, run in enumerate(history.runs):
    print(f"run {position}: final loss {run.loss[-1]:.5f}", "(kept)" * (position == history.best_run))

stuck = sum(run.loss[-1] > 0.01 for run in history.runs)
ax = history.plot()
ax.set_title(f"XOR with 2 hidden units: {stuck} of 10 runs stick")
Path("output").mkdir(exist_ok=True)
ax.figure.savefig("output/restarts.png", dpi=150)
