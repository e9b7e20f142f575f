"""Regression with o = W₂ tanh(W₁x): a few tanh curves add up to a smooth function."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nn as tg
from tinygrad_nn import nn, optim

random = np.random.default_rng(0)
X = random.uniform(-3, 3, (60, 1))
y = np.sin(1.5 * X) + random.normal(0, 0.1, X.shape)

tg.manual_seed(0)
model = nn.Sequential(nn.Linear(1, 3), nn.Tanh(), nn.Linear(3, 1))
optimizer = optim.Adam(model.parameters(), lr=0.02)
print(tg.fit(model, X, y, loss=nn.MSELoss(), optimizer=optimizer, epochs=2000, batch_size=60))

line = np.linspace(-3, 3, 200)[:, None]
plt.style.use("tableau-colorblind10")
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.plot(line, model[:2].predict(line) * model[2].weight.numpy(), linewidth=2)
left.set(title="each hidden unit, times its output weight", xlabel="x")
right.plot(X, y, "o", color="grey", markersize=4, label="examples")
right.plot(line, model.predict(line), linewidth=2.5, label="network")
right.set(title="their sum, plus a bias", xlabel="x")
right.legend(frameon=False, loc=(0.15, 0.82))

Path("output").mkdir(exist_ok=True)
figure.savefig("output/regression.png", dpi=150)
