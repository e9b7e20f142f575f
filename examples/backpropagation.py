"""One step of backpropagation on a 3-4-2 network, worked out by hand and drawn."""

import tinygrad_nn as tg
from tinygrad_nn import nn

hidden = [[0.2, -0.3, 0.4], [0.1, 0.5, -0.2], [-0.4, 0.2, 0.3], [0.3, -0.1, -0.5]]
output = [[0.3, -0.2, 0.5, 0.1], [-0.4, 0.2, -0.1, 0.6]]
model = nn.Sequential(
    nn.Linear.from_weights(hidden), nn.Sigmoid(), nn.Linear.from_weights(output), nn.Sigmoid()
)
x, t = [1, 0, 0.5], [1, 0]

print(tg.explain(model, x, t, lr=0.5))
tg.draw_network(model, x, t).save("output/backpropagation.png")
