"""ALVINN: a 960-4-30 network watches a driver, and then drives roads that it has not seen.

Given a folder with tub_30x32.npz, it learns from a real car's camera instead.
"""

import argparse
from pathlib import Path

from driving import network, pictures, real, simulated

import tinygrad_nn as tg
from tinygrad_nn.viz import plot_weights

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", type=Path)
folder = parser.parse_args().folder
output = Path("output")
output.mkdir(exist_ok=True)

if folder is None:
    tg.manual_seed(0)
    model = network.build()
    before = simulated.drive_unseen_roads(model)
    simulated.learn(model)
    after = simulated.drive_unseen_roads(model)
    for name, trips in [("untrained", before), ("trained", after)]:
        print(f"{name}: stays on {sum(trip.finished for trip in trips)} of {len(trips)} unseen roads")
    print(f"it is never more than {max(trip.largest_offset for trip in after):.2f} m from the centre line")
    pictures.draw_trips(after, before, output / "alvinn_roads.png")
    pictures.animate(model, after[0], output / "alvinn.gif")
    plot_weights(model[0], (30, 32))[0].figure.savefig(output / "alvinn_weights.png", dpi=110)
else:
    result = real.experiment(folder)
    print(result)
    pictures.draw_steering(result, output / "alvinn_real_steering.png")
    plot_weights(result.models[0][0], (30, 32))[0].figure.savefig(output / "alvinn_real_weights.png", dpi=110)
