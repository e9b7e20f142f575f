"""NETtalk: a network with a window of seven letters learns to pronounce English, and reads your text.

It learns from the CMU Pronouncing Dictionary, or from the original corpus if given its folder.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from speech import cmu, corpus, picture
from speech.network import NETtalk

import tinygrad_nn as tg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", type=Path, help="the folder with nettalk.data")
parser.add_argument("--text", default="A neural network can learn to read aloud.", help="- reads typed lines")
arguments = parser.parse_args()

tg.manual_seed(0)
dictionary, common = cmu.load() if arguments.folder is None else corpus.load(arguments.folder)
words = np.random.default_rng(0).permutation(sorted(set(dictionary.sounds) - set(common)))
unseen, lessons = words[:2000].tolist(), np.resize(words[2000:], 200_000).tolist()
lessons[::10] = np.resize(common, 20_000).tolist()  # as in real text, common words come up again and again

network, scores, shown = NETtalk(dictionary), {}, 0
for total, lr in [(100, 1), (1000, 1), (10_000, 1), (100_000, 1), (200_000, 0.25)]:
    network.learn(lessons[shown:total], passes=1, lr=lr)
    scores[total], shown = network.score(unseen), total
    attempt = network.transcribe("a phonetic machine")
    print(f"{total:7,} words shown, {scores[total]:.1%} of unseen letters right: {attempt}")

Path("output").mkdir(exist_ok=True)
picture.draw(network, "thinking", scores, "output/nettalk.png")
for line in sys.stdin if arguments.text == "-" else [arguments.text]:
    print(f"\n{line.rstrip()}\n{network.transcribe(line.rstrip())}", flush=True)
