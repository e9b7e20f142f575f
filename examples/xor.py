"""Learn XOR by backpropagation, then draw the network, its graph and its decision regions."""

import tinygrad_nn as tg
from tinygrad_nn import Tensor, nn, optim, viz

X = [[0, 0], [0, 1], [1, 0], [1, 1]]
t = [0, 1, 1, 0]

tg.manual_seed(0)
model = nn.Sequential(nn.Linear(2, 2), nn.Sigmoid(), nn.Linear(2, 1), nn.Sigmoid())
error, optimizer = nn.SquaredError(), optim.SGD(model.parameters(), lr=2.0)
# So small a network often sticks in a local minimum, so n_init tries several starts.
history = tg.fit(model, X, t, loss=error, optimizer=optimizer, epochs=2000, batch_size=1, n_init=5)

print(history)
for x, output in zip(X, model.predict(X)):
    print(f"{x[0]} XOR {x[1]} = {output[0]:.2f}")

tg.draw_network(model).save("output/xor_network.png")
loss = error(model(Tensor(X[1], name="x")), Tensor([t[1]], name="t"))
loss.backward()
tg.draw(loss).save("output/xor_graph.png")
viz.plot_decision_regions(model, X, t).figure.savefig("output/xor_regions.png", dpi=150)
