"""Layers and losses, all composed from the engine's ops."""

from tinygrad_nn.nn import functional, init
from tinygrad_nn.nn.activations import Identity, ReLU, Sigmoid, Sign, Step, Tanh
from tinygrad_nn.nn.containers import Sequential
from tinygrad_nn.nn.linear import Linear
from tinygrad_nn.nn.losses import CrossEntropyLoss, Loss, MSELoss, SquaredError
from tinygrad_nn.nn.module import Buffer, Module, Parameter

__all__ = [
    "Buffer",
    "CrossEntropyLoss",
    "Identity",
    "Linear",
    "Loss",
    "MSELoss",
    "Module",
    "Parameter",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Sign",
    "SquaredError",
    "Step",
    "Tanh",
    "functional",
    "init",
]
