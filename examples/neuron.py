"""One neuron and its error: the graph that autograd records, with the gradient at each node."""

import tinygrad_nn as tg
from tinygrad_nn import Tensor

x = Tensor([2.0, -1.0], name="x")
w = Tensor([0.5, 0.3], requires_grad=True, name="w")
b = Tensor(-0.2, requires_grad=True, name="b")

S = w @ x + b
o = S.sigmoid()
E = 0.5 * (1 - o) ** 2  # the target is 1
S.name, o.name, E.name = "S", "o", "E"
E.backward()

print(f"o = {o:.4f}, E = {E:.4f}, gradient for w: {w.grad.numpy().round(4)}")
tg.draw(E).save("output/neuron.png")
