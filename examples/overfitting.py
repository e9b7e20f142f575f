"""Too many weights learn the noise. Fewer hidden units prevent that, and so does stopping early."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nn as tg
from tinygrad_nn import nn, optim

random = np.random.default_rng(0)
X = np.linspace(-3, 3, 60)[:, None]
y = np.sin(X) + random.normal(0, 0.3, X.shape)
training = np.arange(60) % 4 == 1
validation = X[~training], y[~training]

figure, axes = plt.subplots(2, 3, figsize=(12, 6.5), sharey="row", layout="constrained")
for (top, bottom), (hidden, patience) in zip(axes.T, [(2, None), (50, None), (50, 200)]):
    tg.manual_seed(0)
    model = nn.Sequential(nn.Linear(1, hidden), nn.Tanh(), nn.Linear(hidden, 1))
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    settings = {"epochs": 5000, "batch_size": None, "validation": validation, "patience": patience}
    history = tg.fit(model, X[training], y[training], loss=nn.MSELoss(), optimizer=optimizer, **settings)

    title = f"{hidden} hidden units" + (", stopped early" if patience else "")
    error = np.mean((model.predict(validation[0]) - validation[1]) ** 2)
    print(f"{title}: validation error {error:.3f}")
    line = np.linspace(-3, 3, 300)[:, None]
    top.plot(*validation, "x", color="#D55E00", markersize=4, label="validation")
    top.plot(X[training], y[training], "o", color="#0072B2", label="training")
    top.plot(line, model.predict(line), color="black", label="network")
    top.set(title=f"{title}\nvalidation error {error:.3f}", xlabel="x")
    history.plot(ax=bottom).set(xscale="log", yscale="linear", xlim=(1, 5000), ylim=(0, 0.5))
axes[0, 0].legend(frameon=False)

Path("output").mkdir(exist_ok=True)
figure.savefig("output/overfitting.png", dpi=150)
