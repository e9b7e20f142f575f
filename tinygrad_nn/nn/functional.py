"""Layers and losses as functions."""

from tinygrad_nn.nn.activations import relu, sigmoid, sign, step, tanh
from tinygrad_nn.nn.losses import cross_entropy, mse_loss, squared_error

__all__ = ["cross_entropy", "mse_loss", "relu", "sigmoid", "sign", "squared_error", "step", "tanh"]
