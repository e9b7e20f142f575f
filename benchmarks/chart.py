"""Draw the README's chart: `python benchmarks/chart.py seven.json docs/images/speed.png`.

The times come from `python -m benchmarks seven --save seven.json`.
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

results = json.loads(Path(sys.argv[1]).read_text())
BARS = {"PyTorch": ("PyTorch", "#b8b8b8"), "lax.scan": ("JAX, the epoch in lax.scan", "#E69F00")}
BARS["fit"] = ("tinygrad_nn, fit", "#0072B2")

figure, axes = plt.subplots(figsize=(10.5, 3.8), layout="constrained")
for k, (key, (label, colour)) in enumerate(BARS.items()):
    values = [row[key] for row in results.values()]
    bars = axes.bar([n + 0.29 * (k - 1) for n in range(len(values))], values, 0.27, label=label, color=colour)
    axes.bar_label(
        bars, [f"{v / 1000:.1f}k" if v >= 1000 else f"{v:.{2 if v < 10 else 3}g}" for v in values], fontsize=8
    )
axes.set(yscale="log", ylabel="µs for one training step (log scale)", xticks=range(len(results)))
axes.set_xticklabels(results)
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False, ncols=3, loc="upper left")
figure.savefig(sys.argv[2], dpi=110)
