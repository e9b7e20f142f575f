"""NETtalk's picture: a word sliding through the window, beside the learning curve."""

import matplotlib.pyplot as plt
import numpy as np

from tinygrad_nn.viz.style import BLUE, GREY, INK

from .network import SILENT, SYMBOLS, windows


def draw(network, word, scores, path):
    """`scores` maps the number of words shown so far to the share of letters that are right."""
    figure, (slide, curve) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
    for row, (window, sound) in enumerate(zip(windows([word]), network.guess([word]))):
        for column, symbol in enumerate(window):
            fill, ink = (BLUE, "white") if column == 3 else ("#EEEEEE", INK)
            slide.add_patch(plt.Rectangle((column - 0.45, row - 0.43), 0.9, 0.86, color=fill))
            slide.text(column, row, SYMBOLS[symbol], color=ink, fontsize=16, ha="center", va="center")
        said, ink = ("silent", GREY) if sound == SILENT else (f"/{sound}/", INK)
        slide.text(6.8, row, f"→  {said}", color=ink, fontsize=16, va="center")
    slide.set(xlim=(-0.6, 9.6), ylim=(len(word) - 0.4, -0.6))
    slide.set_title("Seven letters in, the middle one's sound out", fontsize=14)
    slide.set_axis_off()
    curve.semilogx(list(scores), 100 * np.array(list(scores.values())), "o-", color=BLUE)
    curve.set(xlabel="words shown", ylabel="letters right, %", ylim=(None, 100))
    curve.set_title("On words that it has never seen", fontsize=14)
    curve.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
