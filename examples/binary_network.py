"""Hidden units that say only +1 or −1. `Sign` has no slope, so it passes the gradient straight through."""

from pathlib import Path

import numpy as np

import tinygrad_nn as tg
from tinygrad_nn import nn, optim, viz

X = np.random.default_rng(0).uniform(-2, 2, (400, 2))
t = np.where(np.hypot(*X.T) < 1.4, 1, -1)  # inside a circle, or outside

tg.manual_seed(0)
# With clip, only the examples near a unit's line move it.
model = nn.Sequential(nn.Linear(2, 8), nn.Sign(clip=0.25), nn.Linear(8, 1), nn.Tanh())
optimizer = optim.Adam(model.parameters(), lr=0.03)
tg.fit(model, X, t, loss=nn.MSELoss(), optimizer=optimizer, epochs=1000, batch_size=None, patience=300)

accuracy = np.mean(np.sign(model.predict(X)).ravel() == t)
print(f"hidden outputs for one example: {model[:2].predict(X[0])}; {accuracy:.0%} of the examples right")

ax = viz.plot_decision_regions(model, X, t)
ax.set_title(f"8 sign units: {accuracy:.0%} right")
Path("output").mkdir(exist_ok=True)
ax.figure.savefig("output/binary_network.png", dpi=150)
