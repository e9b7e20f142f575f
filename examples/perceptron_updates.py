"""The perceptron rule moves the boundary after each mistake, and stops when it makes none."""

from pathlib import Path

from tinygrad_nn import classic, viz

X = [[2, 1], [-1, 2], [1, -1], [-2, 0], [0.5, 2], [-1, -1.5]]
t = [1, -1, 1, -1, 1, -1]

perceptron = classic.Perceptron(lr=0.1, weights=[-0.6, 0.4], bias=0.3).fit(X, t)
for update in perceptron.updates_:
    print(f"epoch {update.epoch}: x = {update.x} gives w = {update.weights.round(2)}, b = {update.bias:.2f}")

Path("output").mkdir(exist_ok=True)
viz.plot_boundary_updates(perceptron, X, t)[0].figure.savefig("output/perceptron_updates.png", dpi=150)
