"""Published results beside ours: Mazur's worked example, Sonar, NETtalk and steering from real frames.

The folder holds sonar/, nettalk/ and driving/. Without it, only Mazur's example runs.
"""

import argparse
from pathlib import Path

import numpy as np
from driving import real
from speech import corpus
from speech.network import NETtalk

import tinygrad_nn as tg
from tinygrad_nn import nn, optim

#: Test accuracy for each number of hidden units (Gorman and Sejnowski, 1988).
SONAR = {0: 0.731, 2: 0.857, 3: 0.876, 6: 0.893, 12: 0.904, 24: 0.892}
#: Letters with the right phoneme (Sejnowski and Rosenberg, 1987).
NETTALK = {
    "1,000 words, after 30 passes": 0.98,
    "that network on the dictionary": 0.77,
    "after 5 passes of the dictionary": 0.90,
}
#: The outputs, the error, and the weights after one step (Mazur, "A Step by Step Backpropagation Example").
MAZUR = {
    "output 5": 0.75136507,
    "output 6": 0.772928465,
    "E": 0.298371109,
    "new weight 1→3": 0.149780716,
    "new weight 2→3": 0.19956143,
    "new weight 1→4": 0.24975114,
    "new weight 2→4": 0.29950229,
    "new weight 3→5": 0.35891648,
    "new weight 4→5": 0.408666186,
    "new weight 3→6": 0.511301270,
    "new weight 4→6": 0.561370121,
}


def mazur():
    hidden = nn.Linear.from_weights([[0.15, 0.20], [0.25, 0.30]], 0.35)
    output = nn.Linear.from_weights([[0.40, 0.45], [0.50, 0.55]], 0.60)
    model = nn.Sequential(hidden, nn.Sigmoid(), output, nn.Sigmoid())
    o = model([0.05, 0.10])
    error = nn.SquaredError()(o, [0.01, 0.99])
    error.backward()
    optim.SGD([hidden.weight, output.weight], lr=0.5).step()  # he holds the biases fixed
    return [*o.tolist(), error.item(), *hidden.weight.numpy().flat, *output.weight.numpy().flat]


def tolerant_error(output, target):
    """½ Σ (t − o)², with errors under 0.2 counted as zero."""
    error = target - output
    return 0.5 * np.sum(np.where(np.abs(error) < 0.2, 0, error) ** 2)


def sonar(folder, hidden, runs=10):
    """The test accuracy of each run, with the paper's split and settings."""
    table = np.loadtxt(folder / "sonar_split.csv", str, delimiter=",", skiprows=1)
    X, mine, training = table[:, 3:].astype(float), table[:, 2] == "M", table[:, 1] == "train"
    targets = np.column_stack([~mine, mine]).astype(float)
    accuracies = []
    for seed in range(runs):
        tg.manual_seed(seed)
        first = [nn.Linear(60, hidden), nn.Sigmoid()] if hidden else []
        model = nn.Sequential(*first, nn.Linear(hidden or 60, 2), nn.Sigmoid())
        for weights in model.parameters():
            nn.init.uniform_(weights, -0.3, 0.3)
        tg.fit(
            model,
            X[training],
            targets[training],
            loss=tolerant_error,
            optimizer=optim.SGD(model.parameters(), lr=2),
            epochs=300,
            batch_size=1,
        )
        accuracies.append(np.mean(model.predict(X[~training]).argmax(axis=1) == mine[~training]))
    return np.array(accuracies)


def nettalk(folder):
    tg.manual_seed(0)
    dictionary, common = corpus.load(folder)
    words, network = list(dictionary.sounds), NETtalk(dictionary)
    network.learn(common, passes=30)
    scores = [network.score(common), network.score(words)]
    network.learn(words, passes=5)
    return [*scores, network.score(words)]


def show(name, published, ours):
    print(f"{name:<36}{published:>12}{ours:>16}", flush=True)


def show_mazur():
    show("Mazur's step of backpropagation", "published", "ours")
    for (name, published), ours in zip(MAZUR.items(), mazur(), strict=True):
        show(f"  {name}", f"{published:.9f}", f"{ours:.9f}")


def show_sonar(folder):
    show("Sonar: test accuracy, 10 runs", "published", "ours")
    for hidden, published in SONAR.items():
        ours = sonar(folder, hidden)
        show(
            f"  {hidden} hidden units",
            f"{published:.1%}",
            f"{ours.mean():.1%} ± {100 * ours.std(ddof=1):.1f}",
        )


def show_nettalk(folder):
    show("NETtalk: letters right", "published", "ours")
    for (name, published), ours in zip(NETTALK.items(), nettalk(folder), strict=True):
        show(f"  {name}", f"{published:.0%}", f"{ours:.1%}")


def show_driving(folder):
    print(real.experiment(folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    folder = parser.parse_args().folder
    tables = {"sonar": show_sonar, "nettalk": show_nettalk, "driving": show_driving}
    if folder is not None and not any((folder / name).is_dir() for name in tables):
        parser.error(f"{folder} holds none of sonar/, nettalk/ and driving/")
    show_mazur()
    for name, show_table in tables.items():
        print()
        if folder is not None and (folder / name).is_dir():
            show_table(folder / name)
        else:
            print(
                f"Left out: {name}. Give a folder that holds {name}/; docs/published.md says what is in it."
            )
