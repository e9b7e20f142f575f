"""One sign unit computes AND or OR. XOR is not linearly separable, and takes two layers."""

import matplotlib.pyplot as plt

import tinygrad_nn as tg
from tinygrad_nn import classic, viz

X = classic.truth_inputs(2, "sign")  # true is +1, false is −1

figure, axes = plt.subplots(1, 3, figsize=(11, 4.2), layout="constrained")
for ax, name in zip(axes, ["AND", "OR", "XOR"]):
    gate = classic.logic_gate(name)
    outputs = gate.predict(X)
    print(f"{name:3} of {X.astype(int).tolist()} is {outputs.ravel()}")
    viz.plot_decision_regions(gate, X, outputs, ax=ax).set(title=name, xticks=[-1, 0, 1], yticks=[-1, 0, 1])

tg.draw_network(classic.logic_gate("XOR")).save("output/logic_xor.png")
figure.savefig("output/logic_gates.png", dpi=150)
