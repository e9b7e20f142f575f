"""The 8-3-8 encoder: to copy one of eight inputs through three units, a network invents a code."""

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nn as tg
from tinygrad_nn import nn, optim

X = np.eye(8)

tg.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 3), nn.Sigmoid(), nn.Linear(3, 8), nn.Sigmoid())
optimizer = optim.SGD(model.parameters(), lr=1.0)
tg.fit(model, X, X, loss=nn.SquaredError(), optimizer=optimizer, epochs=3000, batch_size=1)

codes = model[:2].predict(X)
for row, code in enumerate(codes, 1):
    print(f"input {row}: hidden {code.round(2)}, about {code.round().astype(int)}")

figure, axes = plt.subplots(1, 3, figsize=(10, 4.2), width_ratios=[8, 3, 8], layout="constrained")
for ax, title, values in zip(axes, ["input", "hidden", "output"], [X, codes, model.predict(X)]):
    image = ax.imshow(values, cmap="Blues", vmin=0, vmax=1)
    ax.set(title=title, xlabel="unit", xticks=[], yticks=[])
axes[0].set_yticks(range(8), [f"example {row}" for row in range(1, 9)])
figure.colorbar(image, ax=axes, shrink=0.8)

tg.draw_network(model).save("output/encoder_network.png")
figure.savefig("output/encoder.png", dpi=150)
