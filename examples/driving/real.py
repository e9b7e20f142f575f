"""Steering from a real model car's camera: learn from the first four fifths of a drive, and test on the rest.

Neighbouring frames are nearly alike, so all splits are by time. The settings of ALVINN and of ridge
regression are both chosen by cross-validation within the training frames.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold

import tinygrad_nn as tg

from . import network

#: Ways to make a retina's one channel from red, green and blue.
CHANNELS = {"blue": [0, 0, 1], "grey": [1, 1, 1], "yellow": [1, 1, -2]}
GRID = {"channel": list(CHANNELS), "top": [0, 10], "shifts": [0, 2], "epochs": [6, 18]}
FOLDS = KFold(8)


def rmse(predicted, steering):
    return np.sqrt(np.mean((predicted - steering) ** 2, axis=-1))


def view(images, settings):
    """One channel, with the rows from `top` down stretched over the retina. The horizon is near row 10."""
    rows = np.linspace(settings["top"], 29, 30).round().astype(int)
    return (images @ np.float32(CHANNELS[settings["channel"]]))[:, rows]


def learn(images, steering, seed, settings):
    """Each view is also slid sideways by up to `shifts` pixels, with the steering corrected to follow it."""
    views, shifts = view(images, settings), range(-settings["shifts"], settings["shifts"] + 1)
    views = np.concatenate([views[:, :, (np.arange(32) - shift).clip(0, 31)] for shift in shifts])
    steering = np.concatenate([steering + 0.04 * shift for shift in shifts])
    tg.manual_seed(seed)
    return network.train(network.build(), views, steering, settings["epochs"])


def cross_validated_error(images, steering, settings):
    predicted = np.empty(len(steering))
    for seed, (rest, block) in enumerate(FOLDS.split(steering)):
        model = learn(images[rest], steering[rest], seed, settings)
        predicted[block] = network.steer(model, view(images[block], settings))
    return rmse(predicted, steering)


def choose_settings(images, steering):
    grid = [dict(zip(GRID, values)) for values in itertools.product(*GRID.values())]
    return min(grid, key=lambda settings: cross_validated_error(images, steering, settings))


@dataclass
class Result:
    settings: dict
    models: list
    #: On the test frames: the driver's steering, each model's, and the RMSE of simpler methods.
    steering: np.ndarray
    predictions: np.ndarray
    baselines: dict

    @property
    def errors(self):
        return rmse(self.predictions, self.steering)

    def __str__(self):
        rows = {**self.baselines, f"ALVINN, mean of {len(self.models)} seeds": self.errors.mean()}
        return "\n".join(
            [
                f"Steering: RMSE on the last {len(self.steering)} real frames",
                *(f"  {name:<46}{error:>16.3f}" for name, error in rows.items()),
                f"  each seed: {self.errors.round(3)}; chosen on the earlier frames: {self.settings}",
            ]
        )


def experiment(folder):
    with np.load(folder / "tub_30x32.npz") as recording:
        images, steering = recording["images"].astype(np.float32), recording["angle"]
    split = len(steering) * 4 // 5
    training = images[:split], steering[:split]
    settings = choose_settings(*training)
    models = [learn(*training, seed, settings) for seed in range(5)]

    baselines = {"the mean angle": rmse(steering[:split].mean(), steering[split:])}
    retinas = network.retina(view(images, settings))
    for name, X in [
        ("the same retina", retinas),
        ("all three colours", images.reshape(len(images), -1) / 255),
    ]:
        ridge = RidgeCV(np.logspace(0, 4, 5), cv=FOLDS, scoring="neg_mean_squared_error")
        predicted = ridge.fit(X[:split], steering[:split]).predict(X[split:])
        baselines[f"ridge regression on {name}"] = rmse(predicted, steering[split:])
    predictions = np.array([network.steer(model, view(images[split:], settings)) for model in models])
    return Result(settings, models, steering[split:], predictions, baselines)
