"""ALVINN's network: a 30×32 retina, 4 hidden units, and 30 outputs from hard left to hard right."""

import numpy as np

import tinygrad_nn as tg
from tinygrad_nn import nn, optim

#: The steering that each output stands for, from −1 (left) to +1 (right).
DIRECTIONS = np.linspace(-1, 1, 30)


def build():
    return nn.Sequential(nn.Linear(30 * 32, 4), nn.Sigmoid(), nn.Linear(4, 30), nn.Sigmoid())


def retina(images):
    """Each image as 960 inputs with mean 0 and deviation ¼, whatever the light. More saturates the units."""
    pixels = np.reshape(images, (-1, 30 * 32)).astype(np.float32)
    return (pixels - pixels.mean(axis=1, keepdims=True)) / (4 * pixels.std(axis=1, keepdims=True) + 1e-6)


def hill(steering):
    """The target: a hill of activity around the right direction, so near directions have like targets."""
    return np.exp(-(((DIRECTIONS - steering[:, None]) / 0.22) ** 2))


def centre_of_mass(outputs):
    return outputs @ DIRECTIONS / outputs.sum(axis=1)


def train(model, images, steering, epochs, lr=0.1):
    optimizer = optim.SGD(model.parameters(), lr)
    inputs, targets = retina(images), hill(steering)
    tg.fit(model, inputs, targets, loss=nn.SquaredError(), optimizer=optimizer, epochs=epochs, batch_size=1)
    return model


def steer(model, images):
    return centre_of_mass(model.predict(retina(images)))
