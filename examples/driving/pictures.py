"""ALVINN's pictures."""

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

from tinygrad_nn.viz.style import BLUE, GREY, RED

from . import network
from .road import LENGTH


def _draw_road(ax, road):
    """From above, with the car going from left to right. So its right-hand side is down."""
    y = np.arange(-30.0, LENGTH + 60)
    reach = road.half_width / np.cos(road.heading(y))
    ax.fill_between(y, -road.centre(y) - reach, -road.centre(y) + reach, color="#D9D9D9", linewidth=0)
    ax.set(aspect="equal", xticks=[], yticks=[])


def draw_trips(trained, untrained, path):
    figure, axes = plt.subplots(5, 2, figsize=(13, 5.6), layout="constrained")
    for ax, good, bad in zip(axes.flat, trained, untrained):
        _draw_road(ax, good.road)
        ax.plot(good.poses[:, 1], -good.poses[:, 0], color=BLUE, linewidth=1, label="the trained network")
        x, y, _ = bad.poses[-1]
        ax.plot(y, -x, "X", color=RED, markersize=9, label="where the untrained network left the road")
        ax.set(xlim=(-5, LENGTH), ylim=(-30, 30))
        ax.set_axis_off()
    figure.suptitle(f"ALVINN on ten roads that it has not seen, each {LENGTH} m long", fontsize=16)
    handles = axes.flat[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=2, frameon=False, fontsize=13)
    figure.savefig(path, dpi=110)


def animate(model, trip, path, frames=90):
    """The car from above, its retina, and its outputs."""
    figure, (above, retina, bars) = plt.subplots(1, 3, figsize=(10, 3.2), dpi=80, width_ratios=[1.5, 1, 1.3])
    figure.subplots_adjust(0.01, 0.12, 0.98, 0.87, wspace=0.1)
    _draw_road(above, trip.road)
    above.set(title="a road that it has not seen", facecolor="#A9D19B")
    above.plot(trip.poses[:, 1], -trip.poses[:, 0], ":", color=GREY, linewidth=1)
    (car,) = above.plot([], [], color=RED, linewidth=7, solid_capstyle="butt")
    view = retina.imshow(trip.images[0], cmap="gray", vmin=0, vmax=1)
    retina.set(title="its 30×32 retina", xticks=[], yticks=[])
    outputs = bars.bar(network.DIRECTIONS, 0, width=0.055, color=BLUE)
    chosen = bars.axvline(0, color=RED)
    bars.set(title="its 30 outputs, and their centre", ylim=(0, 1), yticks=[])
    bars.set_xticks([-0.9, 0, 0.9], ["left", "straight", "right"])
    pictures = []
    for (x, y, heading), image in zip(trip.poses[: 2 * frames : 2], trip.images[::2]):
        car.set_data([y - 3 * np.cos(heading), y], [3 * np.sin(heading) - x, -x])
        above.set(xlim=(y - 10, y + 35), ylim=(-x - 14, -x + 14))
        view.set_data(image)
        activity = model.predict(network.retina(image))
        for bar, height in zip(outputs, activity[0]):
            bar.set_height(height)
        chosen.set_xdata(network.centre_of_mass(activity).repeat(2))
        figure.canvas.draw()
        pictures.append(Image.fromarray(np.array(figure.canvas.buffer_rgba())).convert("RGB"))
    # One palette for all the frames keeps the file small and free of flicker.
    palette = pictures[0].quantize(32, Image.Quantize.MAXCOVERAGE)
    first, *rest = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    first.save(path, save_all=True, append_images=rest, duration=100, loop=0)


def draw_steering(result, path):
    figure, ax = plt.subplots(figsize=(10, 3.6), layout="constrained")
    ax.plot(result.steering, color=GREY, linewidth=2.5, label="driver")
    ax.plot(result.predictions[0], color=BLUE, label=f"ALVINN (RMSE {result.errors[0]:.3f}, first seed)")
    ax.set(title="Steering on the real frames held out for testing", xlabel="frame", ylabel="left … right")
    ax.legend(frameon=False, ncols=2, loc="lower right")
    ax.set_ylim(-1.25, 1.05)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
